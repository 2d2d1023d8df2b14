// Keys that show one person their own page and nobody else's.

import { all, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { day } from "../core/format.js";
import { action, card, field, muted, select, slot, table } from "../core/parts.js";

const DAY = 24 * 60 * 60 * 1000;
const SCOPES = { read: "Look", write: "Look, and add or delete their files" };
const LIFETIMES = [
  [30, "A month"],
  [365, "A year"],
  [0, "Until it is revoked"],
];

export function keysTab(domain, person) {
  const [list, secret] = [slot(), slot()];
  const [scope, lifetime] = [select(Object.entries(SCOPES), "read"), select(LIFETIMES, 365)];
  let newest;

  async function make() {
    const days = Number(lifetime.value);
    newest = await request("POST", ["keys"], {
      body: {
        name: person.id,
        scope: scope.value,
        domains: [domain.id],
        participants: [person.id],
        expires_at: days ? new Date(Date.now() + days * DAY).toISOString() : null,
      },
    });
    const input = h("input.secret", {
      readonly: true,
      value: newest.key,
      "aria-label": "The new key",
      onfocus: ({ target }) => target.select(),
    });
    await secret.load(() => [
      h(
        "p",
        `Give this to ${person.id}, to sign in at ${location.origin}${location.pathname}. It is shown only now.`,
      ),
      input,
    ]);
    input.focus();
    await list.load(keys);
  }

  async function revoke({ id }) {
    if (!confirm(`Revoke this key? ${person.id} will be signed out wherever they use it.`)) return;
    await request("DELETE", ["keys", id]);
    if (id === newest?.id) secret.load(() => null);
    await list.load(keys);
  }

  async function keys() {
    const isTheirs = (key) =>
      !key.revoked_at && key.domains?.includes(domain.id) && key.participants?.includes(person.id);
    const row = (key) => [
      day(key.created_at),
      SCOPES[key.scope],
      key.expires_at
        ? `${new Date(key.expires_at) < Date.now() ? "Expired" : "Expires"} on ${day(key.expires_at)}`
        : "Does not expire",
      h(
        "div.row",
        action("Revoke", () => revoke(key)),
      ),
    ];
    const rows = (await all(["keys"])).filter(isTheirs).map(row);
    return rows.length > 0
      ? h("div.stacking", table(["Made", "They can", "Lasts", ""], rows))
      : muted("None yet.");
  }

  list.load(keys);
  const form = h(
    "form.row.fields",
    field("They can", scope),
    field("It lasts", lifetime),
    action("Make a key", make, { class: "primary" }),
  );
  return [
    card(
      `A key for ${person.id}`,
      h("p", "It opens their own debrief and report, on a phone too, and shows nothing of anyone else."),
      form,
      secret,
    ),
    card("Their keys", list),
  ];
}
