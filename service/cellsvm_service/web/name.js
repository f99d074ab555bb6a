// A model's name: its versions, which of them its callers get, and the ways to change that.

import { card, el, hint } from "../report/dom.js";
import { counted, listed } from "../report/format.js";
import { aliasesView } from "./aliases.js";
import { get, route } from "./api.js";
import { comparingView } from "./comparing.js";
import { modelTable, pagedList } from "./lists.js";
import { link } from "./navigation.js";
import { startJob } from "./starting.js";
import { purposeOf, titleOf } from "./titles.js";
import { tableUpload } from "./upload.js";
import { ask, field, heading, menu, tabbed } from "./widgets.js";

const MOST_OFFERED = 100;
const TABS = new Map([
  ["versions", ["Versions", versionsTab]],
  ["compare", ["Compare and promote", comparingView]],
  ["retrain", ["Retrain", retrainingTab]],
]);

export async function nameScreen(visit) {
  const { id: name, signal } = visit;
  const [{ items: versions }, { items: aliases }] = await Promise.all([
    get(route`/models/${name}/versions`, { query: { limit: MOST_OFFERED }, signal }),
    get(route`/models/${name}/aliases`, { signal }),
  ]);
  const [newest] = versions;
  const subtitle = newest && [
    "Callers of this name get its newest version, ",
    link(titleOf(newest), "models", newest.id),
    `: ${purposeOf(newest)}.`,
  ];
  return [heading(name, subtitle), newest && (await tabbed(TABS, visit, { name, versions, aliases }))];
}

function versionsTab(family, visit) {
  const table = (items) => modelTable(items, visit.signal);
  return Promise.all([
    pagedList(route`/models/${family.name}/versions`, visit, table),
    aliasesView(family, visit),
  ]);
}

async function retrainingTab({ name, versions: [newest] }, visit) {
  const { signal } = visit;
  if (!newest.origin) {
    return card(
      "Retrain",
      hint(`Nothing records how ${titleOf(newest)} was trained, so it cannot be retrained.`),
    );
  }
  const { datasets } = newest.origin;
  const rows = datasets.reduce((sum, each) => sum + each.rows, 0);
  const old = `the ${counted(rows, "row")} of ${listed(datasets.map((each) => each.name ?? "a table"))}`;
  const keepsRows = menu(Object.entries({ true: "yes", false: "no" }));
  const onchange = visit.restore([["keep_rows", keepsRows]]);
  const isKeeping = () => keepsRows.value !== "false";
  const onChosen = (file) => {
    const content = [
      el("p", {}, `It learns from ${file.name}${isKeeping() ? `, and from ${old}` : " alone"}.`),
      el("p", {}, `Callers of “${name}” get it as soon as it is trained. Aliases stay where they are.`),
    ];
    return ask({ title: `Train the next version of “${name}”?`, confirmation: "Retrain", content, signal });
  };
  const onStored = ({ id }) =>
    startJob(route`/models/${newest.id}/retrain`, { dataset: id, keep_rows: isKeeping() }, visit);
  const form = await tableUpload({
    prompt: "Drop the new rows here, or choose a file",
    fields: el(
      "div",
      { class: "fields", onchange },
      field("Keep the old rows", keepsRows, `They are ${old}.`, "keep_rows"),
    ),
    inputs: newest.inputs,
    signal,
    onChosen,
    onStored,
  });
  return card(
    "Retrain",
    hint(`The next version gets the same target, columns and options as ${titleOf(newest)}.`),
    form,
  );
}
