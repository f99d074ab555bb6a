// Deleting a data set, a job or a model, after asking.

import { el } from "../report/dom.js";
import { call, route } from "./api.js";
import { action, ask, button, go } from "./widgets.js";

const QUESTIONS = {
  datasets: ["Delete this data set?", "Its models stay."],
  jobs: ["Delete this job?", "Its model and its data set stay. Its predictions are deleted."],
  models: ["Delete this model?", "It will no longer answer, and it cannot be brought back."],
};

export function deleteButton(section, id, errors) {
  const [question, consequence] = QUESTIONS[section];
  const remove = async () => {
    if (!(await ask(question, "Delete", el("p", {}, consequence)))) return;
    await call("DELETE", route`/${section}/${id}`);
    go(section);
  };
  return button("Delete", action(errors, remove), "danger");
}
