// What the console calls data sets, jobs and models.

import { SCENARIO_NAMES } from "../report/format.js";
import { get, route } from "./api.js";
import { link } from "./navigation.js";

/** Ids of one kind begin alike, so their ends tell them apart. */
function shortId(id) {
  return id.replace(/_.*(.{6})$/, " $1").replace("dataset", "data set");
}

export function titleOf({ id, name, version }) {
  return name ? (version ? `${name}@${version}` : name) : shortId(id);
}

/** A link to what has this id. It takes that one's name when the service has given it. */
export function linkTo(id) {
  const section = `${id.split("_")[0]}s`;
  const node = link(shortId(id), section, id);
  get(route`/${section}/${id}`, { mayAskForKey: false }).then(
    (item) =>
      (node.textContent = section === "jobs" && item.name ? `the job for ${item.name}` : titleOf(item)),
    (error) => error.status === 404 && node.removeAttribute("href"),
  );
  return node;
}

/** What a model, or the job for one, predicts. */
export function purposeOf({ scenario, target }) {
  return `${SCENARIO_NAMES[scenario] ?? "A model"}${target == null ? "" : ` of “${target}”`}`;
}

/** The file's name without its endings, such as .csv.gz. */
export function stemOf(fileName) {
  return fileName.replace(/(\.[a-z][a-z0-9]{0,7}){1,2}$/i, "");
}
