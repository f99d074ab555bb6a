// A name's aliases: where each points, how it got there, and moving it by hand or back.

import { card, el, hint } from "../report/dom.js";
import { call, get, route } from "./api.js";
import { differenceWords } from "./comparing.js";
import { action } from "./messages.js";
import { link } from "./navigation.js";
import { ask, button, field, menu, recordTable, submitButton, suggestions, when } from "./widgets.js";

const MOVE_NAMES = { set: "Set by hand", promote: "Promoted", rollback: "Rolled back", delete: "Deleted" };

async function aliasCard({ name, alias, version, model }, visit) {
  const { signal } = visit;
  const path = route`/models/${name}/aliases/${alias}`;
  const { items: moves } = await get(`${path}/history`, { signal });
  const errors = el("div");
  const change = (confirmation, consequence, method, to) => {
    const work = async () => {
      const [title, content] = [`${confirmation} ${name}@${alias}?`, el("p", {}, consequence)];
      if (!(await ask({ title, confirmation, content, signal, isRisky: true }))) return;
      await call(method, to, { signal });
      visit.refresh();
    };
    return action(errors, work);
  };
  const undoing = `It will go from version ${version} back to the one that it meant before, and so will its callers.`;
  const columns = [
    ["Move", (move) => MOVE_NAMES[move.action]],
    ["To", (move) => move.model && link(`version ${move.version}`, "models", move.model)],
    ["When", ({ moved }) => moved && when(moved)],
    ["Why", ({ comparison }) => comparison && differenceWords(comparison), "prose"],
  ];
  return card(
    `${name}@${alias}`,
    el("p", {}, "Its callers get ", link(`version ${version}`, "models", model), "."),
    recordTable(`History of ${alias}`, columns, moves),
    errors,
    el(
      "div",
      { class: "actions" },
      moves.length > 1 && button("Roll back", change("Roll back", undoing, "POST", `${path}/rollback`)),
      button(
        "Delete the alias",
        change("Delete", "Calls to it will fail. Its version stays.", "DELETE", path),
        "danger",
      ),
    ),
  );
}

function settingCard({ name, versions, aliases }, visit) {
  const { signal } = visit;
  const alias = el("input", { required: true, autocomplete: "off", placeholder: "production" });
  const version = menu(versions.map((each) => [each.version, each.version]));
  const errors = el("div");
  const set = async () => {
    const given = alias.value.trim();
    const path = route`/models/${name}/aliases/${given}`;
    const held = (await get(route`/models/${name}/aliases`, { signal })).items.find(
      (each) => each.alias === given,
    );
    const content = el(
      "p",
      {},
      `Its callers get version ${held?.version} now, and will get version ${version.value}, with no comparison.`,
    );
    const question = {
      title: `Move ${name}@${given}?`,
      confirmation: "Move",
      content,
      signal,
      isRisky: true,
    };
    if (held && !(await ask(question))) return;
    await call("PUT", path, { json: { version: Number(version.value) }, signal });
    visit.refresh();
  };
  const fields = [field("Alias", alias, null, "alias"), field("Version", version, null, "version")];
  return card(
    "Set an alias",
    hint(`Callers of an alias, such as ${name}@production, keep their version until you move it.`),
    el(
      "form",
      { class: "stack", onsubmit: action(errors, set) },
      el(
        "div",
        { class: "fields" },
        fields,
        suggestions(
          alias,
          aliases.map((each) => each.alias),
        ),
      ),
      errors,
      submitButton("Set the alias"),
    ),
  );
}

export async function aliasesView(family, visit) {
  return [
    await Promise.all(family.aliases.map((alias) => aliasCard(alias, visit))),
    settingCard(family, visit),
  ];
}
