// A Report as elements: figures, then pictures, then the details.

import { bars } from "./bars.js";
import { calibrationChart, confusionChart, mistakesTable, rocChart } from "./class_charts.js";
import { badge, card, dataTable, el, facts, hint, warningNote } from "./dom.js";
import { effectsCard, wordsCard } from "./effects.js";
import { SCENARIO_NAMES, grouped, inMetric, metricName, percent, rounded } from "./format.js";
import { forwardChart } from "./forward_chart.js";
import { headline } from "./headline.js";
import { fitChart, levelBandsChart, levelsReachedChart, residualChart } from "./number_charts.js";
import { chart } from "./plot.js";
import { readingFacts } from "./reading.js";
import { searchChart } from "./search_chart.js";
import { clusterMapChart, clusterSizesChart, noveltyChart } from "./unlabelled_charts.js";

const MOST_IMPORTANCES = 10;
const MEMBER_WORDS = {
  additive: "Adds up a curve for each column.",
  product: "Learns how columns act together.",
  radial: "Follows the training rows that are near.",
  text: "Weighs words and parts of words.",
};

export function reportView(report) {
  return el(
    "div",
    { class: "stack report" },
    report.warnings.map((warning) => warningNote(warning)),
    headline(report),
    el("div", { class: "pictures" }, picturesOf(report)),
    report.pictures?.effects?.length > 0 && effectsCard(report.pictures.effects),
    wordsCard(report.words),
    report.members?.length > 0 && membersCard(report),
    validationCard(report.summary),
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

function membersCard({ members, summary: { classes, validation } }) {
  const metric = classes ? "log_loss" : (validation?.metric ?? "loss");
  const columns = [
    ["Member", ({ name }) => name, "name"],
    ["Weight", ({ weight }) => (weight ? percent(weight) : "none"), "number"],
    [`${metricName(metric)} alone`, ({ loss }) => rounded(loss), "number"],
    ["Seconds", ({ seconds }) => rounded(seconds, 2), "number"],
    ["What it does", ({ name }) => MEMBER_WORDS[name], "prose"],
  ];
  return card(
    "Members of the blend",
    hint("Their weights were chosen on held-out rows."),
    dataTable("Members", columns, members),
  );
}

function validationCard({ validation, validation_later: later, validation_unseen: unseen }) {
  const part = (title, { metric, estimate, rows, method, others, horizons = [] }) => [
    title && el("h3", {}, title),
    facts([
      [metricName(metric), inMetric(metric, estimate)],
      ...Object.entries(others ?? {}).map(([name, value]) => [metricName(name), rounded(value)]),
      ["Rows", grouped(rows)],
      ...horizons.map(({ ahead, estimate }) => [`Up to ${rounded(ahead)} ahead`, inMetric(metric, estimate)]),
    ]),
    hint(method, horizons.length > 0 && " For dates, distances ahead are in days."),
  ];
  return (
    validation &&
    card(
      "How it was validated",
      part((later || unseen) && "On rows like the training rows", validation),
      later && part(`On rows with a later “${later.column}”`, later),
      unseen && part(`On rows with an unseen “${unseen.column}”`, unseen),
    )
  );
}

function machineCard({ summary, rows_without_target: noTarget, rows_without_weight: noWeight }) {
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
