// Two versions of a name on the same labelled rows, and promoting the better one.

import { card, dataTable, el, fill, hint } from "../report/dom.js";
import { counted, inMetric, metricName } from "../report/format.js";
import { route } from "./api.js";
import { action, noteWithLinks } from "./messages.js";
import { optionSchemas } from "./option_fields.js";
import { readOptions } from "./read_options.js";
import { fileForm } from "./upload.js";
import { ask, button, field, menu } from "./widgets.js";

const VERDICTS = {
  better: ["good", "is better than"],
  worse: ["bad", "is worse than"],
  unclear: ["warning", "cannot be told apart from"],
};

export function differenceWords({ metric, rows, difference: { estimate, low, high } }) {
  const signed = (value) => (value > 0 ? "+" : "") + inMetric(metric, value);
  const words = `${signed(estimate)} (95% interval: ${signed(low)} to ${signed(high)})`;
  return `${metricName(metric)} differs by ${words}, on ${counted(rows, "row")}.`;
}

function comparisonView(comparison, ours, theirs) {
  const { verdict, metrics, other_metrics: others, warnings } = comparison;
  const [kind, words] = VERDICTS[verdict];
  const value = (figures) => (metric) => inMetric(metric, figures[metric]);
  const brief = (ref) => ref.replace(/.*@/, "").replace(/^\d+$/, "version $&");
  const columns = [
    [
      "Metric",
      (metric) => (metric === comparison.metric ? el("strong", {}, metricName(metric)) : metricName(metric)),
    ],
    [brief(ours), value(metrics), "number"],
    [brief(theirs), value(others), "number"],
  ];
  return [
    warnings.map((warning) => noteWithLinks("warning", warning)),
    el(
      "p",
      { class: `note ${kind}`, role: "status" },
      el("strong", {}, `${ours} ${words} ${theirs}.`),
      "\n",
      differenceWords(comparison),
    ),
    dataTable(
      "Metrics",
      columns,
      Object.keys(metrics).filter((metric) => metrics[metric] !== null),
    ),
  ];
}

export async function comparingView({ name, versions, aliases }, visit) {
  const { signal } = visit;
  if (versions.length < 2) return card("Compare", hint("There is only one version. Retrain to get another."));
  const numbered = versions.map(({ version }) => [version, `version ${version}`]);
  const ours = menu(numbered);
  const theirs = menu([
    ...aliases.map(({ alias, version }) => [alias, `${alias} (version ${version})`]),
    ...numbered,
  ]);
  theirs.value = aliases.find(({ version }) => version !== versions[0].version)?.alias ?? versions[1].version;
  const metrics = (await optionSchemas()).compared_metrics.map((each) => [each, metricName(each)]);
  const metric = menu([["", "the one that suits the model"], ...metrics]);
  const keep = visit.restore(Object.entries({ version: ours, with: theirs, metric }));
  const result = el("div");

  const onFile = async (file, send) => {
    fill(result);
    const [ref, other] = [ours, theirs].map(({ value }) => `${name}@${value}`);
    const [alias, query] = [
      aliases.find((each) => each.alias === theirs.value)?.alias,
      metric.value ? { metric: metric.value } : {},
    ];
    const comparison = await send(route`/models/${ref}/compare`, { with: other, ...query });
    const errors = el("div");
    const promote = async () => {
      const content = el("p", {}, `Callers of ${other} will get ${ref}. You can roll that back.`);
      if (!(await ask({ title: `Promote ${ref}?`, confirmation: "Promote", content, signal }))) return;
      const { promoted } = await send(
        route`/models/${ref}/promote`,
        { alias, ...query },
        { isBinding: true },
      );
      if (!promoted) throw new Error(`${other} has moved meanwhile, to a version that ${ref} does not beat.`);
      visit.go("names", name);
    };
    const offer =
      alias && comparison.verdict === "better"
        ? el("div", {}, button(`Promote to ${alias}`, action(errors, promote), "primary"))
        : hint("A version can be promoted when it is compared with an alias, and is better.");
    fill(
      result,
      card(`On ${file.name}`, comparisonView(comparison, ref, other), errors, offer),
    ).scrollIntoView({ block: "nearest" });
  };
  const onchange = () => {
    keep();
    form.requestSubmit();
  };
  const form = fileForm({
    prompt: "Drop labelled rows here, or choose a file",
    fields: el(
      "div",
      { class: "fields", onchange },
      field("Version", ours),
      field("Against", theirs),
      field("Judged by", metric, null, "metric"),
    ),
    options: await readOptions(versions[0].inputs),
    signal,
    onFile,
  });
  return [
    card(
      "Compare",
      hint("Use rows that neither version was trained on. They need the target column, and are not stored."),
      form,
    ),
    result,
  ];
}
