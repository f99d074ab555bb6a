// Choosing a model's name. Whoever calls a name gets its newest version, so the field says what that is now.

import { el, fill } from "../report/dom.js";
import { SCENARIO_NAMES, listed } from "../report/format.js";
import { find, route } from "./api.js";
import { link } from "./navigation.js";
import { purposeOf, stemOf, titleOf } from "./titles.js";
import { ask, field } from "./widgets.js";

const NAME = /^(?!\d+$)[\w-]{1,64}$/;
const AUTOMATIC = ["classification", "regression"];
// The Latin letters that Unicode does not split into a plain letter and an accent.
const PLAIN_LETTERS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", đ: "d", ð: "d", þ: "th", ł: "l", ı: "i" };

export function nameFrom(fileName) {
  const name = stemOf(fileName)
    .replace(/@\d+.*$/, "") // the version, in a model file that the console saved
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/[^\w-]/gu, (letter) => PLAIN_LETTERS[letter.toLowerCase()] ?? " ")
    .trim()
    .replace(/[ -]* [ -]*/g, "-")
    .slice(0, 64);
  return /[A-Za-z]/.test(name) ? name : "";
}

function servedAs(name, signal) {
  return NAME.test(name) ? find(route`/models/${name}`, { signal }) : Promise.resolve(null);
}

/** {node, control, describe()}. Call `describe` once the control has its first value. */
export function nameField(value, signal) {
  const control = el("input", { value, autocomplete: "off" });
  const node = field("Model name", control, "Optional.", "name");
  const describe = async () => {
    const name = control.value.trim();
    const served = await servedAs(name, signal).catch(() => undefined);
    if (name !== control.value.trim()) return;
    const words = served
      ? [
          `Callers of “${name}” now get `,
          link(titleOf(served), "names", name),
          `: ${purposeOf(served)}. They will get this model instead.`,
        ]
      : name && served === null
        ? "No model has this name yet."
        : "Optional. Callers of a name get its newest version.";
    fill(node.querySelector(".hint"), words);
  };
  control.addEventListener("input", describe);
  return { node, control, describe };
}

/** How callers would be surprised if this model took the place of the one that is served. */
function breaches(served, { scenario, target, levels, features }) {
  const isLike = scenario === "auto" ? AUTOMATIC.includes(served.scenario) : scenario === served.scenario;
  const known = new Set(served.inputs.map(({ name }) => name));
  const added = features.filter((name) => !known.has(name));
  return [
    !isLike && `Its scenario is ${SCENARIO_NAMES[scenario] ?? "Classification or Regression"}.`,
    (target ?? null) !== served.target && (target ? `Its target is “${target}”.` : "It has no target."),
    isLike &&
      served.levels &&
      String(levels) !== String(served.levels) &&
      `Its levels are ${levels.join(", ")}.`,
    added.length > 0 && `It learns from ${listed(added)}, which callers need not send now.`,
  ].filter(Boolean);
}

/** Whether to go on. It asks only if `plan`, which is {scenario, target, levels, features}, may break callers. */
export async function mayServe(name, plan, signal) {
  const served = await servedAs(name, signal);
  const found = served ? breaches(served, plan) : [];
  if (!found.length) return true;
  const content = [
    el("p", {}, `They now get ${titleOf(served)}: ${purposeOf(served)}. The new model differs.`),
    el(
      "ul",
      {},
      found.map((words) => el("li", {}, words)),
    ),
    el(
      "p",
      {},
      "Their calls may fail, or mean something else. To keep both, cancel and choose another name.",
    ),
  ];
  const title = `Change what callers of “${name}” get?`;
  return ask({ title, confirmation: "Train and replace", content, signal, isRisky: true });
}
