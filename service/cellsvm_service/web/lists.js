// The lists of data sets, jobs, models and names.

import { badge, card, el, fill, hint, warningNote } from "../report/dom.js";
import { SCENARIO_NAMES, counted, grouped, inMetric, metricName, shortened } from "../report/format.js";
import { find, get, pause, route } from "./api.js";
import { RETRY_MS, hasEnded, outOfTouch, statusBadge } from "./job.js";
import { nameField, nameFrom } from "./name_field.js";
import { link } from "./navigation.js";
import { titleOf } from "./titles.js";
import { fileForm } from "./upload.js";
import { ask, heading, recordTable, when } from "./widgets.js";

const PAGE_SIZE = 50;

function pageOf(path, { query, signal }) {
  const after = query.get("after");
  return get(path, { query: { limit: PAGE_SIZE, ...(after && { after }) }, signal });
}

/** The page that the address names, as `table(items)` draws it, and links to others. */
export async function pagedList(path, visit, table) {
  const { items, next, damaged } = await pageOf(path, visit);
  const here = [visit.section, visit.id].filter(Boolean);
  const turns = [
    visit.query.has("after") && link("First page", ...here),
    next && link("Next page", ...here, { after: next }),
  ];
  const none = el("p", { class: "empty" }, "There are none yet. ", link("Train a model", ""));
  const list = items.length ? await table(items) : none;
  const lost =
    damaged?.length > 0 && warningNote(`Left out, since their records are damaged: ${damaged.join(", ")}.`);
  return el("section", { class: "card" }, lost, list, el("div", { class: "actions" }, turns));
}

function datasetTable(items) {
  const columns = [
    ["Data set", (item) => link(titleOf(item), "datasets", item.id), "name"],
    ["Rows", (item) => grouped(item.rows), "number"],
    ["Columns", (item) => grouped(item.columns.length), "number"],
    ["Names", (item) => shortened(item.columns.map(({ name }) => name).join(", "), 60), "prose"],
    ["Format", (item) => item.reading.format],
    ["Stored", (item) => when(item.created)],
  ];
  return recordTable("Data sets", columns, items);
}

/** Only the cells of unfinished jobs are drawn again, so that a click or the keyboard's place is never lost. */
function jobTable(items, visit) {
  const [rows, notes] = [
    new Map(items.map(({ id }) => [id, { status: el("span"), model: el("span") }])),
    el("div"),
  ];
  const show = (job) => {
    fill(rows.get(job.id).status, statusBadge(job));
    if (job.model && !rows.get(job.id).model.firstChild)
      fill(rows.get(job.id).model, link("Open", "models", job.model));
  };
  const watch = async (open) => {
    while (open.length) {
      await pause(RETRY_MS);
      if (visit.signal.aborted) return;
      try {
        const page = new Map((await pageOf(route`/jobs`, visit)).items.map((job) => [job.id, job]));
        const now = async (job) =>
          page.get(job.id) ?? (await find(route`/jobs/${job.id}`, { signal: visit.signal }));
        open = await Promise.all(open.map(async (job) => (await now(job)) ?? { ...job, status: "deleted" }));
        open.forEach(show);
        open = open.filter((job) => !hasEnded(job) && job.status !== "deleted");
        fill(notes);
      } catch (error) {
        open.map(outOfTouch).forEach(show);
        fill(notes, warningNote(error.message, " Trying again."));
      }
    }
  };
  items.forEach(show);
  watch(items.filter((job) => !hasEnded(job)));
  const columns = [
    ["Job", (item) => link(titleOf(item), "jobs", item.id), "name"],
    ["Status", (item) => rows.get(item.id).status],
    ["Work", (item) => (item.kind === "predict" ? "Scoring" : SCENARIO_NAMES[item.scenario])],
    ["Target", (item) => shortened(item.target ?? "", 40)],
    ["Rows", (item) => grouped(item.rows), "number"],
    ["Model", (item) => rows.get(item.id).model],
    ["Sent", (item) => when(item.created)],
  ];
  return [notes, recordTable("Jobs", columns, items)];
}

