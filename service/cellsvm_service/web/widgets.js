// The controls that screens share.

import { el, fill, hint } from "../report/dom.js";

let ids = 0;

export function newId() {
  return `control-${ids++}`;
}

export function addressOf(...segments) {
  return `#/${segments.map(encodeURIComponent).join("/")}`;
}

export function link(text, ...segments) {
  return el("a", { href: addressOf(...segments) }, text);
}

export function go(...segments) {
  location.hash = addressOf(...segments);
}

export function heading(title, subtitle, ...actions) {
  const words = el("div", {}, el("h1", {}, title), subtitle && el("p", { class: "subtitle" }, subtitle));
  return el("div", { class: "heading" }, words, el("div", { class: "actions" }, actions));
}

export function errorNote(message) {
  return el("p", { class: "note bad", role: "alert" }, message);
}

export function field(label, control, help) {
  control.id = newId();
  const note = help && hint(help);
  if (note) control.setAttribute("aria-describedby", (note.id = newId()));
  return el("div", { class: "field" }, el("label", { for: control.id }, label), control, note);
}

/** From [value, text] pairs. */
export function menu(choices, attributes = {}) {
  return el(
    "select",
    attributes,
    choices.map(([value, text]) => el("option", { value }, text)),
  );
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

/** A listener that does `work` once at a time, and shows in `errors` why it failed. */
export function action(errors, work) {
  return async (event) => {
    event.preventDefault();
    const source = event.currentTarget;
    if (source.ariaBusy) return;
    source.ariaBusy = "true";
    fill(errors);
    try {
      await work();
    } catch (error) {
      if (error.name !== "AbortError")
        fill(errors, errorNote(error.message)).scrollIntoView({ block: "nearest" });
    } finally {
      source.ariaBusy = null;
    }
  };
}

export function button(text, onclick, kind) {
  return el("button", { type: "button", class: kind, onclick }, text);
}

export function submitButton(text) {
  return el("div", { class: "actions" }, el("button", { class: "primary" }, text));
}

/** A modal question. Resolves to whether it was confirmed. */
export function ask(title, confirmation, content) {
  const dialog = el("dialog", { "aria-label": title });
  const buttons = [
    el("button", { class: "primary", value: "yes" }, confirmation),
    button("Cancel", () => dialog.close()),
  ];
  const parts = [el("h2", {}, title), content, el("div", { class: "actions" }, buttons)];
  document.body.append(fill(dialog, el("form", { method: "dialog", class: "stack" }, parts)));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

export function when(timestamp) {
  const text = new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return el("time", { datetime: timestamp }, text);
}

/** Ids of one kind begin alike, so their ends tell them apart. */
export function shortId(id) {
  return id.replace(/_.*(.{6})$/, " $1");
}

export function modelName({ id, name, version }) {
  return name ? `${name}@${version}` : shortId(id);
}
