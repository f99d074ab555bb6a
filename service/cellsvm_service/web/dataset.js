// A data set: the form that trains on it, and how it was read.

import { card, el, hint } from "../report/dom.js";
import { counted } from "../report/format.js";
import { readingFacts } from "../report/reading.js";
import { download, get, route } from "./api.js";
import { deleteButton } from "./deleting.js";
import { action } from "./messages.js";
import { stemOf, titleOf } from "./titles.js";
import { trainForm } from "./train_form.js";
import { lastUpload, tableUpload } from "./upload.js";
import { button, heading, when } from "./widgets.js";

export async function datasetScreen(visit) {
  const { id, signal } = visit;
  const [dataset, { rows }] = await Promise.all([
    get(route`/datasets/${id}`, { signal }),
    get(route`/datasets/${id}/rows`, { query: { limit: 3 }, signal }),
  ]);
  const errors = el("div");
  const size = `${counted(dataset.rows, "row")} and ${counted(dataset.columns.length, "column")}`;
  const save = () => download(route`/datasets/${id}/file`, `${stemOf(dataset.name ?? id)}.parquet`);
  const loss = `It has ${size}. Its models stay, but can no longer be retrained with these rows.`;
  return [
    heading(
      titleOf(dataset),
      [size, ", stored ", when(dataset.created)],
      button("Download", action(errors, save)),
      deleteButton(dataset, loss, visit, errors),
    ),
    errors,
    await trainForm(dataset, rows, visit),
    card("How the file was read", readingFacts(dataset.reading), await rereading(visit)),
  ];
}

async function rereading(visit) {
  const { file, options } = lastUpload?.id === visit.id ? lastUpload : {};
  const form = await tableUpload({
    prompt: "Drop the file here again, or choose it",
    file,
    options,
    signal: visit.signal,
    onStored: ({ id }) => visit.go("datasets", id, visit.query),
  });
  form.querySelector("details").open = true;
  const words = hint("Set the options first. The result is a new data set, with the choices made above.");
  return el(
    "details",
    {},
    el("summary", {}, "Read it another way"),
    el("div", { class: "stack" }, words, form),
  );
}
