// The forward validation: later rows' true and predicted values over time.

import { percent, rounded } from "./format.js";
import { chart, colour, literal, seriesColour } from "./plot.js";

export function forwardChart(
  { column, times, are_dates: areDates, targets, predictions, low, high, label },
  levels,
) {
  const x = areDates ? times.map((seconds) => new Date(1000 * seconds).toISOString().slice(0, 19)) : times;
  const write = label === null ? (value) => rounded(value, 4) : percent;
  const hovertext = x.map((time, at) =>
    [
      areDates ? time.slice(0, 10) : rounded(time, 6),
      `True ${write(targets[at])}`,
      `Predicted ${write(predictions[at])}`,
    ].join("<br>"),
  );
  const caption = [
    "Rows that were predicted from earlier rows only, averaged over short periods.",
    label !== null && ` The lines show the share of “${label}”.`,
  ];
  const line = (name, y, color, width = 2) => ({
    x,
    y,
    name,
    hovertext,
    mode: "lines",
    line: { color, width },
  });
  const band = () => [
    { ...line("", low, seriesColour(0), 0), showlegend: false },
    {
      ...line(levels ? "Outer levels" : "90% interval", high, seriesColour(0), 0),
      fill: "tonexty",
      fillcolor: `${seriesColour(0)}33`,
    },
  ];
  const node = chart("Later rows", caption, () => ({
    traces: [
      ...(low ? band() : []),
      line("Predicted", predictions, seriesColour(0)),
      line("True", targets, colour("text"), 1.5),
    ],
    x: { title: literal(column, 40), type: areDates ? "date" : "linear" },
    y: label === null ? {} : { tickformat: ".0%" },
    layout: { showlegend: true },
  }));
  node.classList.add("wide");
  return node;
}
