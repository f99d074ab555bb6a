// Scoring a file with a model. The job's id is kept in the address, so its answers outlast a reload.

import { card, el, fill, hint } from "../report/dom.js";
import { find, get, route } from "./api.js";
import { scoringProgress } from "./job.js";
import { startJob } from "./starting.js";
import { tableUpload } from "./upload.js";

const OWN_COLUMNS = "my own columns";

export async function scoringView({ id, inputs }, visit) {
  const { signal, query } = visit;
  const { outputs } = await get(route`/models/${id}/schema`, { signal });
  const usual = outputs.filter((name) => name === "probabilities" || outputs.length === 1);
  const wanted = query.get("give")?.split(",") ?? [OWN_COLUMNS, ...usual];
  const boxes = [OWN_COLUMNS, ...outputs, "reasons"].map((value) =>
    el("input", { type: "checkbox", value, checked: wanted.includes(value) }),
  );
  const chosen = () => boxes.filter((box) => box.checked).map((box) => box.value);
  const fields = el(
    "fieldset",
    { class: "actions", onchange: () => visit.keep({ give: chosen().join() }) },
    el("legend", {}, "Beside the predictions, give"),
    boxes.map((box) => el("label", { class: "check" }, box, box.value)),
  );

  const progress = el("div");
  let watching = new AbortController();
  const show = async (job) => {
    watching.abort();
    watching = new AbortController();
    visit.keep({ job: job?.id });
    fill(progress);
    if (!job) return;
    const { title, node } = await scoringProgress(job, AbortSignal.any([signal, watching.signal]));
    fill(progress, card(title, node)).scrollIntoView({ block: "nearest" });
  };
  const onStored = (dataset) => {
    const json = {
      kind: "predict",
      dataset: dataset.id,
      model: id,
      outputs: chosen().filter((name) => name !== OWN_COLUMNS),
      keep: chosen().includes(OWN_COLUMNS) ? ["*"] : [],
    };
    return startJob(route`/jobs`, json, visit, show);
  };
  if (query.has("job")) await show(await find(route`/jobs/${query.get("job")}`, { signal }));
  const prompt = "Drop the rows to score here, or choose a file";
  return [
    card(
      "Score a file",
      hint(
        "The file needs the model's columns, and may have others. The answer has a line for each of its rows, in order.",
      ),
      await tableUpload({ prompt, fields, inputs, signal, onChosen: () => show(null), onStored }),
    ),
    progress,
  ];
}
