// A Report as elements: figures, then pictures, then the details.

import { bars } from "./bars.js";
import { calibrationChart, confusionChart, mistakesTable, rocChart } from "./class_charts.js";
import { badge, card, dataTable, el, facts, hint, warningNote } from "./dom.js";
import { SCENARIO_NAMES, counted, grouped, percent, rounded } from "./format.js";
import { forwardChart } from "./forward_chart.js";
import { headline } from "./headline.js";
import { fitChart, levelBandsChart, levelsReachedChart, residualChart } from "./number_charts.js";
import { chart } from "./plot.js";
import { readingFacts } from "./reading.js";
import { searchChart } from "./search_chart.js";
import { clusterMapChart, clusterSizesChart, noveltyChart } from "./unlabelled_charts.js";

const MOST_IMPORTANCES = 10;

export function reportView(report) {
  return el(
    "div",
    { class: "stack report" },
    report.warnings.map((warning) => warningNote(warning)),
    headline(report),
    el("div", { class: "pictures" }, picturesOf(report)),
    machineCard(report),
    choicesCard(report.choices),
    columnsCard(report),
    report.reading?.format && card("How the file was read", readingFacts(report.reading)),
  );
}

function picturesOf({ summary, pictures, search, importances, operating_points: points }) {
  const {
    confusion,
    roc_curves: curves,
    calibration,
    sample,
    bands,
    levels_reached: reached,
  } = pictures ?? {};
  const { scores, clusters, forward } = pictures ?? {};
  return [
    forward && forwardChart(forward, summary.levels),
    confusion && [confusionChart(confusion), mistakesTable(confusion)],
    curves?.length > 0 && rocChart(curves, confusion, points, summary.classes.length),
    calibration && calibrationChart(calibration),
    sample && !reached && [fitChart(sample), residualChart(sample, bands)],
    sample && reached && levelBandsChart(sample, bands, summary.scenario),
    reached && levelsReachedChart(summary.levels, reached, summary.scenario),
    scores && noveltyChart(scores),
    clusters && [clusterMapChart(clusters), clusterSizesChart(clusters)],
    importanceChart(importances),
    searchChart(search, summary),
  ];
}

function importanceChart(importances) {
  // JavaScript puts keys that look like integers first, whatever their order was.
  const all = Object.entries(importances).sort(([, first], [, second]) => second - first);
  const entries = all.slice(0, MOST_IMPORTANCES);
  const which = all.length > entries.length ? `The ${entries.length} largest shares` : "The shares";
  const caption = `${which} of what moves the scores. Read them as a ranking.`;
  return all.length > 0 && chart("Feature importances", caption, bars(entries, percent));
}

function machineCard({ summary, rows_without_target: noTarget, rows_without_weight: noWeight }) {
  const { validation, validation_later: later, validation_unseen: unseen } = summary;
  return card(
    "The model",
    facts([
      ["Scenario", SCENARIO_NAMES[summary.scenario]],
      ["Kernel", summary.kernel],
      ["gamma", rounded(summary.gamma)],
      ["degree", summary.degree],
      ["coef0", summary.coef0],
      ["C", rounded(summary.C)],
      ["Loss", summary.loss],
      ["Levels", summary.levels?.join(", ")],
      ["Support vectors", grouped(summary.support_vectors)],
      ["Cells", grouped(summary.cells)],
      ["Rows with no target", noTarget > 0 && grouped(noTarget)],
      ["Rows with no weight", noWeight > 0 && grouped(noWeight)],
    ]),
    [validation, later, unseen].map(
      (each) => each && hint(`Validated on ${counted(each.rows, "row")}. ${each.method}`),
    ),
  );
}

function choicesCard(choices) {
  const columns = [
    ["Choice", ({ name }) => name.replaceAll("_", " "), "name"],
    ["Value", ({ value }) => (typeof value === "number" ? rounded(value) : value), "name"],
    ["Why", ({ reason }) => reason, "prose"],
  ];
  return choices.length > 0 && card("What was chosen", dataTable("Choices", columns, choices));
}

function columnsCard({ columns }) {
  const parts = [
    ["Column", ({ name }) => name, "name"],
    ["Holds", ({ kind, used }) => [badge(kind), !used && [" ", badge("unused", "warning")]]],
    ["Treatment", ({ treatment }) => treatment, "prose"],
  ];
  return card("How the columns were used", dataTable("Columns", parts, columns));
}
