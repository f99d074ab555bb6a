// How far a model's traffic, or a file, is from its training rows.

import { badge, card, dataTable, el, fill, hint } from "../report/dom.js";
import { counted, listed, percent } from "../report/format.js";
import { get, route } from "./api.js";
import { noteWithLinks } from "./messages.js";
import { readOptions } from "./read_options.js";
import { fileForm } from "./upload.js";

function driftFindings({ rows, columns, predictions }) {
  if (!rows) return el("p", { class: "empty" }, "It has answered no rows in that time.");
  const drifted = columns.filter((column) => column.drifted).map(({ column }) => column);
  const words = [
    drifted.length
      ? `${listed(drifted)} ${drifted.length > 1 ? "have" : "has"} drifted`
      : "No column shows drift",
    `, judged on ${counted(rows, "row")}.`,
    predictions?.drifted && " The predictions have drifted.",
  ];
  const parts = [
    ["Column", ({ column }) => column ?? el("em", {}, "The predictions"), "name"],
    ["Verdict", (shift) => (shift.drifted ? badge("drifted", "bad") : badge("no sign of drift"))],
    [
      "Distance",
      ({ distance }) => [
        el("progress", { value: distance, "aria-hidden": "true" }),
        ` ${distance.toFixed(2)}`,
      ],
      "number",
    ],
    ["Missing", ({ gaps }) => percent(gaps), "number"],
    ["Missing in training", (shift) => percent(shift.training_gaps), "number"],
  ];
  return [
    el("p", { class: `note ${drifted.length || predictions?.drifted ? "warning" : "good"}` }, words),
    dataTable("Drift", parts, predictions ? [predictions, ...columns] : columns),
    hint("A distance of 0 means the same spread of values as in training, and 1 means nothing in common."),
  ];
}

export async function driftView({ id, inputs }, { signal }) {
  const path = route`/models/${id}/drift`;
  let traffic;
  try {
    traffic = await get(path, { signal });
  } catch (error) {
    if (![409, 422].includes(error.status)) throw error;
    return card("Drift", noteWithLinks("warning", error.message));
  }
  const result = el("div");
  const onFile = async (file, send) => {
    fill(result);
    fill(result, card(`In ${file.name}`, driftFindings(await send(path)))).scrollIntoView({
      block: "nearest",
    });
  };
  const options = await readOptions(inputs);
  return [
    card("In the last day's traffic", driftFindings(traffic)),
    card("Check a file", fileForm({ prompt: "Drop rows here, or choose a file", options, signal, onFile })),
    result,
  ];
}
