// Form fields made from the JSON schemas of the service's options. The service judges their values.

import { el } from "../report/dom.js";
import { get } from "./api.js";
import { field, menu, suggestions } from "./widgets.js";

const LABELS = {
  all_rows: "Take all rows",
  decimal: "Decimal mark",
  header: "First row holds names",
  member: "File in the archive",
  n_jobs: "Threads",
  random_state: "Seed",
  tol: "Tolerance",
  zero_based: "Features count from 0",
};
const CHOICE_NAMES = { true: "yes", false: "no", ",": "comma", ".": "point" };

let known = null;

/** {training, reading, without_target} */
export async function optionSchemas() {
  return (known ??= await get("options.json"));
}

export function labelOf(name) {
  return LABELS[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
}

function variantsOf(schema) {
  return (schema.anyOf ?? [schema]).filter((variant) => variant.type !== "null");
}

function choicesOf(variant) {
  return (
    variant.enum ?? ("const" in variant ? [variant.const] : variant.type === "boolean" ? [true, false] : null)
  );
}

function numberOrText(text) {
  return text.trim() && Number.isFinite(Number(text)) ? Number(text) : text.trim();
}

function listOf(text) {
  if (/\d,\d/.test(text) && !text.includes(".")) {
    throw new Error(`“${text}” could be one number or a list. Write a decimal as 1.5, and a list as 1, 5.`);
  }
  return text.split(",").map(numberOrText);
}

function valueOf(text, variants) {
  const takes = (...types) => variants.some((variant) => types.includes(variant.type));
  if (takes("boolean")) return text === "true";
  if (takes("object") && text.startsWith("{")) return JSON.parse(text);
  if (takes("array") && (text.includes(",") || !takes("number"))) return listOf(text);
  const value = numberOrText(text);
  if (!variants.some((variant) => variant.type === "string" && !choicesOf(variant))) return value;
  // A label such as 007 must stay as it is written.
  return takes("integer") && Number.isSafeInteger(value) && String(value) === text ? value : text;
}

/** What would be typed in a field to get this value. */
export function textOf(value) {
  return Array.isArray(value)
    ? value.join(", ")
    : typeof value === "object"
      ? JSON.stringify(value)
      : String(value);
}

function controlFor(schema, variants, unset) {
  const choices = variants
    .flatMap((variant) => choicesOf(variant) ?? [])
    .filter((each) => each !== schema.default);
  const words = (value) => CHOICE_NAMES[value] ?? textOf(value);
  const usual = words(schema.default ?? unset);
  if (variants.every(choicesOf))
    return [menu([["", usual], ...choices.map((each) => [String(each), words(each)])])];
  const input = el("input", { placeholder: usual, autocomplete: "off" });
  return [input, choices.length ? suggestions(input, choices) : ""];
}

/** {name, schema, control, node, value()}. The value is undefined while the field is left empty. */
export function optionField(name, schema, { unset = "unset", control: given } = {}) {
  const variants = variantsOf(schema);
  const [control, list = ""] = given ? [given] : controlFor(schema, variants, unset);
  const node = field(labelOf(name), control, schema.description.replaceAll("`", ""), name);
  node.append(list);
  const value = () => {
    try {
      return control.value ? valueOf(control.value, variants) : undefined;
    } catch (error) {
      throw new Error(`${name}: ${error.message}`);
    }
  };
  return { name, schema, control, node, value };
}

/** The fields that are shown and filled in. */
export function valuesOf(fields) {
  const entries = fields.filter(({ node }) => !node.hidden).map(({ name, value }) => [name, value()]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}
