// Numbers and names as people read them.

export const SCENARIO_NAMES = {
  classification: "Classification",
  regression: "Regression",
  quantile: "Quantiles",
  expectile: "Expectiles",
  neyman_pearson: "Neyman-Pearson",
  roc: "ROC",
  one_class: "One-class",
  clustering: "Clustering",
  feature_line: "Feature lines",
};

const SHARE_METRICS = /error$|_rate$|^accuracy$|coverage$/;
const METRIC_NAMES = {
  auc: "AUC",
  mae: "MAE",
  mse: "MSE",
  r2: "R²",
  rmse: "RMSE",
  pinball: "Pinball loss",
  expectile: "Expectile loss",
  false_alarm_rate: "False-alarm rate",
};

export function grouped(value) {
  return value.toLocaleString("en");
}

export function counted(value, noun, plural = `${noun}s`) {
  return `${grouped(value)} ${value === 1 ? noun : plural}`;
}

export function rounded(value, digits = 3) {
  if (value == null) return null;
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(digits - 1);
  const precision =
    size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return value.toLocaleString("en", precision);
}

export function percent(share) {
  return share == null ? null : `${(100 * share).toFixed(share && Math.abs(share) < 0.01 ? 2 : 1)}%`;
}

export function levelName(level) {
  return `${rounded(100 * level, 6)}%`;
}

export function metricName(metric) {
  return METRIC_NAMES[metric] ?? metric[0].toUpperCase() + metric.slice(1).replaceAll("_", " ");
}

export function inMetric(metric, value) {
  return SHARE_METRICS.test(metric) ? percent(value) : rounded(value);
}

export function shortened(value, longest) {
  const letters = [...String(value)];
  return letters.length > longest ? `${letters.slice(0, longest - 1).join("")}…` : String(value);
}

/** Shortened to about `longest` letters. Where two would then look alike, each shows where it differs too. */
export function toldApart(values, longest) {
  const names = values.map(String);
  const cut = names.map((name) => shortened(name, longest));
  if (new Set(cut).size === new Set(names).size) return cut;
  const half = Math.max(Math.ceil(longest / 2), 6);
  const told = new Map();
  for (const [head, alike] of Map.groupBy(new Set(names), (name) => shortened(name, half))) {
    const letters = alike.map((name) => [...name]);
    let same = 0;
    while (alike.length > 1 && letters.every((each) => each[same] === letters[0][same])) same++;
    const word = letters[0].slice(0, same).findLastIndex((letter) => /[^\p{L}\p{N}]/u.test(letter)) + 1;
    const from = same - word < half / 2 ? word : same;
    const ends =
      alike.length > 1
        ? toldApart(
            letters.map((each) => each.slice(from).join("")),
            half + 4,
          )
        : [""];
    alike.forEach((name, at) =>
      told.set(name, [...name].length > half && alike.length > 1 ? head + ends[at] : head),
    );
  }
  return names.map((name) => told.get(name));
}

export function listed(names, most = 5) {
  const rest = names.length > most ? [`${grouped(names.length - most)} more`] : [];
  return new Intl.ListFormat("en-GB").format([...names.slice(0, most).map((name) => `“${name}”`), ...rest]);
}

export function dated(timestamp) {
  return new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** JSON, with an integer left as text if JavaScript's numbers would round it. It may be a label. */
export function parsed(json) {
  return JSON.parse(json, (_, value, context) => {
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return isRounded && /^-?\d+$/.test(context?.source) ? context.source : value;
  });
}
