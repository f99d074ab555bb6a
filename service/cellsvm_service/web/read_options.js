// The options for a file that was refused as ambiguous, or read wrongly.

import { el } from "../report/dom.js";
import { MARK_NAMES } from "../report/reading.js";
import { TYPE_NAMES } from "./messages.js";
import { labelOf, optionField, optionSchemas, valuesOf } from "./option_fields.js";
import { field, menu, openMenu } from "./widgets.js";

const AUTOMATIC = "as found";
const DELIMITERS = [",", ";", "\t", "|", " "].map((mark) => [mark, MARK_NAMES[mark]]);
const OPEN_MENUS = { delimiter: DELIMITERS, sheet: [], member: [] };

/**
 * {node, query(), offer(choices), clear()}. `offer` takes a refusal's choices, such as a workbook's sheets.
 * For rows that a model is to read, `inputs` are its columns, whose dates may need their order told.
 */
export async function readOptions(inputs = []) {
  const schemas = Object.entries((await optionSchemas()).reading).filter(([name]) => name !== "types");
  const withAutomatic = (choices) => [["", AUTOMATIC], ...choices];
  const fields = schemas.map(([name, schema]) => {
    const control = OPEN_MENUS[name] && openMenu(labelOf(name), withAutomatic(OPEN_MENUS[name]));
    return optionField(name, schema, { unset: AUTOMATIC, control });
  });
  const orders = withAutomatic(["date_dmy", "date_mdy"].map((type) => [type, TYPE_NAMES[type]]));
  const dates = inputs
    .filter(({ kind, used }) => used && kind === "date")
    .map(({ name }) => [name, menu(orders)]);
  const dateFields = dates.map(([name, control]) => field(`Type of ${name}`, control, null, `types.${name}`));
  const query = () => {
    const types = dates.filter(([, { value }]) => value).map(([name, { value }]) => [name, value]);
    return { ...valuesOf(fields), ...(types.length && { types: JSON.stringify(Object.fromEntries(types)) }) };
  };
  const offer = (choices) => {
    for (const { name, control } of fields) {
      if (choices[name]) control.offer(withAutomatic(choices[name].map((choice) => [choice, choice])));
    }
  };
  const clear = () => {
    offer({ sheet: [], member: [] });
    for (const { control } of fields) control.value = "";
    for (const [, control] of dates) control.value = "";
  };
  const node = el(
    "div",
    { class: "fields" },
    fields.map((each) => each.node),
    dateFields,
  );
  return { node, query, offer, clear };
}
