// Shows the screen that the address's fragment names.

import { el, fill } from "../report/dom.js";
import { datasetScreen } from "./dataset.js";
import { homeScreen } from "./home.js";
import { jobScreen } from "./job.js";
import { datasetsScreen, jobsScreen, modelsScreen, namesScreen } from "./lists.js";
import { failureNote } from "./messages.js";
import { modelScreen } from "./model.js";
import { nameScreen } from "./name.js";
import { Visit } from "./navigation.js";
import { button, heading } from "./widgets.js";

// A section has a list and a screen for each item. Either takes a Visit, and gives its elements.
const SCREENS = new Map([
  ["", [homeScreen]],
  ["datasets", [datasetsScreen, datasetScreen]],
  ["jobs", [jobsScreen, jobScreen]],
  ["models", [modelsScreen, modelScreen]],
  ["names", [namesScreen, nameScreen]],
]);

const main = document.querySelector("main");
let current = null;

async function contentOf(visit) {
  const screen = SCREENS.get(visit.section)?.[visit.id ? 1 : 0];
  try {
    if (!screen) throw new Error("The console has no such page.");
    visit.id &&= decodeURIComponent(visit.id);
    return await screen(visit);
  } catch (error) {
    const again = button(error.needsKey ? "Enter the key" : "Try again", () => visit.refresh(), "primary");
    const mayPass = error.status !== undefined && error.status !== 404;
    return [heading("This cannot be shown"), failureNote(error), mayPass && el("div", {}, again)];
  }
}

async function show() {
  const isFirst = !current;
  current?.leave();
  const visit = (current = new Visit(show));
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${visit.section}` ? "page" : null;
  }
  main.inert = true; // the screen that was left stays in sight until the next is ready, but does nothing
  const content = await contentOf(visit);
  if (visit.signal.aborted) return;
  fill(main, content).inert = false;
  document.title = `${main.querySelector("h1").textContent} · cellsvm`;
  scrollTo(0, 0);
  if (!isFirst) main.focus({ preventScroll: true });
}

addEventListener("hashchange", show);
// A file that misses a drop zone would otherwise replace the console.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
show();
