// One row's prediction, and its explanation.

import { bars } from "../report/bars.js";
import { el, facts, hint, warningNote } from "../report/dom.js";
import { levelName, percent, rounded } from "../report/format.js";
import { chart, plot } from "../report/plot.js";

const MOST_BARS = 8;
const DIGITS = 5;
const WARNING_WORDS = {
  empty_row: "Every cell is empty",
  unseen_category: "Training never met this category",
  later_than_training: "The row is further ahead than validation reached",
  empty_row: "Every field is empty",
  far_from_training_data: "The row is far from the training data",
};

function verdict(prediction, { scenario, levels }) {
  if (levels) {
    return facts(
      levels.map((level, at) => [levelName(level), el("strong", {}, rounded(prediction[at], DIGITS))]),
    );
  }
  const words = {
    regression: () => rounded(prediction, DIGITS),
    one_class: () => (prediction > 0 ? "Normal" : "Novel"),
    clustering: () => `Cluster ${prediction}`,
  };
  return el("p", { class: "verdict" }, words[scenario]?.() ?? prediction);
}

function largest(entries) {
  return entries.toSorted(([, first], [, second]) => Math.abs(second) - Math.abs(first)).slice(0, MOST_BARS);
}

export function answerView(
  { predictions, classes, probabilities, scores, intervals, sets, warnings },
  model,
) {
  const chances = probabilities && largest(classes.map((label, at) => [label, probabilities[0][at]]));
  return [
    verdict(predictions[0], model),
    intervals && hint(`90% interval: ${intervals[0].map((end) => rounded(end, DIGITS)).join(" to ")}`),
    sets?.[0].length > 1 && hint(`To be right 90% of the time, allow for ${sets[0].join(", ")}.`),
    model.scenario === "one_class" && hint(`Its score is ${rounded(scores[0])}. Below 0 is novel.`),
    warnings?.map(({ kind, column }) =>
      warningNote(WARNING_WORDS[kind] ?? kind, column && [" in ", el("strong", {}, column)], "."),
    ),
    chances && plot("Probabilities", bars(chances, percent)),
  ];
}

export function explanationView(
  { explanations: [{ label, base, score, contributions, words }], level },
  { scenario },
) {
  const entries = largest(Object.entries(contributions));
  let subject = scenario === "one_class" ? "the score" : "the prediction";
  if (level != null) subject = `the prediction at ${levelName(level)}`;
  if (label != null)
    subject = `the score of ${scenario === "clustering" ? `cluster ${label}` : `“${label}”`}`;
  const caption = `What moved ${subject} most, from its usual ${rounded(base)} to ${rounded(score)}.`;
  const signed = (value) => (value > 0 ? "+" : "") + rounded(value);
  const wordChart = ([column, pulls]) =>
    Object.keys(pulls).length > 0 &&
    chart(
      `Words in ${column}`,
      "Those that pull hardest on its score.",
      bars(largest(Object.entries(pulls)), signed),
    );
  return [
    entries.length > 0 && chart("Why", caption, bars(entries, signed)),
    Object.entries(words ?? {}).map(wordChart),
  ];
}
