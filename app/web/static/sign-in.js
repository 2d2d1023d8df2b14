import { keepKey, request, signOutReason } from "./core/api.js";
import { h } from "./core/dom.js";
import { action, field, muted, problem } from "./core/parts.js";
import { redraw } from "./core/route.js";

export function signIn() {
  const input = h("input", { type: "password", autocomplete: "current-password", autofocus: true });

  async function submit() {
    const key = input.value.trim();
    if (!/^[ -~]+$/.test(key)) throw new Error("Paste the key alone, without quotes or accents.");
    await request("GET", ["keys", "current"], { key });
    keepKey(key);
    redraw();
  }

  return h(
    "form.card.sign-in",
    h("h1", "Sign in"),
    h("p", "See how good each person is, at what, and what they would gain by working on one thing."),
    signOutReason() && problem({ message: `You were signed out. ${signOutReason()}` }),
    field("Key", input),
    action("Sign in", submit, { class: "primary" }),
    muted(
      "Whoever runs this server can make you a key. Its own is SUBSKILL_API_KEY, or else is in the file " +
        "api-key in its data folder. This browser forgets the key when the tab closes.",
    ),
  );
}
