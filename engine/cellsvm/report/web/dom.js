// Elements are built only here, and a string always becomes a text node.

const LONG_TABLE = 50;
const ROWS_AT_ONCE = 300; // the rest are added as they are scrolled to

/** `on...` attributes are listeners. Attributes and children that are null or false are left out. */
export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export function card(title, ...children) {
  return el("section", { class: "card" }, el("h2", {}, title), children);
}

export function hint(...children) {
  return el("p", { class: "hint" }, children);
}

export function badge(text, kind = "") {
  return el("span", { class: `badge ${kind}` }, text);
}

export function warningNote(...children) {
  return el("p", { class: "note warning" }, children);
}

/** From [name, value] pairs. Those with no value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== false && value !== "");
  const items = known.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value)));
  return el("dl", { class: "facts" }, items);
}

/** `columns` are [heading, item => cell, class]. */
export function dataTable(label, columns, items) {
  const heads = columns.map(([heading, , kind]) => el("th", { scope: "col", class: kind }, heading));
  const rowOf = (item) =>
    el(
      "tr",
      {},
      columns.map(([heading, cell, kind]) => el("td", { class: kind, "data-label": heading }, cell(item))),
    );
  const body = el("tbody");
  const addRows = () =>
    body.append(...items.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE).map(rowOf));
  const onscroll = ({ target }) =>
    target.scrollTop + 2 * target.clientHeight > target.scrollHeight && addRows();
  addRows();
  const table = el("table", {}, el("thead", {}, el("tr", {}, heads)), body);
  const kind = items.length > LONG_TABLE ? "scroll long" : "scroll";
  return el("div", { class: kind, tabindex: 0, role: "region", "aria-label": label, onscroll }, table);
}
