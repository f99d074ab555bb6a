// Form fields made from the JSON schemas of the service's options. The service judges their values.

import { el } from "../report/dom.js";
import { get } from "./api.js";
import { field, menu, suggestions } from "./widgets.js";

let known = null;

/** {training, reading, without_target} */
export async function optionSchemas() {
  return (known ??= await get("options.json"));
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
  return text.trim() && Number.isFinite(Number(text)) ? Number(text) : text;
}

function valueOf(text, variants) {
  const takes = (...types) => variants.some((variant) => types.includes(variant.type));
  if (takes("boolean")) return text === "true";
  if (takes("object") && text.startsWith("{")) return JSON.parse(text);
  if (takes("array") && (text.includes(",") || !takes("number"))) return text.split(",").map(numberOrText);
  const value = numberOrText(text);
  if (!variants.some((variant) => variant.type === "string" && !choicesOf(variant))) return value;
  // A label such as 007 must stay as it is written.
  return takes("integer") && Number.isSafeInteger(value) && String(value) === text ? value : text;
}

/** {name, schema, control, node, value()}. The value is undefined while the field is left empty. */
export function optionField(name, schema) {
  const variants = variantsOf(schema);
  const choices = variants
    .flatMap((variant) => choicesOf(variant) ?? [])
    .filter((each) => each !== schema.default);
  const usual = [schema.default ?? "unset"].flat().join(", ");
  const isClosed = variants.every(choicesOf);
  const control = isClosed
    ? menu([["", usual], ...choices.map((choice) => [String(choice), String(choice)])])
    : el("input", { placeholder: usual, autocomplete: "off" });
  const node = field(name, control, schema.description.replaceAll("`", ""));
  if (!isClosed && choices.length) node.append(suggestions(control, choices));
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
