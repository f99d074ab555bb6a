// The pictures of a model that predicts numbers.

import { diagonalChart } from "./diagonal.js";
import { counted, levelName, percent, rounded } from "./format.js";
import { chart, colour, guideLine, seriesColour } from "./plot.js";

function rowDots({ predictions, targets }, y) {
  return {
    x: predictions,
    y,
    hovertext: targets.map(
      (target, at) => `Predicted ${rounded(predictions[at], 5)}<br>True ${rounded(target, 5)}`,
    ),
    mode: "markers",
    marker: { size: 5, color: colour("text"), opacity: 0.35 },
    showlegend: false,
  };
}

function spanOf(values) {
  return [Math.min(...values), Math.max(...values)];
}

/** A shade between each level and its opposite, and a line for a level that has none. */
function bandTraces({ centres: x, levels, values }) {
  const pairs = Math.floor(levels.length / 2);
  const lineAt = (at, width) => ({
    x,
    y: values[at],
    hovertext: values[at].map((value) => `${levelName(levels[at])}: ${rounded(value, 4)}`),
    mode: "lines",
    line: { width, color: seriesColour(0) },
    name: levelName(levels[at]),
  });
  const shades = levels.slice(0, pairs).flatMap((level, at) => {
    const opposite = levels.length - 1 - at;
    const opacity = Math.round(255 * Math.min(0.2, 0.7 / pairs));
    const fillcolor = seriesColour(0) + opacity.toString(16).padStart(2, "0");
    const name = `${levelName(level)} to ${levelName(levels[opposite])}`;
    return [
      { ...lineAt(at, 0), showlegend: false },
      { ...lineAt(opposite, 0), fill: "tonexty", fillcolor, name, showlegend: pairs <= 4 },
    ];
  });
  return levels.length % 2 ? [...shades, lineAt(pairs, 2)] : shades;
}

export function fitChart(sample) {
  const span = spanOf([...sample.predictions, ...sample.targets]);
  const caption = `${counted(sample.targets.length, "held-out row")}. A perfect prediction lies on the diagonal.`;
  return chart("True against predicted", caption, () => ({
    traces: [
      guideLine(span, span),
      { ...rowDots(sample, sample.targets), marker: { size: 6, color: seriesColour(0), opacity: 0.5 } },
    ],
    x: { title: "Predicted" },
    y: { title: "True" },
  }));
}

export function residualChart(sample, bands) {
  const residuals = sample.targets.map((target, at) => target - sample.predictions[at]);
  const caption = "How far held-out rows lay from their predictions, with quantile bands.";
  return chart("Residuals", caption, () => ({
    traces: [guideLine(spanOf(sample.predictions), [0, 0]), rowDots(sample, residuals), ...bandTraces(bands)],
    x: { title: "Predicted" },
    y: { title: "True minus predicted" },
    layout: { showlegend: true },
  }));
}

export function levelBandsChart(sample, bands, scenario) {
  const title = scenario === "quantile" ? "Quantile bands" : "Expectile bands";
  const caption = "The levels, averaged over like rows. Dots are held-out true values.";
  return chart(title, caption, () => ({
    traces: [rowDots(sample, sample.targets), ...bandTraces(bands)],
    x: { title: `Prediction at ${levelName(sample.level)}` },
    y: { title: "Target" },
    layout: { showlegend: true },
  }));
}

export function levelsReachedChart(levels, reached, scenario) {
  const measure = scenario === "quantile" ? "held-out rows" : "the held-out residuals' total size";
  return diagonalChart(
    "Calibration",
    `The share of ${measure} below each level. It should equal the level.`,
    {
      x: levels,
      y: reached,
      hovertext: levels.map((level, at) => `Level ${levelName(level)}<br>${percent(reached[at])} below`),
      xTitle: "Level",
      yTitle: "Share below",
    },
  );
}
