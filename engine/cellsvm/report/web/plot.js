// The one place that calls Plotly, which must be loaded before a chart is shown.

import { el, hint } from "./dom.js";
import { shortened, toldApart } from "./format.js";

const SERIES_COLOURS = 8;
const redraws = new WeakMap();

for (const query of ["(prefers-color-scheme: dark)", "print"]) {
  matchMedia(query).addEventListener("change", () => {
    for (const node of document.querySelectorAll(".plot")) redraws.get(node)();
  });
}

/** Plotly reads tags and entities in any text, so users' text always goes through this. */
export function literal(value, longest = 120) {
  return shortened(value, longest).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

export function seriesColour(position) {
  return colour(`series-${position % SERIES_COLOURS}`);
}

/** An axis of positions with these names, since Plotly would take some labels for numbers or dates. */
export function namedAxis(names, longest) {
  const ticktext = toldApart(names, longest).map((name) => literal(name));
  return { tickvals: [...names.keys()], ticktext, showgrid: false, showline: false };
}

export function guideLine(x, y) {
  const line = { color: colour("muted"), width: 1, dash: "dash" };
  return { x, y, mode: "lines", line, hoverinfo: "skip", showlegend: false };
}

/** `describe(width)` gives {traces, x, y, height, layout}, again whenever the width or the colours change. */
export function plot(label, describe) {
  const node = el("div", { class: "plot", role: "img", "aria-label": label });
  let drawnWidth = 0;
  const draw = () => {
    drawnWidth = node.clientWidth;
    if (!drawnWidth) return;
    const { traces, ...parts } = describe(drawnWidth);
    const options = { displayModeBar: false, showTips: false, typesetMath: false };
    const hovering = traces.map((trace) => ({ hoverinfo: "text", ...trace }));
    Plotly.react(node, hovering, layoutOf(drawnWidth, parts), options);
  };
  redraws.set(node, draw);
  new ResizeObserver(() => node.clientWidth !== drawnWidth && requestAnimationFrame(draw)).observe(node);
  return node;
}

export function figure(title, caption, ...content) {
  const heading = el("figcaption", {}, el("h2", {}, title), hint(caption));
  return el("figure", { class: "card" }, heading, content);
}

export function chart(title, caption, describe) {
  return figure(title, caption, plot(title, describe));
}

function layoutOf(width, { x, y, height = 310, layout }) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") };
  const hoverlabel = {
    bgcolor: colour("text"),
    bordercolor: colour("text"),
    font: { color: colour("card") },
  };
  return {
    width,
    height,
    font,
    hoverlabel,
    xaxis: axisOf(x),
    yaxis: axisOf(y),
    margin: { l: 12, r: 16, t: 10, b: 12 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    hovermode: "closest",
    dragmode: false, // or a finger on a chart could not scroll the page
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    ...layout,
  };
}

function axisOf({ title, ...rest } = {}) {
  return {
    title: { text: title, standoff: 10, font: { size: 12 } },
    automargin: true,
    fixedrange: true,
    zeroline: false,
    ticks: "",
    gridcolor: colour("grid"),
    ticklabelstandoff: 4,
    ...rest,
  };
}
