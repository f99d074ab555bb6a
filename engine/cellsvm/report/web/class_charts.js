// A classifier's pictures.

import { SHARE_AXIS, diagonalChart } from "./diagonal.js";
import { dataTable } from "./dom.js";
import { counted, grouped, percent, rounded, toldApart } from "./format.js";
import { chart, colour, figure, guideLine, literal, namedAxis, seriesColour } from "./plot.js";

const NARROWEST_COUNTED_CELL = 22;
const MOST_MISTAKES = 8;

function sumOf(counts) {
  return counts.reduce((sum, count) => sum + count, 0);
}

export function confusionChart({ classes, counts }) {
  const names = counts.length > classes.length ? [...classes, "(all others)"] : classes;
  const totals = counts.map(sumOf);
  const shares = counts.map((row, truth) => row.map((count) => count / (totals[truth] || 1)));
  const hovertext = counts.map((row, truth) =>
    row.map((count, guess) =>
      [
        `True: ${literal(names[truth])}`,
        `Predicted: ${literal(names[guess])}`,
        `${counted(count, "row")}, ${percent(shares[truth][guess])} of the true class`,
      ].join("<br>"),
    ),
  );
  const only = (isRight) =>
    shares.map((row, y) => row.map((share, x) => ((x === y) === isRight ? share : null)));
  // Mistakes have a scale of their own, or among many classes they would all be too faint to see.
  const worst = Math.max(...only(false).flat());
  const darkest = Math.max(worst, 2 / names.length);
  const caption = [
    "Held-out rows, shaded by their share of the true class. ",
    worst > 0 && `Mistakes are orange, and reach ${percent(worst)}.`,
  ];
  return chart("Confusion matrix", caption, (width) => {
    const cell = (width - 100) / names.length;
    const label = (count, x, y) => ({
      x,
      y,
      text: grouped(count),
      showarrow: false,
      font: {
        size: cell > 70 ? 15 : 11,
        color: colour(shares[y][x] > 0.6 * (x === y ? 1 : darkest) ? "card" : "text"),
      },
    });
    const labels = counts.flatMap((row, y) => row.flatMap((count, x) => (count ? [label(count, x, y)] : [])));
    const shading = (z, zmax, shade) => ({
      type: "heatmap",
      z,
      zmin: 0,
      zmax,
      hovertext,
      hoverongaps: false,
      colorscale: [
        [0, colour("page")],
        [1, shade],
      ],
      showscale: false,
      xgap: 2,
      ygap: 2,
    });
    return {
      traces: [shading(only(true), 1, colour("accent")), shading(only(false), darkest, seriesColour(1))],
      x: {
        title: "Predicted",
        ...namedAxis(names, 14),
        tickfont: { size: Math.min(cell, 12) },
        ...(names.every((name) => String(name).length === 1) && { tickangle: 0 }),
      },
      y: { title: "True", ...namedAxis(names, 14), autorange: "reversed" },
      height: Math.max(310, 80 + 15 * names.length),
      layout: { annotations: cell >= NARROWEST_COUNTED_CELL ? labels : [] },
    };
  });
}

/** Of two classes, the matrix says it all. */
export function mistakesTable({ classes, counts }) {
  const mistakes = classes
    .flatMap((truth, y) =>
      classes.map((guess, x) => ({ truth, guess, rows: x === y ? 0 : counts[y][x], of: sumOf(counts[y]) })),
    )
    .filter(({ rows }) => rows > 0)
    .sort((first, second) => second.rows - first.rows);
  const columns = [
    ["True", ({ truth }) => String(truth), "name"],
    ["Taken for", ({ guess }) => String(guess), "name"],
    ["Rows", ({ rows }) => grouped(rows), "number"],
    ["Of the class", ({ rows, of }) => percent(rows / of), "number"],
  ];
  const table = dataTable("Commonest mistakes", columns, mistakes.slice(0, MOST_MISTAKES));
  return (
    classes.length > 2 &&
    mistakes.length > 0 &&
    figure("Commonest mistakes", "Among the held-out rows.", table)
  );
}

