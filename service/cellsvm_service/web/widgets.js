// The controls that screens share.

import { dataTable, el, fill, hint } from "../report/dom.js";
import { dated } from "../report/format.js";
import { addressOf } from "./navigation.js";

let ids = 0;

function newId() {
  return `control-${ids++}`;
}

export function heading(title, subtitle, ...actions) {
  const words = el("div", {}, el("h1", {}, title), subtitle && el("p", { class: "subtitle" }, subtitle));
  return el("div", { class: "heading" }, words, el("div", { class: "actions" }, actions));
}

/** `tabs` maps a key to [title, view]. Gives the links, and the view of the tab that the address names. */
export async function tabbed(tabs, visit, ...subjects) {
  const shown = tabs.has(visit.tab) ? visit.tab : [...tabs.keys()][0];
  const links = [...tabs].map(([key, [title]]) =>
    el(
      "a",
      { href: addressOf(visit.section, visit.id, key), "aria-current": key === shown && "page" },
      title,
    ),
  );
  return [
    el("nav", { class: "tabs", "aria-label": "Tabs" }, links),
    await tabs.get(shown)[1](...subjects, visit),
  ];
}

/** A table of things with many facts, which a phone shows as a block for each. */
export function recordTable(label, columns, items) {
  return el("div", { class: "records" }, dataTable(label, columns, items));
}

export function errorNote(...words) {
  return el("p", { class: "note bad", role: "alert" }, words);
}

/** Tells, above any screen, what became of something that was begun on a screen since left. */
export function announce(...words) {
  const note = el("p", { class: "note busy" }, el("span", {}, words));
  note.append(button("Dismiss", () => note.remove()));
  note.addEventListener("click", ({ target }) => target.href && note.remove());
  document.getElementById("notices").append(note);
}

/** `option` is the service's name for it, by which a refusal finds the field. */
export function field(label, control, help, option) {
  const labelled = control.querySelector("select") ?? control;
  labelled.id = newId();
  const note = help && hint(help);
  if (note) labelled.setAttribute("aria-describedby", (note.id = newId()));
  const attributes = { class: "field", "data-option": option };
  return el("div", attributes, el("label", { for: labelled.id }, label), control, note);
}

/** From [value, text] pairs. */
export function menu(choices, attributes = {}) {
  return el(
    "select",
    attributes,
    choices.map(([value, text]) => el("option", { value }, text)),
  );
}

/** A menu whose last entry lets any value be typed. It has a `value`, and `offer(choices)` fills it anew. */
export function openMenu(label, choices) {
  const [select, other] = [menu([]), el("option", {}, "Another value…")];
  const input = el("input", { "aria-label": `Another value of ${label}`, autocomplete: "off" });
  const node = el("div", { class: "field" }, select, input);
  const reveal = () => (input.hidden = !other.selected);
  select.addEventListener("change", () => reveal() || input.focus());
  node.offer = (offered) => {
    fill(select, [...menu(offered).options], other).selectedIndex = 0;
    reveal();
  };
  node.offer(choices);
  return Object.defineProperty(node, "value", {
    get: () => (other.selected ? input : select).value,
    set: (value) => {
      select.value = value;
      if (select.selectedIndex < 0) [other.selected, input.value] = [true, value];
      reveal();
    },
  });
}

/** Gives a text input a list of suggestions, and returns the list, which must be put in the page. */
export function suggestions(input, values) {
  const list = el(
    "datalist",
    { id: newId() },
    values.map((value) => el("option", { value })),
  );
  input.setAttribute("list", list.id);
  return list;
}

export function button(text, onclick, kind) {
  return el("button", { type: "button", class: kind, onclick }, text);
}

export function submitButton(text) {
  return el("div", { class: "actions" }, el("button", { class: "primary" }, text));
}

/**
 * A modal question, which resolves to whether it was confirmed. It closes when `signal` is aborted.
 * Where the answer does harm, `isRisky` gives the focus to Cancel.
 */
export function ask({ title, confirmation, content, signal, isRisky = false }) {
  if (signal?.aborted) return Promise.resolve(false);
  const dialog = el("dialog", { "aria-label": title });
  const cancel = () => dialog.close();
  const buttons = [
    el("button", { class: isRisky ? "danger" : "primary", value: "yes" }, confirmation),
    el("button", { type: "button", autofocus: isRisky, onclick: cancel }, "Cancel"),
  ];
  const parts = [el("h2", {}, title), content, el("div", { class: "actions" }, buttons)];
  const onclick = (event) => isRisky && event.detail > 1 && event.preventDefault(); // it opened under a double click
  document.body.append(fill(dialog, el("form", { method: "dialog", class: "stack", onclick }, parts)));
  dialog.showModal();
  signal?.addEventListener("abort", cancel);
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

export function when(timestamp) {
  return el("time", { datetime: timestamp }, dated(timestamp));
}
