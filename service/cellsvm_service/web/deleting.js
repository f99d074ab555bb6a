// Deleting a data set, a job or a model, after asking.

import { el } from "../report/dom.js";
import { call, route } from "./api.js";
import { action } from "./messages.js";
import { titleOf } from "./titles.js";
import { ask, button } from "./widgets.js";

const NOUNS = { datasets: "the data set", jobs: "the job for", models: "the model" };

/** For the item whose screen this is. `consequence` says what is lost. */
export function deleteButton(item, consequence, visit, errors) {
  const { section, signal } = visit;
  const title = `Delete ${item.name ? `${NOUNS[section]} ` : ""}${titleOf(item)}?`;
  const remove = async () => {
    const content = el("p", {}, consequence);
    if (!(await ask({ title, confirmation: "Delete", content, signal, isRisky: true }))) return;
    await call("DELETE", route`/${section}/${item.id}`, { signal });
    visit.giveWayTo(section);
  };
  return button("Delete", action(errors, remove), "danger");
}
