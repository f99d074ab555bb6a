// The options for a file that was refused as ambiguous, or read wrongly.

import { el } from "../report/dom.js";
import { optionField, valuesOf } from "./option_fields.js";
import { button, field, menu, suggestions } from "./widgets.js";

/** {node, query()}. `columns` are the names to suggest. */
export function readOptions({ types, ...others }, columns) {
  const fields = Object.entries(others).map(([name, schema]) => optionField(name, schema));
  const kinds = types.anyOf[0].additionalProperties.enum.map((kind) => [kind, kind]);
  const declared = [];
  const declarations = el("div", { class: "stack" });
  const declare = () => {
    const [name, kind] = [el("input", { autocomplete: "off" }), menu(kinds)];
    const parts = [field("Column", name), field("holds", kind), suggestions(name, columns)];
    declared.push({ name, kind });
    declarations.append(el("div", { class: "fields" }, parts));
    name.focus();
  };
  const query = () => {
    const entries = declared.filter(({ name }) => name.value).map(({ name, kind }) => [name.value, kind.value]);
    return { ...valuesOf(fields), ...(entries.length && { types: JSON.stringify(Object.fromEntries(entries)) }) };
  };
  const node = el(
    "div",
    { class: "stack" },
    el("div", { class: "fields" }, fields.map((each) => each.node)),
    declarations,
    el("div", { class: "actions" }, button("Set a column's type", declare)),
  );
  return { node, query };
}
