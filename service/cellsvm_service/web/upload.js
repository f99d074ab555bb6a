// Taking a file from the user and sending it, with progress and a way to stop.

import { el, fill, hint } from "../report/dom.js";
import { call, route } from "./api.js";
import { action } from "./messages.js";
import { readOptions } from "./read_options.js";
import { announce, button, submitButton } from "./widgets.js";

const TABLE_FORMATS = "CSV, Excel, JSON, Parquet, Arrow, ARFF, npy or LIBSVM text, also zipped or gzipped";

function dropZone(prompt, help, onFile) {
  const take = ([file]) => file && onFile(file);
  const input = el("input", { type: "file" });
  input.addEventListener("change", () => {
    take([...input.files]);
    input.value = ""; // so that the same file can be chosen again
  });
  const zone = el("label", { class: "drop" }, input, el("strong", {}, prompt), hint(help));
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => {
    zone.classList.remove("over");
    take(event.dataTransfer.files);
  });
  return zone;
}

/**
 * Posts the file, with its progress in `status`. Stop ends that, and so does leaving, which is announced.
 * A request that `isBinding` has its effect once it is sent, so from then on it is not called stopped.
 */
async function post(file, path, { query, isBinding }, status, left) {
  const [stop, ended] = [new AbortController(), new AbortController()];
  const words = el("span", {}, `Sending ${file.name}`);
  const bar = el("progress", { value: 0, "aria-label": "Upload" });
  const stopButton = button("Stop", () => stop.abort());
  const onUpload = (share) => {
    bar.value = share;
    if (share < 1) return;
    bar.removeAttribute("value");
    fill(words, `Reading ${file.name}`);
    stopButton.hidden = isBinding;
  };
  const onLeft = () => {
    if (stopButton.hidden) return;
    stop.abort();
    announce(`Sending ${file.name} was stopped, since you left its screen.`);
  };
  left.throwIfAborted();
  left.addEventListener("abort", onLeft, { signal: ended.signal });
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: ended.signal });
  fill(status, el("div", { class: "upload", role: "status" }, words, bar, stopButton));
  try {
    return await call("POST", path, { body: file, query, signal: stop.signal, onUpload });
  } finally {
    ended.abort();
    if (left.aborted && !stop.signal.aborted)
      announce(`${file.name} had been sent when you left. Reload to see what came of it.`);
    fill(status, stop.signal.aborted && hint(`Sending ${file.name} was stopped.`));
  }
}

function isSameFile(first, second) {
  return ["name", "size", "lastModified"].every((key) => first[key] === second[key]);
}

/**
 * A form that takes a file, and calls `onFile(file, send)`. `send(path, query, {isBinding})` posts it, and
 * gives the answer.
 * `fields` stand above the drop zone. `options` are those of `readOptions`, and belong to one file only.
 * With `file`, the form starts from that one, and takes no other.
 */
export function fileForm({ prompt, help = TABLE_FORMATS, fields, options, signal, onFile, file = null }) {
  const [status, errors, summary] = [el("div"), el("div"), el("summary")];
  const choices = el("fieldset", { class: "stack" }, fields);
  const again = submitButton("Send the file again");
  const details = el(
    "details",
    { hidden: !options },
    summary,
    el("div", { class: "stack" }, options?.node, again),
  );
  const showFile = () => {
    fill(summary, "Reading options", file && ` for ${file.name}`);
    again.hidden = !file;
  };
  const submit = async () => {
    if (!file) return;
    try {
      const [sent, reading] = [file, options?.query()];
      choices.disabled = true;
      await onFile(sent, (path, query, how) =>
        post(sent, path, { query: { ...reading, ...query }, ...how }, status, signal),
      );
    } catch (error) {
      options?.offer(error.choices ?? {});
      if (error.status >= 400) error.message = `${file.name} was refused. ${error.message}`;
      throw error;
    } finally {
      choices.disabled = false;
    }
  };
  const zone = dropZone(prompt, help, (dropped) => {
    if (form.ariaBusy) return;
    if (file && !isSameFile(file, dropped)) options?.clear();
    file = dropped;
    showFile();
    form.requestSubmit();
  });
  const parts = [fields && choices, !file && zone, status, errors, details];
  const form = el("form", { class: "stack", onsubmit: action(errors, submit) }, parts);
  showFile();
  return form;
}

/** The data set that this tab stored last, as {id, file, options}, so that it can be read in another way. */
export let lastUpload = null;

/**
 * A `fileForm` that stores a data set, unless `onChosen(file)` gives false, and passes it to `onStored`.
 * If the service refuses what that asks of it, it is deleted again. `inputs` is for `readOptions`.
 */
export async function tableUpload({ onChosen, onStored, inputs, options, ...rest }) {
  options ??= await readOptions(inputs);
  const onFile = async (file, send) => {
    if ((await onChosen?.(file)) === false) return;
    const dataset = await send(route`/datasets`, { name: file.name });
    lastUpload = { id: dataset.id, file, options };
    try {
      await onStored(dataset);
    } catch (error) {
      if (error.status >= 400 && error.status < 500) await call("DELETE", route`/datasets/${dataset.id}`);
      throw error;
    }
  };
  return fileForm({ options, onFile, ...rest });
}
