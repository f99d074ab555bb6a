// The form that starts a training job. It shows only the options that apply to the chosen scenario.

import { el, fill } from "../report/dom.js";
import { SCENARIO_NAMES } from "../report/format.js";
import { call, route } from "./api.js";
import { optionField, optionSchemas, valuesOf } from "./option_fields.js";
import { action, field, go, menu, submitButton } from "./widgets.js";

const SCENARIO_HELP = {
  auto: "Classification or regression, as the target suggests.",
  classification: "A label, with probabilities.",
  regression: "A number, with an interval.",
  quantile: "A number for each level, below which that share of values lies.",
  expectile: "A number for each level, under an asymmetric squared loss.",
  neyman_pearson: "One of two labels, with a guaranteed false-alarm rate.",
  roc: "One of two labels, with operating points to choose from.",
  one_class: "Whether a row is normal or novel. It needs no target.",
  clustering: "A cluster's number. It needs no target.",
  feature_line: "A label, from the nearest line between two training rows.",
};
const ROLE_HELP = {
  weight: "A column of row weights.",
  group: "Rows that share this column's value stay in one fold.",
  time: "A column that orders the rows, so that validation is only on later ones.",
};
const LEADING_OPTIONS = ["levels", "false_alarm_rate", "confidence", "normal_class", "rule"];
const TARGET_NAME = /^(target|label|class|y)$/i;

function nameFrom(fileName = "") {
  const name = fileName
    .split(".")[0]
    .replace(/[^A-Za-z0-9_-]+/g, "-")
    .slice(0, 64);
  return /[A-Za-z]/.test(name) ? name : "";
}

function showOptionsFor(scenario, fields) {
  const possible = scenario === "auto" ? ["classification", "regression"] : [scenario];
  const applies = (scenarios) => !scenarios || possible.some((each) => scenarios.includes(each));
  for (const { node, schema, control } of fields) {
    node.hidden = !applies(schema.scenarios);
    for (const option of control.options ?? []) {
      option.disabled = !applies(schema.value_scenarios?.[option.value]);
      if (option.disabled && option.selected) control.value = "";
    }
  }
}

/** `boxes` has a checkbox for each column, which is cleared to ignore it. */
export async function trainForm({ id, columns }, boxes, fileName) {
  const { training, without_target: withoutTarget } = await optionSchemas();
  const names = columns.map((column) => column.name);
  const dense = names.filter((_, at) => columns[at].kind !== "sparse");
  const choices = dense.map((name) => [name, name]);
  const target = menu(choices);
  target.value = dense.findLast((name) => TARGET_NAME.test(name)) ?? dense.at(-1);
  const scenario = menu([["auto", "Automatic"], ...Object.entries(SCENARIO_NAMES)]);
  const name = el("input", { value: nameFrom(fileName), autocomplete: "off" });
  const roles = Object.keys(ROLE_HELP).map((role) => [role, menu([["", "none"], ...choices])]);
  const options = Object.entries(training).flatMap(([key, schema]) =>
    key === "scenario" ? [] : optionField(key, schema),
  );
  const [scenarioField, errors] = [field("Scenario", scenario, SCENARIO_HELP.auto), el("div")];
  const targetField = field("Target", target, "The column to predict.");

  const givenRoles = () =>
    [["target", target], ...roles].filter(([, { value, parentNode }]) => value && !parentNode.hidden);
  const update = () => {
    fill(scenarioField.querySelector(".hint"), SCENARIO_HELP[scenario.value]);
    targetField.hidden = withoutTarget.includes(scenario.value);
    showOptionsFor(scenario.value, options);
    const taken = givenRoles().map(([, { value }]) => value);
    boxes.forEach((box, at) => (box.disabled = taken.includes(names[at])));
  };
  const train = async () => {
    const json = {
      dataset: id,
      name: name.value.trim() || null,
      ...Object.fromEntries(givenRoles().map(([role, { value }]) => [role, value])),
      ignore: names.filter((_, at) => !boxes[at].checked && !boxes[at].disabled),
      config: { scenario: scenario.value, ...valuesOf(options) },
    };
    go("jobs", (await call("POST", route`/jobs`, { json })).id, "new");
  };

  const nodes = (isLeading) =>
    options.filter((each) => LEADING_OPTIONS.includes(each.name) === isLeading).map(({ node }) => node);
  const nameField = field("Model name", name, "Optional. Training again under a name adds a version.");
  const roleFields = roles.map(([role, control]) => field(role, control, ROLE_HELP[role]));
  const form = el(
    "form",
    { class: "stack", onchange: update, onsubmit: action(errors, train) },
    el("div", { class: "fields leading" }, scenarioField, targetField, nameField, nodes(true)),
    el(
      "details",
      {},
      el("summary", {}, "More options"),
      el("div", { class: "fields" }, roleFields, nodes(false)),
    ),
    errors,
    submitButton("Train"),
  );
  update();
  return form;
}
