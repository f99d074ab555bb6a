// The few figures that a reader wants first.

import { el } from "./dom.js";
import { counted, grouped, inMetric, levelName, metricName, percent } from "./format.js";

function tile(name, value, ...details) {
  const detail = details.filter(Boolean).join(", ");
  const parts = [
    el("dt", {}, name),
    el("dd", { class: "value" }, value),
    el("dd", { class: "hint" }, detail),
  ];
  return el("div", { class: "card" }, parts);
}

function errorTiles({ metric, estimate, low, high }, baselines) {
  const write = (value) => inMetric(metric, value);
  const hasLinear = baselines?.linear != null;
  return [
    tile(
      `${metricName(metric)} on new rows`,
      write(estimate),
      `95% interval: ${write(low)} to ${write(high)}`,
    ),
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

export function headline({ summary, baselines, pictures }) {
  const { rows, features, classes, levels, validation, alarms } = summary;
  return el(
    "dl",
    { class: "tiles" },
    validation && errorTiles(validation, baselines),
    alarms && alarmTiles(alarms),
    pictures?.clusters && tile("Clusters found", grouped(pictures.clusters.shares.length)),
    tile(
      "Training rows",
      rows ? grouped(rows) : "Unknown",
      counted(features, "feature"),
      classes && counted(classes.length, "class", "classes"),
      levels && counted(levels.length, "level"),
    ),
    !alarms?.guarantee &&
      tile("Support vectors", grouped(summary.support_vectors), summary.kernel && `${summary.kernel} kernel`),
  );
}
