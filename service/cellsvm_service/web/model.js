// A model: its report, a prediction to try, a file to score, where it came from, and its drift.

import { el } from "../report/dom.js";
import { SCENARIO_NAMES, listed, rounded } from "../report/format.js";
import { reportView } from "../report/report.js";
import { download, get, route } from "./api.js";
import { loadCharts } from "./chart_library.js";
import { deleteButton } from "./deleting.js";
import { driftView } from "./drift.js";
import { callersOf, refsOf } from "./lists.js";
import { action, inConsoleWords } from "./messages.js";
import { link } from "./navigation.js";
import { originView } from "./origin.js";
import { scoringView } from "./scoring.js";
import { titleOf } from "./titles.js";
import { formQuery } from "./train_form.js";
import { tryingView } from "./trying.js";
import { button, heading, tabbed, when } from "./widgets.js";

const TABS = new Map([
  ["report", ["Report", reportTab]],
  ["predict", ["Try a prediction", tryingView]],
  ["score", ["Score a file", scoringView]],
  ["origin", ["Origin", originView]],
  ["drift", ["Drift", driftView]],
]);

function fileSize(bytes) {
  return bytes < 1e6 ? `${rounded(bytes / 1e3, 2)} kB` : `${rounded(bytes / 1e6, 2)} MB`;
}

function servingWords(model, callers) {
  const refs = refsOf(model, callers);
  const words = refs.length
    ? `Callers get it as ${listed(refs)}. `
    : `Callers of “${model.name}” get version ${callers.served?.version}, not this one. `;
  return [el("br"), words, link("All versions", "names", model.name)];
}

export async function modelScreen(visit) {
  const { id, signal } = visit;
  const [model] = await Promise.all([get(route`/models/${id}`, { signal }), loadCharts()]);
  const [callers, tabs] = await Promise.all([
    model.name && callersOf(model.name, signal),
    tabbed(TABS, visit, model),
  ]);
  const errors = el("div");
  const save = (path, extension) =>
    action(errors, () => download(path, `${model.name ? titleOf(model) : model.id}.${extension}`));
  const subtitle = [
    SCENARIO_NAMES[model.scenario],
    model.target !== null && [" · target ", el("strong", {}, model.target)],
    [" · ", when(model.created), ` · ${fileSize(model.file_bytes)}`],
    callers && servingWords(model, callers),
  ];
  const loss = [
    "It will no longer answer, and it cannot be brought back.",
    callers?.served?.id === model.id &&
      ` Callers of “${model.name}” then get the version before it, if there is one.`,
  ];
  return [
    heading(
      titleOf(model),
      subtitle,
      button("Download the model", save(route`/models/${model.id}/file`, "cellsvm")),
      button("Save the report", save(route`/models/${model.id}/report.html`, "html")),
      deleteButton(model, loss, visit, errors),
    ),
    errors,
    tabs,
  ];
}

async function reportTab({ id, name, origin }, { signal }) {
  const report = await get(route`/models/${id}/report`, { signal });
  const warnings = report.warnings.map(inConsoleWords);
  if (warnings.length && origin?.datasets.length === 1 && origin.datasets[0].id) {
    const choices = await formQuery({ ...origin, name, types: report.reading?.types });
    warnings.push([
      warnings.pop(),
      " ",
      link("Change the choices and train again", "datasets", origin.datasets[0].id, choices),
    ]);
  }
  return reportView({ ...report, warnings });
}
