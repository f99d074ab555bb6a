// The API key. It is kept until the tab closes, and only ever travels in a header.

import { el } from "../report/dom.js";
import { ask, errorNote, field } from "./widgets.js";

const ITEM = "cellsvm-key";
const forget = document.getElementById("key");
let asking = null;

forget.hidden = !currentKey();
forget.addEventListener("click", () => {
  sessionStorage.removeItem(ITEM);
  location.reload();
});

export function currentKey() {
  return sessionStorage.getItem(ITEM);
}

/** Whether a key was entered. Requests that are refused together share one dialog. */
export function askForKey(refusal, signal) {
  if (!asking || asking.signal?.aborted) {
    const own = {
      signal,
      answer: keyDialog(refusal, signal).finally(() => asking === own && (asking = null)),
    };
    asking = own;
  }
  return asking.answer;
}

async function keyDialog(refusal, signal) {
  const input = el("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
  const content = [
    refusal && errorNote(refusal),
    field("API key", input, "The service's CELLSVM_API_KEY. It is kept until you close this tab."),
  ];
  if (!(await ask({ title: "This service needs a key", confirmation: "Continue", content, signal })))
    return false;
  sessionStorage.setItem(ITEM, input.value.trim());
  forget.hidden = false;
  return true;
}
