// The page's client for the HTTP API. Every request goes through here, and every error is reworded here.
// The API key travels in a header, and is kept only until the tab closes.

import { spaced } from "./format.js";
import { parseName } from "./forms.js";

const KEY_ITEM = "subskill.key";
const SIGN_OUT_REASON_ITEM = "subskill.signed-out";
const PAGE_SIZE = 1000;
const UNAUTHENTICATED = 401;

const storedKey = () => sessionStorage.getItem(KEY_ITEM);

export const hasKey = () => storedKey() !== null;

/** Returns why the server stopped accepting the last key, or null. */
export const signOutReason = () => sessionStorage.getItem(SIGN_OUT_REASON_ITEM);

export function storeKey(key) {
  sessionStorage.setItem(KEY_ITEM, key);
  sessionStorage.removeItem(SIGN_OUT_REASON_ITEM);
}

export function signOut(reason) {
  sessionStorage.removeItem(KEY_ITEM);
  if (reason) sessionStorage.setItem(SIGN_OUT_REASON_ITEM, reason);
  location.reload();
}

/**
 * Sends a request to `path`, a list of segments under /v1. A `body` is sent as JSON unless it is a file or a
 * form. A refusal is thrown as an Error that also has the fields of the API's problem document.
 */
async function send(method, path, { query = {}, body, key = storedKey() } = {}) {
  const response = await fetch(urlOf(path, query), {
    method,
    headers: { Authorization: `Bearer ${key}` },
    body: body instanceof Blob || body instanceof FormData ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error("The server did not answer. Check the connection, and try again.");
  });
  if (response.ok) return response;
  const { status } = response;
  const isProblem = response.headers.get("Content-Type") === "application/problem+json";
  const problem = isProblem ? await response.json() : { status, detail: `The server answered ${status}.` };
  if (status === UNAUTHENTICATED && hasKey() && key === storedKey()) signOut(problem.detail);
  throw Object.assign(new Error(inPageTerms(problem.detail)), problem);
}

export async function request(method, path, options) {
  const response = await send(method, path, options);
  return response.status === 204 ? null : response.json();
}

export const get = (path, query) => request("GET", path, { query });

/** Returns the items of every page of a list. */
export async function getAll(path, query = {}) {
  const items = [];
  let cursor;
  do {
    const page = await get(path, { ...query, limit: PAGE_SIZE, cursor });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor);
  return items;
}

/** Saves a response as a file. A plain link cannot do this, because it would not send the key. */
export async function download(fileName, path, query) {
  const href = URL.createObjectURL(await (await send("GET", path, { query })).blob());
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const isUnfinished = (job) => job?.state === "queued" || job?.state === "running";

/** Turns an object into the NAME=VALUE strings that a repeated query parameter takes. */
export const namedValues = (values) => Object.entries(values).map((pair) => pair.join("="));

function urlOf(path, query) {
  // A slash or a dot would change which endpoint is called, so the server would never get to refuse it.
  for (const segment of path) parseName(String(segment));
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]),
  );
  return `v1/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(pairs)}`;
}

/** Names a request's field from its dotted path: ".segments.1.name" is "The name of segment 2". */
function describeField(path) {
  const numbered = path.replace(/s?\.(\d+)(?=\.|$)/g, (_, index) => ` ${Number(index) + 1}`);
  // The path may end in the name of a type that the value was tried as.
  const parts = numbered
    .replace(/\.(\[key\]|float|constrained-\w+)$/, "")
    .split(".")
    .filter(Boolean);
  return `The ${parts.toReversed().map(spaced).join(" of ") || "entry"}`;
}

// The API words its errors for programmers. Each pair is one such wording and what a coach reads instead.
const REWORDINGS = [
  [/should match pattern '.*?'(?=; |\.$)/g, "has a character that is not allowed"],
  [
    /(^|\.?; )(?:body|query|path)((?:\.[^\s:.]+)+|(?=:))/g,
    (_, gap, path) => (gap && ". ") + describeField(path),
  ],
  [/: (?:String|Input|List|Value|Dictionary) (should|has)/g, " $1"],
  [/ after validation/g, ""],
  [/add any_vehicle=true/, "tick the box"],
  [/: GET .* lists .*$/, ": reload the page to see what there is now."],
  [/give the lesson's `items`/, "write what you said"],
  [/PUT another at models\/current/, "switch to another"],
  [/ with `subskill train` or POST models/, ""],
  [/with `?rate=\w*`?/g, "under “Columns and units”"],
  [/`?\brate=\w*`?/g, "the sample rate under “Columns and units”"],
  [/(use) against=best/i, "$1 their own best"],
  [/give a later `until`/, "choose a later outing"],
  [/POST the new settings to \S+reset/, "save the new settings"],
];

/** Rewords a message from the API so that it names the page's fields, and no endpoint or parameter. */
export const inPageTerms = (message) =>
  REWORDINGS.reduce((text, [pattern, replacement]) => text.replace(pattern, replacement), message);
