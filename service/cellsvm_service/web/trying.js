// A form with a model's inputs, for one prediction.

import { card, el, fill, hint } from "../report/dom.js";
import { answerView, explanationView } from "./answer.js";
import { call, get, route } from "./api.js";
import { currentKey } from "./key.js";
import { action } from "./messages.js";
import { field, openMenu, submitButton } from "./widgets.js";

const NEEDS_COVERAGE = ["intervals", "sets"];

function controlFor({ name, kind }, { row, categories }) {
  if (Object.hasOwn(categories, name) && kind !== "text") {
    return openMenu(name, [...categories[name].map((category) => [category, category]), ["", "(missing)"]]);
  }
  if (kind === "text") return el("textarea", { rows: 3, placeholder: "missing" });
  const value = typeof row[name] === "number" ? Number(row[name].toPrecision(12)) : row[name];
  return el("input", { value, placeholder: "missing", autocomplete: "off" });
}

/** {node, controls, row()} */
function columnInputs(inputs, example) {
  const used = inputs.filter((column) => column.used);
  const controls = used.map((column) => [column.name, controlFor(column, example)]);
  const fields = controls.map(([name, control], at) =>
    Object.assign(field(name, control), { title: used[at].kind }),
  );
  // As text a number would be read by the rules for files, under which 1.234 can be ambiguous.
  const cell = ({ kind }, text) =>
    kind === "number" && text && Number.isFinite(Number(text)) ? Number(text) : text || null;
  return {
    node: [
      hint("Numbers start at their medians. An empty field is a missing value."),
      el("div", { class: "fields inputs" }, fields),
    ],
    controls,
    row: () =>
      Object.fromEntries(controls.map(([name, { value }], at) => [name, cell(used[at], value.trim())])),
  };
}

// An object names features as the model does, whatever it learned from. The service names the fault in other text.
function sparseRow(text) {
  const pairs = text
    .trim()
    .split(/\s+/)
    .map((word) => /^(\d+):(.+)$/.exec(word));
  if (!pairs.every((pair) => pair && Number.isFinite(Number(pair[2])))) return text;
  const row = Object.fromEntries(pairs.map(([, index, value]) => [index, Number(value)]));
  return Object.keys(row).length === pairs.length ? row : text;
}

function sparseInput() {
  const control = el("textarea", { rows: 4, placeholder: "3:0.5 17:1" });
  return {
    node: field(
      "Features",
      control,
      "Pairs of index:value, numbered as in training. A matrix's columns count from 0.",
    ),
    controls: [["features", control]],
    row: () => sparseRow(control.value),
  };
}

function curlLine(path, outputs, json) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const address = new URL(outputs.length ? `${path}?outputs=${outputs}` : path, location).href;
  const key = currentKey() ? ' -H "Authorization: Bearer $CELLSVM_API_KEY"' : "";
  return `curl ${quoted(address)}${key} -d ${quoted(JSON.stringify(json))}`;
}

/** Draws the answer in `result`, and then its explanation. */
async function predict(model, allOutputs, json, signal, result) {
  const path = route`/models/${model.id}/predict`;
  const ask = async (outputs) => [await call("POST", path, { json, query: { outputs }, signal }), outputs];
  // A model of very few rows refuses to give a coverage. Any other refusal comes again.
  const [answer, outputs] = await ask(allOutputs).catch(() =>
    ask(allOutputs.filter((name) => !NEEDS_COVERAGE.includes(name))),
  );
  const command = el(
    "details",
    {},
    el("summary", {}, "The same with curl"),
    el("pre", {}, curlLine(path, outputs, json)),
  );
  const why = el("div", { class: "stack" });
  fill(result, card("Prediction", answerView(answer, model), command), why).scrollIntoView({
    block: "nearest",
  });
  call("POST", route`/models/${model.id}/explain`, { json, signal }).then(
    (explanation) => fill(why, explanationView(explanation, model)),
    (error) => fill(why, card("Why", hint(error.message))),
  );
}

export async function tryingView(model, visit) {
  const { signal } = visit;
  const [schema, example] = await Promise.all([
    get(route`/models/${model.id}/schema`, { signal }),
    get(route`/models/${model.id}/example`, { signal }),
  ]);
  const isSparse = model.inputs.some(({ kind, used }) => used && kind === "sparse");
  const inputs = isSparse ? sparseInput() : columnInputs(model.inputs, example);
  const [errors, result] = [el("div"), el("div", { class: "stack", "aria-live": "polite" })];
  let asked = new AbortController();
  // An answer is only ever shown beside the row that it is for.
  const forget = () => {
    asked.abort();
    asked = new AbortController();
    fill(result, card("Prediction", el("p", { class: "empty" }, "Press Predict to see it here.")));
  };
  const submit = () => {
    forget();
    return predict(
      model,
      schema.outputs,
      { rows: [inputs.row()] },
      AbortSignal.any([signal, asked.signal]),
      result,
    );
  };
  const form = el(
    "form",
    {
      class: "stack",
      oninput: forget,
      onchange: visit.restore(inputs.controls),
      onsubmit: action(errors, submit),
    },
    inputs.node,
    errors,
    submitButton("Predict"),
  );
  forget();
  return el("div", { class: "halves" }, card("A row", form), result);
}
