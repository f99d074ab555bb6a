// Addresses. What a user chose on a screen is kept in its address, so Back and Reload bring it back.

import { el } from "../report/dom.js";

/** A last argument that is not a segment is the query, in any form that URLSearchParams takes. */
export function addressOf(...parts) {
  const query = typeof parts.at(-1) === "object" ? String(new URLSearchParams(parts.pop())) : "";
  return `#/${parts.map(encodeURIComponent).join("/")}${query && `?${query}`}`;
}

export function link(text, ...parts) {
  return el("a", { href: addressOf(...parts) }, text);
}

/** One stay on a screen. Once it is left, its signal is aborted, and it can no longer change the address. */
export class Visit {
  #controller = new AbortController();
  #path;
  #show;
  signal = this.#controller.signal;

  /** `show` draws the screen that the address names. */
  constructor(show) {
    const [, path, query] = /^([^?]*)(.*)$/s.exec(location.hash);
    [this.section = "", this.id, this.tab] = path.split("/").slice(1);
    this.query = new URLSearchParams(query);
    this.#path = path || "#/";
    this.#show = show;
  }

  leave() {
    this.#controller.abort();
  }

  /** Puts these keys' values in the address. A value may be a list, and undefined removes its key. */
  keep(choices) {
    if (this.signal.aborted) return;
    for (const [key, values] of Object.entries(choices)) {
      this.query.delete(key);
      for (const value of [values ?? []].flat()) this.query.append(key, value);
    }
    history.replaceState(null, "", this.#path + (this.query.size ? `?${this.query}` : ""));
  }

  /** Fills [key, control] pairs from the address. The function returned writes their changes back to it. */
  restore(controls) {
    const usual = controls.map(([, control]) => control.value);
    for (const [key, control] of controls) control.value = this.query.get(key) ?? control.value;
    const changed = ([key, { value }], at) => [key, value === usual[at] ? undefined : value];
    return () => this.keep(Object.fromEntries(controls.map(changed)));
  }

  go(...parts) {
    this.#move("pushState", addressOf(...parts));
  }

  /** Like `go`, but Back then passes over this screen. */
  giveWayTo(...parts) {
    this.#move("replaceState", addressOf(...parts));
  }

  refresh() {
    this.#move("replaceState", location.href);
  }

  // At once, where setting location.hash would leave this screen open to a second click.
  #move(method, address) {
    if (this.signal.aborted) return;
    history[method](null, "", address);
    this.#show();
  }
}
