// A model: its report, a prediction to try, and a file to score.

import { card, el, fill, hint } from "../report/dom.js";
import { SCENARIO_NAMES, rounded } from "../report/format.js";
import { reportView } from "../report/report.js";
import { call, download, get, route } from "./api.js";
import { loadCharts } from "./chart_library.js";
import { deleteButton } from "./deleting.js";
import { jobProgress } from "./job.js";
import { tryingView } from "./trying.js";
import { tableUpload } from "./upload.js";
import { action, addressOf, button, heading, modelName, when } from "./widgets.js";

const TABS = new Map([
  ["report", ["Report", reportTab]],
  ["predict", ["Try a prediction", tryingView]],
  ["score", ["Score a file", scoringTab]],
]);

function fileSize(bytes) {
  return bytes < 1e6 ? `${rounded(bytes / 1e3, 2)} kB` : `${rounded(bytes / 1e6, 2)} MB`;
}

export async function modelScreen({ id, tab, signal }) {
  if (!TABS.has(tab)) tab = "report";
  const [model] = await Promise.all([get(route`/models/${id}`, { signal }), loadCharts()]);
  const errors = el("div");
  const fileName = model.name ? `${model.name}-${model.version}` : model.id;
  const save = (path, extension) => action(errors, () => download(path, `${fileName}.${extension}`));
  const subtitle = [
    SCENARIO_NAMES[model.scenario],
    model.target !== null && [" · target ", el("strong", {}, model.target)],
    [" · ", when(model.created), ` · ${fileSize(model.file_bytes)}`],
  ];
  const links = [...TABS].map(([key, [title]]) =>
    el("a", { href: addressOf("models", id, key), "aria-current": key === tab && "page" }, title),
  );
  return [
    heading(
      modelName(model),
      subtitle,
      button("Download the model", save(route`/models/${model.id}/file`, "cellsvm")),
      button("Save the report", save(route`/models/${model.id}/report.html`, "html")),
      deleteButton("models", model.id, errors),
    ),
    errors,
    el("nav", { class: "tabs", "aria-label": "Model" }, links),
    await TABS.get(tab)[1](model, signal),
  ];
}

async function reportTab({ id }, signal) {
  return reportView(await get(route`/models/${id}/report`, { signal }));
}

async function scoringTab({ id, inputs }, signal) {
  const schema = await get(route`/models/${id}/schema`, { signal });
  const isUsual = (name) => name === "probabilities" || schema.outputs.length === 1;
  const boxes = schema.outputs.map((value) =>
    el("input", { type: "checkbox", value, checked: isUsual(value) }),
  );
  const progress = el("div");
  const onStored = async (dataset) => {
    const outputs = boxes.filter((box) => box.checked).map((box) => box.value);
    const job = await call("POST", route`/jobs`, {
      json: { kind: "predict", dataset: dataset.id, model: id, outputs },
    });
    fill(progress, el("section", { class: "card" }, jobProgress(job, signal)));
  };
  const columns = inputs.map(({ name }) => name);
  const labels = boxes.map((box) => el("label", {}, box, box.value));
  return [
    card(
      "Score a file",
      hint(
        "The file needs the model's columns, and may have others. The answer has a line for each of its rows, in order.",
      ),
      el("fieldset", { class: "actions" }, el("legend", {}, "Beside the predictions, give"), labels),
      await tableUpload({
        prompt: "Drop the rows to score here, or choose a file",
        columns,
        signal,
        onStored,
      }),
    ),
    progress,
  ];
}