/** Models of release 0.1.0 have curves for their commonest classes instead. */
function areMostMissed(curves, { classes, counts }) {
  const missed = (isDrawn) =>
    classes.flatMap((label, at) =>
      curves.some((curve) => curve.label === label) === isDrawn ? sumOf(counts[at]) - counts[at][at] : [],
    );
  return Math.min(...missed(true)) >= Math.max(...missed(false));
}

function rateWords(falseAlarms, detections) {
  return `${percent(falseAlarms)} false alarms<br>${percent(detections)} detected`;
}

export function rocChart(curves, confusion, operatingPoints, classCount) {
  const [first] = curves;
  const names = toldApart(
    curves.map(({ label }) => label),
    14,
  );
  const some = areMostMissed(curves, confusion)
    ? `The ${curves.length} classes with the most mistakes`
    : `${curves.length} of the ${classCount} classes`;
  const caption = [
    curves.length === 1
      ? `Detecting “${first.label}”. The area under the curve is ${rounded(first.area)}. `
      : `${curves.length < classCount ? some : "Each class"} against the rest, with the areas. `,
    "A dot marks the model's own decision",
    operatingPoints.length ? ", and a ring each operating point that can be selected." : ".",
  ];
  const tracesOf = (curve, position) => {
    const { false_alarm_rates: x, detection_rates: y, label, decision } = curve;
    const [color, legendgroup] = [seriesColour(position), `class ${position}`];
    const hovertext = x.map((rate, at) => `${literal(label)}<br>${rateWords(rate, y[at])}`);
    const name = `${literal(names[position])} (${curve.area.toFixed(3)})`;
    const marker = { color, size: 10, line: { color: colour("card"), width: 1.5 } };
    const dot = { x: [decision[0]], y: [decision[1]], hovertext: rateWords(...decision), showlegend: false };
    return [
      { x, y, name, hovertext, legendgroup, mode: "lines", line: { color, width: 2 } },
      { ...dot, marker, legendgroup, mode: "markers" },
    ];
  };
  const rings = () => ({
    x: operatingPoints.map((point) => point.false_alarm_rate),
    y: operatingPoints.map((point) => point.detection_rate),
    hovertext: operatingPoints.map(
      (point, at) => `Operating point ${at}<br>${rateWords(point.false_alarm_rate, point.detection_rate)}`,
    ),
    mode: "markers",
    marker: { symbol: "circle-open", size: 10, color: seriesColour(1), line: { width: 2 } },
    showlegend: false,
  });
  return chart("ROC curve", caption, () => ({
    traces: [guideLine([0, 1], [0, 1]), ...curves.flatMap(tracesOf), rings()],
    x: { title: "False-alarm rate", ...SHARE_AXIS },
    y: { title: "Detection rate", ...SHARE_AXIS },
    layout: {
      showlegend: curves.length > 1,
      legend: {
        x: 1,
        y: 0.03,
        xanchor: "right",
        yanchor: "bottom",
        bgcolor: colour("card"),
        tracegroupgap: 0,
      },
    },
  }));
}

export function calibrationChart({ label, stated, observed, rows }) {
  const subject = label === null ? "the likeliest class" : `“${label}”`;
  const caption = `The probability of ${subject}, and how often it was true. Large dots hold more rows.`;
  return diagonalChart("Calibration", caption, {
    x: stated,
    y: observed,
    hovertext: rows.map(
      (count, at) =>
        `Stated ${percent(stated[at])}<br>True for ${percent(observed[at])} of ${counted(count, "row")}`,
    ),
    sizes: rows.map((count) => 6 + 12 * Math.sqrt(count / Math.max(...rows))),
    xTitle: "Stated probability",
    yTitle: "Observed share",
  });
}
