// A job: its progress as it happens, a way to cancel it, and what it made.

import { badge, el, facts, fill, warningNote } from "../report/dom.js";
import { SCENARIO_NAMES, grouped, rounded } from "../report/format.js";
import { call, download, find, get, listen, pause, route } from "./api.js";
import { loadCharts } from "./chart_library.js";
import { deleteButton } from "./deleting.js";
import { action, failureNote, inConsoleWords } from "./messages.js";
import { addressOf, link } from "./navigation.js";
import { linkTo, stemOf } from "./titles.js";
import { formQuery } from "./train_form.js";
import { button, heading, when } from "./widgets.js";

export const RETRY_MS = 2000;
const STATUS_KINDS = { running: "busy", succeeded: "good", failed: "bad", cancelled: "warning" };
const STATUS_WORDS = {
  queued: "Waiting for a worker",
  running: "Working",
  succeeded: "Done",
  failed: "It failed",
  cancelled: "It was cancelled",
  unknown: "Out of touch with the service",
};

export function hasEnded({ status }) {
  return ["succeeded", "failed", "cancelled"].includes(status);
}

/** While the service does not answer, nothing is known of a job that had not ended. */
export function outOfTouch(job) {
  return hasEnded(job) ? job : { ...job, status: "unknown" };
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
      if (signal.aborted) return;
      onChange(outOfTouch(job));
      if (error.status > 0 && error.status < 500) return fill(notes, failureNote(error));
      fill(notes, warningNote(error.message, " Trying again."));
    }
    if (!hasEnded(job)) await pause(RETRY_MS);
  }
}

function jobFacts(job) {
  return facts([
    ["Scenario", SCENARIO_NAMES[job.scenario]],
    ["Target", job.target],
    ["Rows", grouped(job.rows)],
    ["Data set", linkTo(job.dataset)],
    ["Model", job.model && linkTo(job.model)],
    ["Sent", when(job.created)],
    ["Took", job.finished && `${rounded((new Date(job.finished) - new Date(job.created)) / 1000, 2)} s`],
  ]);
}

/** `outcome(job, errors)` gives the buttons of a job that has ended. */
function jobProgress(first, signal, outcome) {
  const state = el("p", { class: "state", role: "status" });
  const [notes, errors, details] = [el("div"), el("div", { class: "stack" }), el("div", {}, jobFacts(first))];
  const bar = el("progress", { "aria-label": "Progress" });
  const cancel = action(errors, () => call("POST", route`/jobs/${first.id}/cancel`));
  const buttons = el("div", { class: "actions" }, button("Cancel the job", cancel, "danger"));
  const show = (job) => {
    const words = (job.status === "running" && job.stage) || STATUS_WORDS[job.status];
    fill(state, el("strong", {}, words[0].toUpperCase() + words.slice(1)), statusBadge(job));
    bar.value = job.progress;
    bar.hidden = hasEnded(job);
    if (!hasEnded(job)) return;
    if (job !== first) fill(details, jobFacts(job));
    fill(
      notes,
      job.error && failureNote({ message: job.error }),
      job.warnings?.map((warning) => warningNote(inConsoleWords(warning))),
    );
    fill(buttons, outcome(job, errors));
  };
  show(first);
  follow(first, signal, show, notes);
  return el("div", { class: "stack" }, state, bar, notes, errors, details, buttons);
}

/** {title, node} for a job that scores a file. The answers are named after that file. */
export async function scoringProgress(job, signal, onEnd = () => {}) {
  const name = (await find(route`/datasets/${job.dataset}`, { signal }))?.name;
  const fileName = name ? `${stemOf(name)}-scored` : "predictions";
  const node = jobProgress(job, signal, ({ status }, errors) => {
    onEnd();
    const save = (extension, type) =>
      action(errors, () => download(route`/jobs/${job.id}/result`, `${fileName}.${extension}`, type));
    return (
      status === "succeeded" && [
        button("Download CSV", save("csv", "text/csv"), "primary"),
        button("Download Parquet", save("parquet", "application/vnd.apache.parquet")),
      ]
    );
  });
  return { title: `Scoring ${name ?? "a file"}`, node };
}

/** With the tab "new" the user has just sent the job, and goes on to its model even if it has already ended. */
async function trainingProgress(job, visit, onEnd) {
  loadCharts().catch(() => {}); // early; the report tries again
  const back = link("Change the choices and train again", "datasets", job.dataset, await formQuery(job));
  const isAwaited = visit.tab === "new" || !hasEnded(job);
  const node = jobProgress(job, visit.signal, ({ status, model }) => {
    onEnd();
    if (status !== "succeeded") return back;
    if (isAwaited) visit.giveWayTo("models", model);
    return [el("a", { class: "button primary", href: addressOf("models", model) }, "Open the model"), back];
  });
  return { title: `Training ${job.name ?? "a model"}`, node };
}

export async function jobScreen(visit) {
  const job = await get(route`/jobs/${visit.id}`, { signal: visit.signal });
  const errors = el("div");
  const loss = `Its model and its data set stay.${job.kind === "predict" ? " Its answers are deleted." : ""}`;
  const remove = deleteButton(job, loss, visit, errors);
  remove.hidden = true;
  const onEnd = () => (remove.hidden = false);
  const { title, node } = await (job.kind === "predict"
    ? scoringProgress(job, visit.signal, onEnd)
    : trainingProgress(job, visit, onEnd));
  return [heading(title, job.id, remove), errors, el("section", { class: "card" }, node)];
}
