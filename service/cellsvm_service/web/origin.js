// What made a model: its rows, roles, options and release.

import { card, el, facts, hint } from "../report/dom.js";
import { grouped } from "../report/format.js";
import { link } from "./navigation.js";
import { labelOf, textOf } from "./option_fields.js";
import { linkTo } from "./titles.js";
import { recordTable } from "./widgets.js";

function optionFacts(options) {
  return Object.entries(options).map(([name, value]) => [
    labelOf(name),
    value === null ? null : textOf(value),
  ]);
}

export function originView({ origin }) {
  if (!origin) return card("Origin", hint("Nothing records how this model was trained."));
  const { job, datasets, roles, config, selections, release } = origin;
  const columns = [
    [
      "Data set",
      ({ id, name }) => (id ? link(name ?? "unnamed", "datasets", id) : (name ?? "A table in memory")),
      "name",
    ],
    ["Rows", ({ rows }) => grouped(rows), "number"],
    ["SHA-256 of its file", ({ sha256 }) => sha256 && el("code", {}, sha256)],
  ];
  return [
    card("Trained on", recordTable("Data sets", columns, datasets)),
    card(
      "Trained with",
      facts([
        ...optionFacts(roles),
        ...optionFacts(config),
        ["Release", release],
        ["Job", job && linkTo(job)],
      ]),
    ),
    selections.length > 0 &&
      card(
        "Selected afterwards",
        selections.map((selection) => facts(optionFacts(selection))),
      ),
  ];
}
