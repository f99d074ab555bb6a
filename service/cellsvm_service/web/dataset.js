// A data set: its columns, how it was read, and the form that trains on it.

import { badge, card, dataTable, el, hint } from "../report/dom.js";
import { counted, grouped, percent, shortened } from "../report/format.js";
import { readingFacts } from "../report/reading.js";
import { get, route } from "./api.js";
import { deleteButton } from "./deleting.js";
import { trainForm } from "./train_form.js";
import { tableUpload, uploadedFiles } from "./upload.js";
import { go, heading, shortId, when } from "./widgets.js";

export function datasetName({ id }) {
  return uploadedFiles.get(id)?.file.name ?? shortId(id);
}

export async function datasetScreen({ id, signal }) {
  const [dataset, { rows }] = await Promise.all([
    get(route`/datasets/${id}`, { signal }),
    get(route`/datasets/${id}/rows`, { query: { limit: 3 }, signal }),
  ]);
  const errors = el("div");
  const size = `${counted(dataset.rows, "row")} and ${counted(dataset.columns.length, "column")}`;
  const boxes = dataset.columns.map(({ name }) =>
    el("input", { type: "checkbox", checked: true, "aria-label": `Use ${name}` }),
  );
  return [
    heading(
      datasetName(dataset),
      [size, ", stored ", when(dataset.created)],
      deleteButton("datasets", id, errors),
    ),
    errors,
    card("What to learn", await trainForm(dataset, boxes, uploadedFiles.get(id)?.file.name)),
    card("Columns", columnTable(dataset, rows, boxes)),
    card("How the file was read", readingFacts(dataset.reading), await rereading(dataset, signal)),
  ];
}

function columnTable({ columns, rows: count }, rows, boxes) {
  const firstValues = (at) =>
    rows.filter((row) => row[at] !== null).map((row) => el("code", {}, shortened(row[at] || "–", 28)));
  const parts = [
    ["Use", ({ at }) => boxes[at], "narrow"],
    ["Column", ({ name }) => name, "name"],
    ["Holds", ({ kind }) => badge(kind)],
    [
      "Missing",
      ({ missing }) => (missing ? `${grouped(missing)} (${percent(missing / count)})` : "0"),
      "number",
    ],
    ["First rows", ({ at }) => firstValues(at), "values"],
  ];
  return dataTable(
    "Columns",
    parts,
    columns.map((column, at) => ({ ...column, at })),
  );
}

async function rereading({ id, columns }, signal) {
  const form = await tableUpload({
    prompt: "Drop the file here again, or choose it",
    ...uploadedFiles.get(id),
    columns: columns.map(({ name }) => name),
    signal,
    onStored: (dataset) => go("datasets", dataset.id),
  });
  form.querySelector("details").open = true;
  const content = el(
    "div",
    { class: "stack" },
    hint("Set the options first. The result is a new data set."),
    form,
  );
  return el("details", {}, el("summary", {}, "Read it another way"), content);
}
