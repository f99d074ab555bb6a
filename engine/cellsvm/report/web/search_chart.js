// The search surface: the held-out loss over gamma and C, for each kernel and space that was tried.

import { el, fill } from "./dom.js";
import { counted, rounded } from "./format.js";
import { colour, figure, plot, seriesColour } from "./plot.js";

const SEARCH_TITLE = "Search surface";
const FEWEST_FOR_A_SHAPE = 6;

export function searchChart(candidates, summary) {
  const surfaces = surfacesOf(candidates, summary);
  if (!surfaces.length) return null;
  const place = el("div");
  const show = ({ points }) =>
    fill(
      place,
      plot(SEARCH_TITLE, () => surfacePlot(points)),
    );
  const options = surfaces.map(({ name, points }) =>
    el("option", {}, `${name} (${counted(points.length, "point")})`),
  );
  const onchange = ({ target }) => show(surfaces[target.selectedIndex]);
  show(surfaces[0]);
  return figure(
    SEARCH_TITLE,
    "The held-out loss of each candidate that was solved. The ring marks the lowest.",
    el("select", { "aria-label": "Which search", class: "quiet", onchange }, options),
    place,
  );
}

function searchName({ stage, kernel, training_loss: loss, space }) {
  const scaling = space === "none" ? "unscaled" : `${space} space`;
  return `${stage === "pilot" ? "Pilot" : "Final"}: ${kernel} kernel, ${loss} loss, ${scaling}`;
}

/** A pilot's searches use different rows, so their losses do not compare. Each is listed in rising order. */
function startsSearch(point, before) {
  if (!before || searchName(point) !== searchName(before)) return true;
  return point.stage === "pilot" && (point.gamma - before.gamma || point.C - before.C) <= 0;
}

/** The latest come first, but before them those that are like the model and have a shape to show. */
function surfacesOf(candidates, { kernel }) {
  const searches = [];
  candidates.forEach((point, at) => {
    if (startsSearch(point, candidates[at - 1])) searches.unshift([]);
    if (point.loss !== null) searches[0].push(point);
  });
  const { space } = candidates.at(-1) ?? {};
  const merit = (points) =>
    (points[0].kernel === kernel) + (points[0].space === space) + (points.length >= FEWEST_FOR_A_SHAPE);
  return searches
    .filter((points) => points.length > 1)
    .sort((first, second) => merit(second) - merit(first))
    .map((points) => ({ name: searchName(points[0]), points }));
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

function surfacePlot(points) {
  const losses = points.map((point) => point.loss);
  const best = losses.indexOf(Math.min(...losses));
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
