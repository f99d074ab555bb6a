// Refusals in the console's words: an id becomes a link, and an option becomes its field, which is marked.

import { el, fill } from "../report/dom.js";
import { linkTo } from "./titles.js";
import { errorNote } from "./widgets.js";

const QUOTED = String.raw`(?<!\w)(?:'.*?'|".*?"|“.*?”)(?!\w)`;
// Users' own text stands in quotes, so that is matched first, and passed over.
const MENTION = new RegExp(
  [
    QUOTED,
    String.raw`\btypes to \{(?<column>".*?"): "(?<type>\w+)"\}(?: or "(?<otherType>\w+)")?`,
    String.raw`(?<=^|\. )(?:config\.)?(?<subject>\w+): `,
    String.raw`(?<verb>\b(?:[Ss]et|[Ll]ower|[Rr]aise) )?\b(?!types to \{|[Ss]et )(?<option>[A-Za-z]\w*)(?:=(?<value>${QUOTED}|\w+(?:\.\d+)?))?`,
  ].join("|"),
  "g",
);
const ID = /\b((?:dataset|job|model)_[0-9a-f]{24})\b/;

// The API's words for what is no field here.
const PHRASES = new Map([
  ["name it in ignore", "clear its box under Use"],
  ["Move that column to ignore", "Clear that column's box under Use"],
  ["put them in ignore", "clear their boxes under Use"],
  ["keep it out of ignore", "tick its box under Use"],
  ["this column in ignore", "this column's box cleared under Use"],
  ["name it as group", "choose it as Group under More options"],
  ["validation_later", "the figure on later rows"],
  ["validation_unseen", "the figure on unseen rows"],
]);
const PHRASE = new RegExp([QUOTED, ...PHRASES.keys()].join("|"), "g");

export const TYPE_NAMES = {
  number: "number",
  category: "category",
  text: "text",
  date: "date",
  date_dmy: "date, day first",
  date_mdy: "date, month first",
};

function fieldsOf(screen) {
  const nodes = [...(screen?.querySelectorAll("[data-option]:not([hidden])") ?? [])];
  return new Map(nodes.map((node) => [node.dataset.option, node]));
}

function mark(node) {
  const control = node.matches("select") ? node : node.querySelector("select, input");
  control.ariaInvalid = "true";
  control.addEventListener("input", () => (control.ariaInvalid = null), { once: true });
  for (const details of node.closest("main").querySelectorAll("details"))
    details.open ||= details.contains(node);
}

export function inConsoleWords(message) {
  return message.replace(PHRASE, (found) => PHRASES.get(found) ?? found);
}

function inFormWords(message, fields) {
  const named = (option) => {
    mark(fields.get(option));
    return fields.get(option).querySelector("label").textContent;
  };
  const plain = inConsoleWords(message)
    .replace(/^config: /, "")
    .replaceAll(": Input should", ": It should");
  return plain.replace(MENTION, (found, ...rest) => {
    const [position, , { column, type, otherType, subject, verb = "", option, value }] = rest.slice(-3);
    if (column) {
      const node = fields.get(`types.${column.slice(1, -1)}`);
      if (node) mark(node);
      const types = [type, otherType].filter(Boolean).map((each) => `“${TYPE_NAMES[each]}”`);
      return `the type of “${column.slice(1, -1)}” to ${types.join(" or ")}`;
    }
    if (subject) return fields.has(subject) ? `${named(subject)}: ` : found;
    if (!fields.has(option) || !(verb || value || option.includes("_") || position === 0)) return found;
    if (!value) return `${verb}“${named(option)}”`;
    const given = value.replace(/^'(.*)'$/, "$1");
    const choices = [...fields.get(option).querySelectorAll("select option")];
    const words = choices.find((choice) => choice.value.toLowerCase() === given.toLowerCase())?.text ?? given;
    return `${verb}“${named(option)}” ${verb ? "to" : "="} ${words}`;
  });
}

function withLinks(message) {
  return message.split(ID).map((piece, at) => (at % 2 ? linkTo(piece) : piece));
}

export function noteWithLinks(kind, message) {
  return el("p", { class: `note ${kind}` }, withLinks(message));
}

/** With `screen`, its fields that the message names are marked. */
export function failureNote({ message, needsKey }, screen) {
  if (needsKey) return errorNote("This service needs its API key.");
  return errorNote(withLinks(inFormWords(message, fieldsOf(screen))));
}

/** A listener that does `work` once at a time, and shows in `errors` why it failed. */
export function action(errors, work) {
  return async (event) => {
    event.preventDefault();
    const source = event.currentTarget;
    if (source.ariaBusy || event.detail > 1) return; // a double click's second half, maybe on a new screen
    const screen = source.closest("main");
    source.ariaBusy = "true";
    fill(errors);
    for (const control of screen.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
    try {
      await work();
    } catch (error) {
      if (error.name === "AbortError") return;
      fill(errors, failureNote(error, source.isConnected ? screen : null)).scrollIntoView({
        block: "nearest",
      });
    } finally {
      source.ariaBusy = null;
    }
  };
}