/** {served, aliases}: the version that the name alone means, and its aliases. */
export async function callersOf(name, signal) {
  const [served, aliases] = await Promise.all([
    find(route`/models/${name}`, { signal }),
    find(route`/models/${name}/aliases`, { signal }),
  ]);
  return { served, aliases: aliases?.items ?? [] };
}

/** What a caller may write to get this model, other than its id or version. */
export function refsOf({ id, name }, { served, aliases }) {
  const own = aliases.filter(({ model }) => model === id).map(({ alias }) => `${name}@${alias}`);
  return served?.id === id ? [name, ...own] : own;
}

function quality({ validation, validation_later: later, validation_unseen: unseen }) {
  if (!validation) return null;
  const { metric, estimate, low, high, rows } = validation;
  const write = (value) => inMetric(metric, value);
  return [
    `${metricName(metric)} ${write(estimate)}`,
    hint(`${write(low)} to ${write(high)}, on ${counted(rows, "row")}`),
    later && hint(`${write(later.estimate)} on later rows`),
    unseen && hint(`${write(unseen.estimate)} on unseen ids`),
  ];
}

/** `more` are further columns. */
export async function modelTable(items, signal, more = []) {
  const names = [...new Set(items.map(({ name }) => name).filter(Boolean))];
  const callers = new Map(
    await Promise.all(names.map(async (name) => [name, await callersOf(name, signal)])),
  );
  const refs = (item) =>
    item.name &&
    refsOf(item, callers.get(item.name)).map((ref) =>
      badge(link(shortened(ref, 40), "names", item.name), "busy"),
    );
  const columns = [
    ["Model", (item) => link(titleOf(item), "models", item.id), "name"],
    ["Callers get it as", refs],
    ["Validation, with its 95% interval", ({ summary }) => quality(summary)],
    ["Predicts", (item) => [shortened(item.target ?? "", 40), hint(SCENARIO_NAMES[item.scenario])]],
    ["Rows", ({ summary }) => (summary.rows ? grouped(summary.rows) : "imported"), "number"],
    ["Stored", (item) => when(item.created)],
    ...more,
  ];
  const hasRivals = names.length < items.filter(({ name }) => name).length;
  return [
    recordTable("Models", columns, items),
    hasRivals &&
      hint(
        "Each version was validated on its own rows. To tell which is better, compare them on the same rows.",
      ),
  ];
}

function nameTable(items) {
  const aliases = (item) =>
    Object.entries(item.aliases).map(([alias, version]) => badge(`${alias}: version ${version}`, "busy"));
  const columns = [
    ["Name", ({ name }) => link(name, "names", name), "name"],
    ["Callers get", ({ version, model }) => link(`version ${version}`, "models", model)],
    ["Aliases", aliases],
  ];
  return recordTable("Names", columns, items);
}

export async function datasetsScreen(visit) {
  return [
    heading("Data sets", "Open one to train on it."),
    await pagedList(route`/datasets`, visit, datasetTable),
  ];
}

export async function jobsScreen(visit) {
  const list = await pagedList(route`/jobs`, visit, (items) => jobTable(items, visit));
  return [heading("Jobs", "They go on when you close this page."), list];
}

export async function namesScreen(visit) {
  const subtitle = "Open one to compare its versions, promote one, roll back or retrain.";
  return [heading("Names", subtitle), await pagedList(route`/names`, visit, nameTable)];
}

export async function modelsScreen(visit) {
  const { signal } = visit;
  const onFile = async (file, send) => {
    const { node, control, describe } = nameField(nameFrom(file.name), signal);
    await describe();
    if (!(await ask({ title: `Import ${file.name}`, confirmation: "Import", content: node, signal }))) return;
    const name = control.value.trim();
    visit.go("models", (await send(route`/models`, name ? { name } : {}, { isBinding: true })).id);
  };
  const importing = fileForm({
    prompt: "Drop a model file here, or choose one",
    help: "A .cellsvm file, or a model of LIBSVM or SVMlight",
    signal,
    onFile,
  });
  return [
    heading("Models", "Each one is being served. Callers of a name get its newest version."),
    await pagedList(route`/models`, visit, (items) => modelTable(items, signal)),
    card("Import a model", importing),
  ];
}
