// The options for a file that was refused as ambiguous, or read wrongly.

import { el } from "../report/dom.js";
import { optionField, valuesOf } from "./option_fields.js";
import { button, field, menu, suggestions } from "./widgets.js";

/** {node, query()}. `columns` are the names to suggest, and `given` is an earlier query to start from. */
export function readOptions({ types, ...others }, columns, given) {
  const fields = Object.entries(others).map(([name, schema]) => optionField(name, schema));
  for (const { name, control } of fields) control.value = String(given[name] ?? "");
  const kinds = types.anyOf[0].additionalProperties.enum.map((kind) => [kind, kind]);
  const declared = [];
  const declarations = el("div", { class: "stack" });
  const declare = (column = "", type = "number") => {
    const [name, kind] = [el("input", { value: column, autocomplete: "off" }), menu(kinds)];
    kind.value = type;
    const parts = [field("Column", name), field("holds", kind), suggestions(name, columns)];
    declared.push({ name, kind });
    declarations.append(el("div", { class: "fields" }, parts));
    return name;
  };
  for (const entry of Object.entries(JSON.parse(given.types ?? "{}"))) declare(...entry);
  const query = () => {
    const entries = declared
      .filter(({ name }) => name.value)
      .map(({ name, kind }) => [name.value, kind.value]);
    return {
      ...valuesOf(fields),
      ...(entries.length && { types: JSON.stringify(Object.fromEntries(entries)) }),
    };
  };
  const node = el(
    "div",
    { class: "stack" },
    el(
      "div",
      { class: "fields" },
      fields.map((each) => each.node),
    ),
    declarations,
    el(
      "div",
      { class: "actions" },
      button("Set a column's type", () => declare().focus()),
    ),
  );
  return { node, query };
}
