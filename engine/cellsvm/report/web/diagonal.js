// Shares that were promised, against those that were observed.

import { chart, colour, guideLine, seriesColour } from "./plot.js";

export const SHARE_AXIS = { range: [-0.02, 1.02], tickformat: ".0%" };

/** Points that belong on the diagonal. `sizes` are the markers' diameters. */
export function diagonalChart(title, caption, { x, y, hovertext, sizes = 8, xTitle, yTitle }) {
  return chart(title, caption, () => {
    const marker = {
      size: sizes,
      color: seriesColour(0),
      opacity: 1,
      line: { color: colour("card"), width: 1 },
    };
    const points = {
      x,
      y,
      hovertext,
      marker,
      mode: "lines+markers",
      line: { color: seriesColour(0), width: 2 },
    };
    return {
      traces: [guideLine([0, 1], [0, 1]), { ...points, cliponaxis: false }],
      x: { title: xTitle, ...SHARE_AXIS },
      y: { title: yTitle, ...SHARE_AXIS },
    };
  });
}
