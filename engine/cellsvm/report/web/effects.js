// What the answer follows: how it moves with each main column, and the words that speak for it.

import { card, dataTable, el, hint } from "./dom.js";
import { percent, rounded } from "./format.js";
import { literal, namedAxis, plot, seriesColour } from "./plot.js";

const ISO_DATE = /^\d{4}-\d\d-\d\d/;

function effectPlot({ values, answers, label }, range) {
  const write = label === null ? (value) => rounded(value, 4) : percent;
  const areNumbers = typeof values[0] === "number";
  const isOrdered = areNumbers || values.every((value) => ISO_DATE.test(value));
  const hovertext = values.map(
    (value, at) => `${areNumbers ? rounded(value, 4) : literal(value)}: ${write(answers[at])}`,
  );
  const [line, marker] = [
    { color: seriesColour(0), width: 2 },
    { color: seriesColour(0), size: areNumbers ? 5 : 10 },
  ];
  const trace = { x: isOrdered ? values : [...values.keys()], y: answers, hovertext, line, marker };
  return {
    traces: [{ ...trace, mode: areNumbers ? "lines+markers" : "markers", cliponaxis: false }],
    x: isOrdered ? { type: areNumbers ? "linear" : "date", nticks: 5 } : namedAxis(values, 14),
    y: { range, tickformat: label === null ? "" : "~%" },
    height: 210,
  };
}

export function effectsCard(effects) {
  const answers = effects.flatMap((effect) => effect.answers);
  const [low, high] = [Math.min(...answers), Math.max(...answers)];
  const room = 0.05 * (high - low || 1);
  const panel = (effect) =>
    el(
      "figure",
      {},
      el(
        "figcaption",
        {},
        el("strong", {}, effect.column),
        effect.label !== null && hint(`Probability of “${effect.label}”`),
      ),
      plot(`Effect of ${effect.column}`, () => effectPlot(effect, [low - room, high + room])),
    );
  return card(
    "How the answer moves",
    hint(
      "The mean answer when one column is changed and the others stay. It shows what the model does, not what causes what.",
    ),
    el("div", { class: "panels" }, effects.map(panel)),
  );
}

export function wordsCard(words) {
  const rows = Object.entries(words).flatMap(([column, sides]) =>
    Object.entries(sides).map(([side, own]) => ({ column, side, own })),
  );
  const columns = [
    ["Column", ({ column }) => column, "name"],
    ["Speak for", ({ side }) => side, "name"],
    ["Words", ({ own }) => own.join(", "), "prose"],
  ];
  return rows.length > 0 && card("Words that mattered", dataTable("Words", columns, rows));
}
