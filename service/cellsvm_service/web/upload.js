// Taking a file from the user and sending it, with progress and a way to stop.

import { el, fill, hint } from "../report/dom.js";
import { call, route } from "./api.js";
import { optionSchemas } from "./option_fields.js";
import { readOptions } from "./read_options.js";
import { action, button, submitButton } from "./widgets.js";

const TABLE_FORMATS = "CSV, Excel, JSON, Parquet, Arrow, ARFF, npy or LIBSVM text, also zipped or gzipped";

/** {file, given} of each data set that this tab has uploaded, so that it can be read again in another way. */
export const uploadedFiles = new Map();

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
 * A form that sends a dropped file to `path`, and gives the answer and the file to `onStored`.
 * `options` is {node, query(), title}, and is opened when the service refuses the file.
 */
export function uploadForm({ prompt, help, path, options, signal, onStored, file = null }) {
  const [status, errors] = [el("div"), el("div")];
  const again = submitButton("Send the file again");
  const details = el(
    "details",
    {},
    el("summary", {}, options.title),
    el("div", { class: "stack" }, options.node, again),
  );
  again.hidden = !file;
  const send = async () => {
    if (!file) return;
    const [sent, stop] = [file, new AbortController()];
    const [words, bar] = [
      el("span", {}, `Sending ${sent.name}`),
      el("progress", { value: 0, "aria-label": "Upload" }),
    ];
    const onUpload = (share) => {
      bar.value = share;
      if (share < 1) return;
      bar.removeAttribute("value");
      fill(words, `Reading ${sent.name}`);
    };
    fill(
      status,
      el(
        "div",
        { class: "upload", role: "status" },
        words,
        bar,
        button("Stop", () => stop.abort()),
      ),
    );
    try {
      const request = {
        body: sent,
        query: options.query(),
        signal: AbortSignal.any([signal, stop.signal]),
        onUpload,
      };
      await onStored(await call("POST", path, request), sent);
    } catch (error) {
      details.open ||= error.status === 422;
      throw error;
    } finally {
      again.hidden = false;
      fill(status);
    }
  };
  const zone = dropZone(prompt, help, (dropped) => {
    if (form.ariaBusy) return;
    file = dropped;
    form.requestSubmit();
  });
  const form = el("form", { class: "stack", onsubmit: action(errors, send) }, zone, status, errors, details);
  return form;
}

/** Stores a data set. `columns` and `given` are those of `readOptions`. */
export async function tableUpload({ onStored, columns = [], given = {}, ...rest }) {
  const options = {
    title: "Reading options",
    ...readOptions((await optionSchemas()).reading, columns, given),
  };
  const remember = (dataset, file) => {
    uploadedFiles.set(dataset.id, { file, given: options.query() });
    return onStored(dataset);
  };
  return uploadForm({ help: TABLE_FORMATS, path: route`/datasets`, options, onStored: remember, ...rest });
}
