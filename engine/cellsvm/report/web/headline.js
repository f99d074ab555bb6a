// The few figures that a reader wants first.

import { el } from "./dom.js";
import { counted, grouped, inMetric, levelName, metricName, percent, shortened } from "./format.js";

function tile(name, value, ...details) {
  const detail = details.filter(Boolean).join(", ");
  const parts = [
    el("dt", {}, name),
    el("dd", { class: "value" }, value),
    el("dd", { class: "hint" }, detail),
  ];
  return el("div", { class: "card" }, parts);
}

function errorTile({ metric, estimate, low, high }, rows) {
  const write = (value) => inMetric(metric, value);
  return tile(
    `${metricName(metric)} on ${rows}`,
    write(estimate),
    `95% interval: ${write(low)} to ${write(high)}`,
  );
}

function errorTiles({ validation, validation_later: later, validation_unseen: unseen }, baselines) {
  const write = (value) => inMetric(validation.metric, value);
  const hasLinear = baselines?.linear != null;
  return [
    errorTile(validation, later || unseen ? "rows like the training rows" : "new rows"),
    later && errorTile(later, `rows with a later “${shortened(later.column, 30)}”`),
    unseen && errorTile(unseen, `rows with an unseen “${shortened(unseen.column, 30)}”`),
    baselines &&
      tile(
        hasLinear ? "A linear model gets" : "A constant gets",
        write(baselines.linear ?? baselines.constant),
        hasLinear && `A constant gets ${write(baselines.constant)}`,
      ),
  ];
}

function alarmTiles({
  positive_class: positive,
  false_alarm_rate: rate,
  detection_rate: detection,
  guarantee,
}) {
  return [
    detection !== null &&
      tile(
        `“${positive}” detected`,
        percent(detection),
        rate !== null && `with ${percent(rate)} false alarms`,
      ),
    guarantee &&
      tile(
        "Guaranteed false alarms",
        `≤ ${levelName(guarantee.false_alarm_rate)}`,
        `with ${levelName(guarantee.confidence)} confidence`,
      ),
  ];
}

/** With a rare class, the error alone says little. */
function lastTile({ validation, classes, support_vectors: vectors, kernel }) {
  const { auc, average_precision: precision } = validation?.others ?? {};
  if (classes?.length === 2 && auc != null) {
    return tile("AUC", auc.toFixed(3), precision !== null && `average precision ${precision.toFixed(3)}`);
  }
  const isShown = vectors > 0 && kernel !== "blend";
  return isShown && tile("Support vectors", grouped(vectors), kernel && `${kernel} kernel`);
}

export function headline({ summary, baselines, pictures }) {
  const { rows, features, classes, levels, validation, alarms } = summary;
  return el(
    "dl",
    { class: "tiles" },
    validation && errorTiles(summary, baselines),
    alarms && alarmTiles(alarms),
    pictures?.clusters && tile("Clusters found", grouped(pictures.clusters.shares.length)),
    tile(
      "Training rows",
      rows ? grouped(rows) : "Unknown",
      counted(features, "feature"),
      classes && counted(classes.length, "class", "classes"),
      levels && counted(levels.length, "level"),
    ),
    !alarms?.guarantee && lastTile(summary),
  );
}
