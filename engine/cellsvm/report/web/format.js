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

export const METRIC_NAMES = {
  error: "Error",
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

export function inMetric(metric, value) {
  return metric === "error" || metric === "false_alarm_rate" ? percent(value) : rounded(value);
}

export function shortened(value, longest) {
  const letters = [...String(value)];
  return letters.length > longest ? `${letters.slice(0, longest - 1).join("")}…` : String(value);
}

/** JSON, with an integer left as text if JavaScript's numbers would round it. It may be a label. */
export function parsed(json) {
  return JSON.parse(json, (_, value, context) => {
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return isRounded && /^-?\d+$/.test(context?.source) ? context.source : value;
  });
}
