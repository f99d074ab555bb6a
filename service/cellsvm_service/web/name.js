// A model's name: its versions, which of them its callers get, and the ways to change that.

import { card, el, hint } from "../report/dom.js";
import { counted, listed } from "../report/format.js";
import { aliasesView } from "./aliases.js";
import { get, route } from "./api.js";
import { comparingView } from "./comparing.js";
import { modelTable, pagedList } from "./lists.js";
import { link } from "./navigation.js";
import { readOptions } from "./read_options.js";
import { purposeOf, titleOf } from "./titles.js";
import { fileForm } from "./upload.js";
import { ask, heading, tabbed } from "./widgets.js";

const MOST_OFFERED = 100;
const TABS = new Map([
  ["versions", ["Versions and aliases", versionsTab]],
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
  const old = `the ${counted(
    datasets.reduce((sum, { rows }) => sum + rows, 0),
    "row",
  )} of ${listed(datasets.map((each) => each.name ?? "a table"))}`;
  const onchange = () => visit.keep({ keep_rows: keepsRows.checked ? undefined : "false" });
  const keepsRows = el("input", { type: "checkbox", checked: !visit.query.has("keep_rows"), onchange });
  const onFile = async (file, send) => {
    const content = [
      el("p", {}, `It learns from ${file.name}${keepsRows.checked ? `, and from ${old}` : " alone"}.`),
      el("p", {}, `Callers of “${name}” get it as soon as it is trained. Aliases stay where they are.`),
    ];
    if (
      !(await ask({
        title: `Train the next version of “${name}”?`,
        confirmation: "Retrain",
        content,
        signal,
      }))
    )
      return;
    const job = await send(
      route`/models/${newest.id}/retrain`,
      { keep_rows: keepsRows.checked },
      { asForm: true },
    );
    visit.go("jobs", job.id, "new");
  };
  const form = fileForm({
    prompt: "Drop the new rows here, or choose a file",
    fields: el("label", { class: "check" }, keepsRows, `Keep ${old}`),
    options: await readOptions(newest.inputs),
    signal,
    onFile,
  });
  return card(
    "Retrain",
    hint(`The next version gets the same target, columns and options as ${titleOf(newest)}.`),
    form,
  );
}
