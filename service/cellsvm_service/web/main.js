// Shows the screen that the address's fragment names.

import { fill } from "../report/dom.js";
import { datasetScreen } from "./dataset.js";
import { homeScreen } from "./home.js";
import { jobScreen } from "./job.js";
import { datasetsScreen, jobsScreen, modelsScreen } from "./lists.js";
import { modelScreen } from "./model.js";
import { errorNote, heading } from "./widgets.js";

// A screen takes {id, tab, signal} and gives its elements. The signal is aborted when it is left.
const SCREENS = new Map([
  ["", [homeScreen]],
  ["datasets", [datasetsScreen, datasetScreen]],
  ["jobs", [jobsScreen, jobScreen]],
  ["models", [modelsScreen, modelScreen]],
]);

const main = document.querySelector("main");
let visit = new AbortController();

async function contentOf(section, id, tab, signal) {
  const screen = SCREENS.get(section)?.[id ? 1 : 0];
  try {
    if (!screen) throw new Error("The console has no such page.");
    return await screen({ id: id && decodeURIComponent(id), tab, signal });
  } catch (error) {
    return [heading("This cannot be shown"), errorNote(error.message)];
  }
}

async function show(event) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [section = "", id, tab] = location.hash.split("/").slice(1);
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  main.ariaBusy = "true";
  const content = await contentOf(section, id, tab, signal);
  if (signal.aborted) return;
  fill(main, content).ariaBusy = null;
  document.title = `${main.querySelector("h1").textContent} · cellsvm`;
  scrollTo(0, 0);
  if (event) main.focus({ preventScroll: true });
}

addEventListener("hashchange", show);
// A file that misses a drop zone would otherwise replace the console.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
show();
