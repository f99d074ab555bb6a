// A form with a model's inputs, for one prediction.

import { card, el, fill, hint } from "../report/dom.js";
import { answerView, explanationView } from "./answer.js";
import { call, get, route } from "./api.js";
import { currentKey } from "./key.js";
import { action, field, menu, submitButton, suggestions } from "./widgets.js";

const NEEDS_COVERAGE = ["intervals", "sets"];
const LONGEST_MENU = 32; // a longer list of categories may be incomplete, so it only suggests

/** {node, row()} */
function columnInputs(inputs, { row, categories }) {
  const used = inputs.filter((column) => column.used);
  const controls = used.map(({ name }) => {
    const value = typeof row[name] === "number" ? Number(row[name].toPrecision(12)) : row[name];
    const known = Object.hasOwn(categories, name) ? categories[name] : [];
    return known.length && known.length <= LONGEST_MENU
      ? menu([...known.map((category) => [category, category]), ["", "(missing)"]])
      : el("input", { value, placeholder: "missing", autocomplete: "off" });
  });
  const fields = used.map(({ name, kind }, at) => {
    const node = field(name, controls[at]);
    if (Object.hasOwn(categories, name) && !controls[at].options)
      node.append(suggestions(controls[at], categories[name]));
    node.title = kind;
    return node;
  });
  // As text a number would be read by the rules for files, under which 1.234 can be ambiguous.
  const cell = ({ kind }, text) =>
    kind === "number" && text && Number.isFinite(Number(text)) ? Number(text) : text || null;
  return {
    node: [
      hint("Numbers start at their medians. An empty field is a missing value."),
      el("div", { class: "fields inputs" }, fields),
    ],
    row: () =>
      Object.fromEntries(used.map((column, at) => [column.name, cell(column, controls[at].value.trim())])),
  };
}

// An object names features as the model does, whatever it learned from. The service names the fault in other text.
function sparseRow(text) {
  const pairs = text.trim().split(/\s+/).map((word) => /^(\d+):(.+)$/.exec(word));
  if (!pairs.every((pair) => pair && Number.isFinite(Number(pair[2])))) return text;
  const row = Object.fromEntries(pairs.map(([, index, value]) => [index, Number(value)]));
  return Object.keys(row).length === pairs.length ? row : text;
}

function sparseInput() {
  const control = el("textarea", { rows: 4, placeholder: "3:0.5 17:1" });
  return {
    node: field("Features", control, "Pairs of index:value, numbered as in training. A matrix's columns count from 0."),
    row: () => sparseRow(control.value),
  };
}

function curlLine(path, json) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const key = currentKey() ? ' -H "Authorization: Bearer $CELLSVM_API_KEY"' : "";
  return `curl ${quoted(new URL(path, location).href)}${key} -d ${quoted(JSON.stringify(json))}`;
}

export async function tryingView(model, signal) {
  const [schema, example] = await Promise.all([
    get(route`/models/${model.id}/schema`, { signal }),
    get(route`/models/${model.id}/example`, { signal }),
  ]);
  const isSparse = model.inputs.some(({ kind, used }) => used && kind === "sparse");
  const inputs = isSparse ? sparseInput() : columnInputs(model.inputs, example);
  const errors = el("div");
  const result = el(
    "div",
    { class: "stack", "aria-live": "polite" },
    card("Prediction", el("p", { class: "empty" }, "Press Predict to see it here.")),
  );
  const path = route`/models/${model.id}/predict`;
  const ask = (json, outputs) => call("POST", path, { json, query: { outputs }, signal });
  const predict = async () => {
    const json = { rows: [inputs.row()] };
    fill(result);
    // A model of very few rows refuses to give a coverage. Any other refusal comes again.
    const answer = await ask(json, schema.outputs).catch(() =>
      ask(
        json,
        schema.outputs.filter((name) => !NEEDS_COVERAGE.includes(name)),
      ),
    );
    const why = el("div");
    const command = el(
      "details",
      {},
      el("summary", {}, "The same with curl"),
      el("pre", {}, curlLine(path, json)),
    );
    fill(result, card("Prediction", answerView(answer, model), command), why);
    call("POST", route`/models/${model.id}/explain`, { json, signal }).then(
      (explanation) => fill(why, explanationView(explanation, model)),
      (error) => fill(why, card("Why", hint(error.message))),
    );
  };
  const form = el(
    "form",
    { class: "stack", onsubmit: action(errors, predict) },
    inputs.node,
    errors,
    submitButton("Predict"),
  );
  return el("div", { class: "halves" }, card("A row", form), result);
}
