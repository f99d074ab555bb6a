// A data set's columns, each with a box to leave it out and a menu for its type.

import { dataTable, el, fill, hint } from "../report/dom.js";
import { counted, grouped, percent, shortened } from "../report/format.js";
import { TYPE_NAMES } from "./messages.js";
import { button, menu } from "./widgets.js";

const TYPE_KEY = "types.";

/** The address's keys and values for these choices. */
export function columnQuery(ignore, types) {
  return [
    ...ignore.map((name) => ["ignore", name]),
    ...Object.entries(types).map(([name, type]) => [TYPE_KEY + name, type]),
  ];
}

/**
 * {node, features(), ignore(), types(), setRoles(roles)}. `roles` maps a column to the role that takes it.
 * The choices are read from the address, since a wide table's rows are only made when they are scrolled to.
 */
export function columnChoices({ columns, rows: count }, firstRows, visit) {
  const names = columns.map(({ name }) => name);
  const [boxes, tally] = [new Map(), hint()];
  const cleared = new Set(visit.query.getAll("ignore"));
  let roles = new Map();
  const free = (isCleared) => names.filter((name) => !roles.has(name) && cleared.has(name) === isCleared);

  const showBox = (box, name) => {
    [box.checked, box.disabled] = [roles.has(name) || !cleared.has(name), roles.has(name)];
    box.title = roles.has(name) ? `It is the ${roles.get(name)} column.` : "";
    return box;
  };
  const show = () => {
    boxes.forEach(showBox);
    fill(
      tally,
      `Learning from ${grouped(free(false).length)} of ${counted(names.length - roles.size, "column")}.`,
    );
  };
  const use = (some, isUsed) => {
    for (const name of some) cleared[isUsed ? "delete" : "add"](name);
    visit.keep({ ignore: [...cleared] });
    show();
  };
  const boxFor = ({ name }) => {
    const onchange = ({ target }) => use([name], target.checked);
    boxes.set(name, el("input", { type: "checkbox", "aria-label": `Use ${name}`, onchange }));
    return showBox(boxes.get(name), name);
  };
  const typeMenu = ({ name, kind }) => {
    if (kind === "sparse") return kind;
    const key = TYPE_KEY + name;
    const onchange = ({ target }) => visit.keep({ [key]: target.value || undefined });
    const choices = [["", `${kind} (as found)`], ...Object.entries(TYPE_NAMES)];
    const control = menu(choices, { "aria-label": `Type of ${name}`, "data-option": key, onchange });
    control.value = visit.query.get(key) ?? "";
    return control;
  };
  const firstValues = ({ at }) =>
    firstRows.filter((row) => row[at] !== null).map((row) => el("code", {}, shortened(row[at] || "–", 28)));
  const parts = [
    ["Use", boxFor, "narrow"],
    ["Column", ({ name }) => name, "name"],
    ["Type", typeMenu],
    [
      "Missing",
      ({ missing }) => (missing ? `${grouped(missing)} (${percent(missing / count)})` : "0"),
      "number",
    ],
    ["First rows", firstValues, "values"],
  ];
  const buttons = [
    button("Use all", () => use(names, true)),
    button("Use none", () => use(free(false), false)),
  ];
  return {
    node: [
      el("div", { class: "actions" }, buttons, tally),
      dataTable(
        "Columns",
        parts,
        columns.map((column, at) => ({ ...column, at })),
      ),
    ],
    features: () => free(false),
    ignore: () => free(true),
    types: () => {
      const given = new Map(visit.query);
      return Object.fromEntries(
        names.map((name) => [name, given.get(TYPE_KEY + name)]).filter(([, type]) => type),
      );
    },
    setRoles: (taken) => {
      roles = taken;
      show();
    },
  };
}
