// The pictures of a model that has no target.

import { bars } from "./bars.js";
import { counted, percent, rounded } from "./format.js";
import { chart, seriesColour } from "./plot.js";

const MOST_CLUSTER_BARS = 15;
const CLUSTER_SYMBOLS = ["circle", "diamond", "square", "triangle-up"];

export function noveltyChart({ edges, rows }) {
  const bins = rows.map((count, at) => ({ count, low: edges[at], high: edges[at + 1] }));
  const side = (name, own, position) => ({
    type: "bar",
    name,
    x: own.map(({ low, high }) => (low + high) / 2),
    y: own.map(({ count }) => count),
    width: 0.9 * (edges[1] - edges[0]),
    hovertext: own.map(
      ({ count, low, high }) => `${counted(count, "row")} from ${rounded(low)} to ${rounded(high)}`,
    ),
    marker: { color: seriesColour(position) },
  });
  return chart("Scores", "Held-out training rows. A row that scores below 0 is flagged as novel.", () => ({
    traces: [
      side(
        "Novel",
        bins.filter(({ low }) => low < 0),
        1,
      ),
      side(
        "Normal",
        bins.filter(({ low }) => low >= 0),
        0,
      ),
    ],
    x: { title: "Score", showgrid: false },
    y: { title: "Rows" },
    layout: { showlegend: true, barmode: "overlay" },
  }));
}

export function clusterMapChart({ x, y, clusters }) {
  const numbers = [...new Set(clusters)].sort((first, second) => first - second);
  const traceOf = (number) => ({
    x: x.filter((_, at) => clusters[at] === number),
    y: y.filter((_, at) => clusters[at] === number),
    name: String(number),
    hovertext: `Cluster ${number}`,
    mode: "markers",
    marker: {
      size: 6,
      opacity: 0.7,
      color: seriesColour(number),
      symbol: CLUSTER_SYMBOLS[(number >> 3) % 4],
    },
  });
  const caption = `${counted(x.length, "training row")}, along the two directions in which they vary most.`;
  return chart("Clusters", caption, () => ({
    traces: numbers.map(traceOf),
    x: { title: "First principal component" },
    y: { title: "Second principal component" },
    layout: { showlegend: numbers.length <= MOST_CLUSTER_BARS },
  }));
}

export function clusterSizesChart({ shares }) {
  const entries = shares.slice(0, MOST_CLUSTER_BARS).map((share, number) => [`Cluster ${number}`, share]);
  const which =
    shares.length > entries.length ? `, for the largest ${entries.length} of ${shares.length}` : "";
  return chart("Cluster sizes", `Each cluster's share of the training rows${which}.`, bars(entries, percent));
}
