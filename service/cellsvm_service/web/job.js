// A job: its progress as it happens, a way to cancel it, and what it made.

import { badge, el, facts, fill, warningNote } from "../report/dom.js";
import { SCENARIO_NAMES, grouped, rounded } from "../report/format.js";
import { call, download, get, listen, route } from "./api.js";
import { loadCharts } from "./chart_library.js";
import { deleteButton } from "./deleting.js";
import { action, addressOf, button, errorNote, heading, link, shortId, when } from "./widgets.js";

const RECONNECT_MS = 2000;
const STATUS_KINDS = { running: "busy", succeeded: "good", failed: "bad", cancelled: "warning" };
const STATUS_WORDS = {
  queued: "Waiting for a worker",
  running: "Working",
  succeeded: "Done",
  failed: "It failed",
  cancelled: "It was cancelled",
};

export function hasEnded({ status }) {
  return status !== "queued" && status !== "running";
}

export function statusBadge({ status, progress }) {
  return badge(
    status === "running" ? `running ${Math.floor(100 * progress)}%` : status,
    STATUS_KINDS[status],
  );
}

/** Until the job ends. A broken connection is opened again, since the job goes on without it. */
async function follow(job, signal, onChange, notes) {
  while (!hasEnded(job) && !signal.aborted) {
    try {
      await listen(route`/jobs/${job.id}/events`, signal, (change) => {
        fill(notes);
        onChange((job = change));
      });
    } catch (error) {
      if (error.status > 0 && error.status < 500) return fill(notes, errorNote(error.message));
      fill(notes, warningNote(error.message, " Trying again."));
    }
    if (!hasEnded(job)) await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

function outcomeButtons(job, errors) {
  if (job.status !== "succeeded") return link("Back to the data set", "datasets", job.dataset);
  if (job.kind === "train")
    return el("a", { class: "button primary", href: addressOf("models", job.model) }, "Open the model");
  const save = (extension, type) =>
    action(errors, () => download(route`/jobs/${job.id}/result`, `predictions.${extension}`, type));
  return [
    button("Download CSV", save("csv", "text/csv"), "primary"),
    button("Download Parquet", save("parquet", "application/vnd.apache.parquet")),
  ];
}

function jobFacts(job) {
  return facts([
    ["Scenario", SCENARIO_NAMES[job.scenario]],
    ["Target", job.target],
    ["Rows", grouped(job.rows)],
    ["Data set", link(shortId(job.dataset), "datasets", job.dataset)],
    ["Model", job.model && link(shortId(job.model), "models", job.model)],
    ["Sent", when(job.created)],
    ["Took", job.finished && `${rounded((new Date(job.finished) - new Date(job.created)) / 1000, 2)} s`],
  ]);
}

/** `onEnd` is called if the job ends while it is watched. */
export function jobProgress(first, signal, onEnd = () => {}) {
  const [state, notes, errors, details] = [
    el("p", { class: "state", role: "status" }),
    el("div"),
    el("div"),
    el("div"),
  ];
  const bar = el("progress", { "aria-label": "Progress" });
  const cancel = action(errors, () => call("POST", route`/jobs/${first.id}/cancel`));
  const buttons = el("div", { class: "actions" }, button("Cancel the job", cancel, "danger"));
  const show = (job) => {
    const words = (job.status === "running" && job.stage) || STATUS_WORDS[job.status];
    fill(state, el("strong", {}, words[0].toUpperCase() + words.slice(1)), statusBadge(job));
    bar.value = job.progress;
    bar.hidden = hasEnded(job);
    if (job === first || hasEnded(job)) fill(details, jobFacts(job));
    if (!hasEnded(job)) return;
    fill(errors, job.error && errorNote(job.error));
    fill(buttons, outcomeButtons(job, errors));
    if (job !== first) onEnd(job);
  };
  show(first);
  follow(first, signal, show, notes);
  return el("div", { class: "stack" }, state, bar, notes, errors, details, buttons);
}

/** With `tab` "new" the user has just sent the job, and goes on to its model even if it has already ended. */
export async function jobScreen({ id, tab, signal }) {
  const job = await get(route`/jobs/${id}`, { signal });
  const errors = el("div");
  const remove = deleteButton("jobs", id, errors);
  remove.hidden = !hasEnded(job);
  if (job.kind === "train") loadCharts().catch(() => {}); // early; the report tries again
  const onEnd = ({ status, kind, model }) => {
    remove.hidden = false;
    if (status === "succeeded" && kind === "train") location.replace(addressOf("models", model));
  };
  if (tab === "new" && hasEnded(job)) onEnd(job);
  const title = job.kind === "predict" ? "Scoring a file" : `Training ${job.name ?? "a model"}`;
  return [
    heading(title, job.id, remove),
    errors,
    el("section", { class: "card" }, jobProgress(job, signal, onEnd)),
  ];
}
