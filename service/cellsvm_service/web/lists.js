// The lists of data sets, jobs and models.

import { card, dataTable, el, fill } from "../report/dom.js";
import { METRIC_NAMES, SCENARIO_NAMES, grouped, inMetric, shortened } from "../report/format.js";
import { get, route } from "./api.js";
import { datasetName } from "./dataset.js";
import { hasEnded, statusBadge } from "./job.js";
import { uploadForm } from "./upload.js";
import { action, button, field, go, heading, link, modelName, shortId, when } from "./widgets.js";

const PAGE_SIZE = 50;
const REFRESH_MS = 2000;

/** `isChanging(item)` says whether the page must be fetched again in a while. */
async function pagedList(section, table, signal, isChanging = () => false) {
  const [list, errors] = [el("div", { class: "stack" }), el("div")];
  const turn = (step) => action(errors, () => show(step()));
  let timer;
  const show = async (cursors) => {
    clearTimeout(timer);
    const query = { limit: PAGE_SIZE, ...(cursors.length && { after: cursors.at(-1) }) };
    const { items, next } = await get(route`/${section}`, { query, signal });
    const turns = [
      cursors.length > 0 &&
        button(
          "Newer",
          turn(() => cursors.slice(0, -1)),
        ),
      next &&
        button(
          "Older",
          turn(() => [...cursors, next]),
        ),
    ];
    const none = el("p", { class: "empty" }, "There are none yet. ", link("Train a model", ""));
    fill(list, items.length ? table(items) : none, el("div", { class: "actions" }, turns));
    // A refresh would take the keyboard's place in the list away.
    const refresh = () => (list.contains(document.activeElement) ? later() : show(cursors).catch(later));
    const later = () => signal.aborted || (timer = setTimeout(refresh, REFRESH_MS));
    if (items.some(isChanging)) later();
  };
  await show([]);
  return el("section", { class: "card" }, list, errors);
}

function datasetTable(items) {
  const columns = [
    ["Data set", (item) => link(datasetName(item), "datasets", item.id), "name"],
    ["Rows", (item) => grouped(item.rows), "number"],
    ["Columns", (item) => grouped(item.columns.length), "number"],
    ["Names", (item) => shortened(item.columns.map(({ name }) => name).join(", "), 60), "prose"],
    ["Format", (item) => item.reading.format],
    ["Stored", (item) => when(item.created)],
  ];
  return dataTable("Data sets", columns, items);
}

function jobTable(items) {
  const columns = [
    ["Job", (item) => link(item.name ?? shortId(item.id), "jobs", item.id), "name"],
    ["Status", statusBadge],
    ["Work", (item) => (item.kind === "predict" ? "Scoring" : SCENARIO_NAMES[item.scenario])],
    ["Target", (item) => shortened(item.target ?? "", 40)],
    ["Rows", (item) => grouped(item.rows), "number"],
    ["Model", (item) => item.model && link(shortId(item.model), "models", item.model)],
    ["Sent", (item) => when(item.created)],
  ];
  return dataTable("Jobs", columns, items);
}

export function modelTable(items) {
  const quality = ({ metric, estimate }) => `${METRIC_NAMES[metric]} ${inMetric(metric, estimate)}`;
  const columns = [
    ["Model", (item) => link(modelName(item), "models", item.id), "name"],
    ["Scenario", (item) => SCENARIO_NAMES[item.scenario]],
    ["Target", (item) => shortened(item.target ?? "", 40)],
    ["Rows", ({ summary }) => (summary.rows ? grouped(summary.rows) : "imported"), "number"],
    ["Validation", ({ summary }) => summary.validation && quality(summary.validation)],
    ["Stored", (item) => when(item.created)],
  ];
  return dataTable("Models", columns, items);
}

export async function datasetsScreen({ signal }) {
  return [
    heading("Data sets", "Open one to train on it."),
    await pagedList("datasets", datasetTable, signal),
  ];
}

export async function jobsScreen({ signal }) {
  const list = await pagedList("jobs", jobTable, signal, (job) => !hasEnded(job));
  return [heading("Jobs", "They go on when you close this page."), list];
}

export async function modelsScreen({ signal }) {
  const name = el("input", { autocomplete: "off" });
  const importing = uploadForm({
    prompt: "Drop a model file here, or choose one",
    help: "A .cellsvm file, or a model of LIBSVM or SVMlight",
    path: route`/models`,
    options: {
      title: "Import options",
      node: el(
        "div",
        { class: "fields" },
        field("Name", name, "The model becomes this name's next version."),
      ),
      query: () => (name.value ? { name: name.value } : {}),
    },
    signal,
    onStored: ({ id }) => go("models", id),
  });
  return [
    heading("Models", "Each one is being served."),
    await pagedList("models", modelTable, signal),
    card("Import a model", importing),
  ];
}
