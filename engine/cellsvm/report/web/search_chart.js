// The search surface: the held-out loss over gamma and C, for the kernel and the space that the model has.

import { el, fill } from "./dom.js";
import { counted, rounded } from "./format.js";
import { colour, figure, plot, seriesColour } from "./plot.js";

const SEARCH_TITLE = "Search surface";

export function searchChart(candidates, summary) {
  const surfaces = surfacesOf(candidates);
  if (!surfaces.length) return null;
  const place = el("div");
  const show = ({ points }) =>
    fill(
      place,
      plot(SEARCH_TITLE, () => surfacePlot(points, summary)),
    );
  const options = surfaces.map(({ name, points }) =>
    el("option", {}, `${name} (${counted(points.length, "point")})`),
  );
  const onchange = ({ target }) => show(surfaces[target.selectedIndex]);
  show(surfaces[0]);
  return figure(
    SEARCH_TITLE,
    "The held-out loss of each candidate that was solved. The ring marks the model's.",
    el("select", { "aria-label": "Which search", class: "quiet", onchange }, options),
    place,
  );
}

function searchName({ stage, kernel, training_loss: loss, space }) {
  const scaling = space === "none" ? "unscaled" : `${space} space`;
  return `${stage === "pilot" ? "Pilot" : "Final"}: ${kernel} kernel, ${loss} loss, ${scaling}`;
}

/** The pilot and the cells use different rows, so their losses do not compare. The larger comes first. */
function surfacesOf(candidates) {
  const searches = Map.groupBy(
    candidates.filter((point) => point.loss !== null),
    searchName,
  );
  return [...searches]
    .map(([name, points]) => ({ name, points }))
    .filter(({ points }) => points.length > 1)
    .sort((first, second) => second.points.length - first.points.length);
}

function candidateWords({ gamma, C, loss, converged, cells }) {
  const lines = [
    `Loss ${rounded(loss, 4)}`,
    gamma !== null && `gamma ${rounded(gamma)}`,
    `C ${rounded(C)}`,
    cells > 1 && counted(cells, "cell"),
    !converged && "Not converged",
  ];
  return lines.filter(Boolean).join("<br>");
}

/** A grid's values as evenly spaced positions. Cells differ a little in gamma, so near values share one. */
function gridAxis(title, values) {
  const step = (value) => Number((value ?? 0).toPrecision(2));
  const steps = [...new Set(values.map(step))].sort((first, second) => first - second);
  const every = Math.ceil(steps.length / 10);
  const tickvals = [...steps.keys()].filter((at) => at % every === 0);
  const ticktext = tickvals.map((at) => rounded(steps[at], 2));
  const range = [-0.5, steps.length - 0.5];
  return {
    steps,
    positions: values.map((value) => steps.indexOf(step(value))),
    axis: { title, tickvals, ticktext, range, showgrid: false },
  };
}

function ringAt(x, y, color) {
  const marker = { symbol: "circle-open", size: 16, color, line: { width: 2.5 } };
  return { x: [x], y: [y], marker, mode: "markers", hoverinfo: "skip" };
}

function surfacePlot(points, { gamma, C }) {
  const losses = points.map((point) => point.loss);
  const away = points.map((own) => Math.hypot(Math.log((own.gamma ?? 1) / (gamma ?? 1)), Math.log(own.C / C)));
  const best = away.indexOf(Math.min(...away));
  const gammas = gridAxis(
    "gamma",
    points.map((point) => point.gamma),
  );
  const costs = gridAxis(
    "C",
    points.map((point) => point.C),
  );
  if (gammas.steps.length === 1 || costs.steps.length === 1) {
    const { positions: x, axis } = gammas.steps.length === 1 ? costs : gammas;
    const line = {
      x,
      y: losses,
      hovertext: points.map(candidateWords),
      marker: { color: seriesColour(0), size: 7 },
    };
    return {
      traces: [{ ...line, mode: "lines+markers" }, ringAt(x[best], losses[best], seriesColour(1))],
      x: axis,
      y: { title: "Held-out loss" },
      height: 280,
    };
  }
  const emptyGrid = () => costs.steps.map(() => gammas.steps.map(() => null));
  const [z, hovertext] = [emptyGrid(), emptyGrid()];
  points.forEach((point, at) => {
    const [row, column] = [costs.positions[at], gammas.positions[at]];
    if (point.loss > (z[row][column] ?? Infinity)) return;
    [z[row][column], hovertext[row][column]] = [point.loss, candidateWords(point)];
  });
  // The shades are spent on the good candidates, between which the choice lay.
  const colorscale = [
    [0, colour("accent")],
    [0.15, colour("accent-mid")],
    [1, colour("grid")],
  ];
  const colorbar = { thickness: 10, outlinewidth: 0, title: { text: "Loss", side: "top" } };
  return {
    traces: [
      { type: "heatmap", z, hovertext, colorscale, colorbar, hoverongaps: false, xgap: 2, ygap: 2 },
      ringAt(gammas.positions[best], costs.positions[best], colour("card")),
    ],
    x: gammas.axis,
    y: costs.axis,
    height: 280,
  };
}
