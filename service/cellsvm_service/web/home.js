// The first screen: drop a table.

import { card, el } from "../report/dom.js";
import { get, route } from "./api.js";
import { modelTable } from "./lists.js";
import { link } from "./navigation.js";
import { tableUpload } from "./upload.js";
import { heading } from "./widgets.js";

export async function homeScreen(visit) {
  const { signal } = visit;
  const { items, next } = await get(route`/models`, { query: { limit: 5 }, signal });
  const onStored = ({ id }) => visit.go("datasets", id);
  return [
    heading(
      "Train a model",
      "Send a table as it is, with its text columns and gaps. Tuning and validation are included.",
    ),
    el(
      "section",
      { class: "card hero" },
      await tableUpload({ prompt: "Drop a table here, or choose a file", signal, onStored }),
    ),
    items.length > 0 &&
      card(
        "Newest models",
        await modelTable(items, signal),
        next && el("p", {}, link("All models", "models")),
      ),
  ];
}
