// Plotly is large, so it is loaded only by the screens that draw.

import { el } from "../report/dom.js";

let loading = null;

export function loadCharts() {
  return (loading ??= new Promise((onload, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Error("The chart library did not load. Check that the service is running."));
    };
    document.head.append(el("script", { src: "static/vendor/plotly.min.js", onload, onerror }));
  }));
}
