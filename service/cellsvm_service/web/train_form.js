// The form that starts a training job. It shows only the options that apply to the chosen scenario.

import { card, el, fill, hint } from "../report/dom.js";
import { SCENARIO_NAMES } from "../report/format.js";
import { get, route } from "./api.js";
import { columnChoices, columnQuery } from "./column_choices.js";

import { action } from "./messages.js";
import { mayServe, nameField, nameFrom } from "./name_field.js";
import { link } from "./navigation.js";
import { labelOf, optionField, optionSchemas, textOf, valuesOf } from "./option_fields.js";
import { startJob } from "./starting.js";
import { field, menu, submitButton } from "./widgets.js";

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
  time: "A column that orders the rows. The model is also validated on later ones.",
};
const LEADING_OPTIONS = ["levels", "false_alarm_rate", "confidence", "normal_class", "rule"];
const TARGET_NAME = /^(target|label|class|y)$/i;
const JOBS_SEARCHED = 50;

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

/** The query under which the form shows these choices, which a job or a model's origin records. */
export async function formQuery({ name, roles, config, types }) {
  const { training } = await optionSchemas();
  const { ignore = [], ...others } = roles ?? {};
  const isGiven = ([key, value]) => value !== null && textOf(value) !== textOf(training[key]?.default);
  const given = Object.entries({ ...others, ...config }).filter(isGiven);
  return [
    ["name", name ?? ""],
    ...given.map(([key, value]) => [key, textOf(value)]),
    ...columnQuery(ignore, types ?? {}),
  ];
}

/** Where the address holds no choices, those of the data set's last training are put there. Gives a note of that. */
async function resumed({ id }, visit) {
  if (visit.query.size) return null;
  const { items } = await get(route`/jobs`, { query: { limit: JOBS_SEARCHED }, signal: visit.signal });
  const last = items.find(({ kind, dataset }) => kind === "train" && dataset === id);
  if (!last) return null;
  const query = new URLSearchParams(await formQuery(last));
  visit.keep(Object.fromEntries([...query.keys()].map((key) => [key, query.getAll(key)])));
  const afresh = link("Start afresh", "datasets", id, { scenario: "auto" });
  return hint("These are the choices of the last training on this data set. ", afresh);
}

export async function trainForm(dataset, firstRows, visit) {
  const resumedNote = await resumed(dataset, visit);
  const { training, without_target: withoutTarget } = await optionSchemas();
  const dense = dataset.columns.filter(({ kind }) => kind !== "sparse").map(({ name }) => name);
  const choices = dense.map((name) => [name, name]);
  const target = menu(choices);
  target.value = dense.findLast((name) => TARGET_NAME.test(name)) ?? dense.at(-1);
  const scenario = menu([["auto", "Automatic"], ...Object.entries(SCENARIO_NAMES)]);
  const name = nameField(nameFrom(dataset.name ?? ""), visit.signal);
  const roles = Object.keys(ROLE_HELP).map((role) => [role, menu([["", "none"], ...choices])]);
  const options = Object.entries(training).flatMap(([key, schema]) =>
    key === "scenario" ? [] : optionField(key, schema),
  );
  const columns = columnChoices(dataset, firstRows, visit);
  const scenarioField = field("Scenario", scenario, SCENARIO_HELP.auto, "scenario");
  const targetField = field("Target", target, "The column to predict.", "target");
  const roleFields = roles.map(([role, control]) => field(labelOf(role), control, ROLE_HELP[role], role));
  const keep = visit.restore([
    ...Object.entries({ scenario, target, name: name.control }),
    ...roles,
    ...options.map((option) => [option.name, option.control]),
  ]);
  scenario.value ||= "auto";

  const givenRoles = () =>
    [["target", target], ...roles]
      .filter(([, { value, parentNode }]) => value && !parentNode.hidden)
      .map(([role, { value }]) => [role, value]);
  const update = () => {
    fill(scenarioField.querySelector(".hint"), SCENARIO_HELP[scenario.value]);
    targetField.hidden = withoutTarget.includes(scenario.value);
    showOptionsFor(scenario.value, options);
    // A time stays a feature, and so does a group beside it, so their boxes stay open.
    const features = givenRoles().some(([role]) => role === "time") ? ["time", "group"] : [];
    const taken = givenRoles().filter(([role]) => !features.includes(role));
    columns.setRoles(new Map(taken.map(([role, column]) => [column, role])));
    keep();
    visit.keep({ scenario: scenario.value }); // or the usual choices would look like none
  };
  const train = async () => {
    update();
    const json = {
      dataset: dataset.id,
      name: name.control.value.trim() || null,
      ...Object.fromEntries(givenRoles()),
      ignore: columns.ignore(),
      types: columns.types(),
      config: { scenario: scenario.value, ...valuesOf(options) },
    };
    const { levels = training.levels.default } = json.config;
    const plan = {
      scenario: likelyScenario(json, dataset),
      target: json.target,
      levels,
      features: columns.features(),
    };
    if (await mayServe(json.name ?? "", plan, visit.signal)) await startJob(route`/jobs`, json, visit);
  };

  const isLeading = (option) => LEADING_OPTIONS.includes(option.name);
  const [leading, more] = [options.filter(isLeading), options.filter((option) => !isLeading(option))];
  const isAnyMoreSet = more.some(({ control }) => control.value) || roles.some(([, { value }]) => value);
  const errors = el("div");
  update();
  name.describe();
  return el(
    "form",
    { class: "stack", onchange: update, onsubmit: action(errors, train) },
    card(
      "What to learn",
      resumedNote,
      el(
        "div",
        { class: "fields leading" },
        scenarioField,
        targetField,
        name.node,
        leading.map(({ node }) => node),
      ),
      el(
        "details",
        { open: isAnyMoreSet },
        el("summary", {}, "More options"),
        el(
          "div",
          { class: "fields" },
          roleFields,
          more.map(({ node }) => node),
        ),
      ),
      errors,
      submitButton("Train"),
    ),
    card("Columns", columns.node),
  );
}

/** It stays "auto" for a target of numbers, which may be labels or amounts. */
function likelyScenario({ config, target, types }, { columns }) {
  const kind = Object.hasOwn(types, target)
    ? types[target]
    : columns.find(({ name }) => name === target)?.kind;
  return config.scenario === "auto" && ["category", "boolean"].includes(kind)
    ? "classification"
    : config.scenario;
}
