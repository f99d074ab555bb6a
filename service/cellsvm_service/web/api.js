// Requests to the service. All use XMLHttpRequest, since fetch cannot report an upload's progress.

import { el } from "../report/dom.js";
import { parsed } from "../report/format.js";
import { askForKey, currentKey } from "./key.js";

const KEEP_DOWNLOAD_MS = 60_000;
const NO_ANSWER = "The service did not answer. Check that it is running.";

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. `choices` has the values to pick from, by option. */
  constructor({ status, detail, choices = {} }, needsKey = false) {
    super(detail);
    Object.assign(this, { status, choices, needsKey });
  }
}

/** A template tag for a route. Whatever is put in stays one segment. */
export function route(parts, ...segments) {
  return `api/v1${String.raw(parts, ...segments.map(encodeURIComponent))}`;
}

function send(method, url, key, { json, body, accept, type = "text", signal, onUpload, onText }) {
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    request.open(method, url);
    request.responseType = type;
    request.setRequestHeader("Accept", accept ?? "application/json");
    if (json || body)
      request.setRequestHeader("Content-Type", `application/${json ? "json" : "octet-stream"}`);
    if (key) request.setRequestHeader("Authorization", `Bearer ${key}`);
    if (onUpload) request.upload.onprogress = ({ loaded, total }) => onUpload(loaded / (total || 1));
    if (onText) request.onprogress = () => request.status === 200 && onText(request.responseText);
    request.onload = () => resolve(request);
    request.onerror = () => reject(new ApiError({ status: 0, detail: NO_ANSWER }));
    request.onabort = () => reject(signal.reason);
    request.onloadend = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    request.send(json ? JSON.stringify(json) : body);
  });
}

async function problemOf(request) {
  if (request.getResponseHeader("Content-Type") !== "application/problem+json") {
    return {
      status: request.status,
      detail: `The service answered ${request.status} ${request.statusText}.`,
    };
  }
  return JSON.parse(await new Response(request.response).text());
}

async function answerTo(method, path, { query = {}, mayAskForKey = true, ...options }) {
  const url = `${path}?${new URLSearchParams(query)}`;
  for (;;) {
    const key = currentKey();
    const request = await send(method, url, key, options);
    if (request.status < 400) return request.response;
    const problem = await problemOf(request);
    const needsKey = request.status === 401 || (request.status === 403 && Boolean(key));
    if (!needsKey || !mayAskForKey) throw new ApiError(problem, needsKey);
    if (key === currentKey() && !(await askForKey(key && problem.detail, options.signal))) {
      throw new ApiError(problem, needsKey);
    }
  }
}

export async function call(method, path, options = {}) {
  return parsed((await answerTo(method, path, options)) || "null");
}

export function get(path, options) {
  return call("GET", path, options);
}

/** Null where there is no such thing. */
export function find(path, options) {
  return get(path, options).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Calls `onEvent` with the newest server-sent event until the stream ends. EventSource cannot send a key. */
export async function listen(path, signal, onEvent) {
  const onText = (text) => {
    const end = text.lastIndexOf("\n\n");
    const start = text.lastIndexOf("\ndata: ", end) + 1;
    const event = /^data: ([^\n]*)\n/.exec(text.slice(start));
    if (event) onEvent(JSON.parse(event[1]));
  };
  onText(await answerTo("GET", path, { accept: "text/event-stream", signal, onText }));
}

/** A plain link cannot send a key either. */
export async function download(path, name, accept = "*/*") {
  const href = URL.createObjectURL(await answerTo("GET", path, { accept, type: "blob" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_DOWNLOAD_MS);
}
