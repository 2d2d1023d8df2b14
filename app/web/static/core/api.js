// The HTTP API. The key travels in a header, and is kept only until the tab closes.

import { checkName } from "./typed.js";

const KEY = "subskill.key";
const REASON = "subskill.signed-out";
const PAGE = 1000;
const UNAUTHENTICATED = 401;

const keptKey = () => sessionStorage.getItem(KEY);

export const hasKey = () => keptKey() !== null;

/** Why the server stopped taking the last key, if it did. */
export const signOutReason = () => sessionStorage.getItem(REASON);

export function keepKey(key) {
  sessionStorage.setItem(KEY, key);
  sessionStorage.removeItem(REASON);
}

export function signOut(reason) {
  sessionStorage.removeItem(KEY);
  if (reason) sessionStorage.setItem(REASON, reason);
  location.reload();
}

/** `path` is a list of segments under /v1. A `body` is a file or a form, or else is sent as JSON. */
async function send(method, path, { query = {}, body, key = keptKey() } = {}) {
  const response = await fetch(address(path, query), {
    method,
    headers: { Authorization: `Bearer ${key}` },
    body: body instanceof Blob || body instanceof FormData ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error("The server did not answer. Check the connection, and try again.");
  });
  if (response.ok) return response;
  const { status } = response;
  const isProblem = response.headers.get("Content-Type") === "application/problem+json";
  const detail = isProblem ? (await response.json()).detail : `The server answered ${status}.`;
  if (status === UNAUTHENTICATED && hasKey() && key === keptKey()) signOut(detail);
  throw Object.assign(new Error(detail), { status });
}

export async function request(method, path, options) {
  const response = await send(method, path, options);
  return response.status === 204 ? null : response.json();
}

/** Saves an answer as a file. A link could not, since it would not carry the key. */
export async function download(name, path, query) {
  const href = URL.createObjectURL(await (await send("GET", path, { query })).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const get = (path, query) => request("GET", path, { query });

/** Every item of a list. */
export async function all(path, query = {}) {
  const items = [];
  let cursor;
  do {
    const page = await get(path, { ...query, limit: PAGE, cursor });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor);
  return items;
}

export const isUnderWay = (job) => job?.state === "queued" || job?.state === "running";

function address(path, query) {
  // A slash or a dot would change which endpoint is called, so the server would never get to refuse it.
  for (const segment of path) checkName(String(segment));
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]),
  );
  return `v1/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(pairs)}`;
}
