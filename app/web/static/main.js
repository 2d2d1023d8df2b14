// The page's entry point. It signs the coach in, then draws the masthead and the view that the route names.

import { get, getAll, hasKey, request, signOut, signOutReason, storeKey } from "./core/api.js";
import { Domain, isSimulatedDomain } from "./core/domain.js";
import {
  actionButton,
  errorMessage,
  field,
  fill,
  h,
  link,
  muted,
  select,
  slot,
  warning,
} from "./core/elements.js";
import { joined } from "./core/format.js";
import { confirmDiscard, currentRoute, hrefOf, redraw, unsavedForms } from "./core/navigation.js";
import { cohortView } from "./views/cohort.js";
import { contextsView } from "./views/contexts.js";
import { effectsView } from "./views/effects.js";
import { modelView, trainingIndicator } from "./views/models.js";
import { personView } from "./views/person.js";
import { hasUnsentFiles, uploadView } from "./views/upload.js";

const VIEWS = {
  cohort: cohortView,
  effects: effectsView,
  upload: uploadView,
  contexts: contextsView,
  model: modelView,
  person: personView,
};
const TABS = {
  cohort: "Cohort",
  upload: "Add files",
  effects: "Effects",
  contexts: "Contexts",
  model: "Model",
};

const masthead = document.querySelector("header");
const main = document.querySelector("main");
const content = slot();
const brand = h("span.brand", h("img", { src: "static/icon.svg", alt: "" }), "Subskill");

async function buildView(requested) {
  if (!hasKey()) {
    fill(masthead, brand);
    return signInForm();
  }
  const [apiKey, domains] = await Promise.all([get(["keys", "current"]), getAll(["domains"])]);
  const answer = domains.find(({ id }) => id === requested.domain) ?? defaultDomain(domains);
  if (answer === undefined) {
    fill(masthead, brand, accountMenu(apiKey));
    return muted("None of this key’s domains exists yet. Ask an admin to make one.");
  }
  const isUnknownDomain = requested.domain !== undefined && requested.domain !== answer.id;
  const route = permittedRoute(apiKey, { ...(!isUnknownDomain && requested), domain: answer.id });
  // The coach may have followed another link while those requests were under way.
  if (hrefOf(currentRoute()) === hrefOf(requested)) history.replaceState(null, "", hrefOf(route));
  const { items } = await get(["domains", answer.id, "participants"], { limit: 1 });
  const domain = new Domain(answer, apiKey, items[0]);
  const navigation = domain.keyParticipants ? personalNavigation : cohortNavigation;
  fill(masthead, brand, navigation(domain, route, domains), accountMenu(apiKey));
  document.title = joined([route.participant, domain.id, "Subskill"]);
  return [
    isUnknownDomain && warning(`This key has no domain “${requested.domain}”, so this is ${domain.id}.`),
    await VIEWS[route.view](domain, route),
  ];
}

/**
 * Returns `route` if the API key may open it, or else a default: the cohort view or, for a key that is
 * limited to some participants, the page of its first participant.
 */
function permittedRoute({ participants }, route) {
  if (!participants) return Object.hasOwn(VIEWS, route.view) ? route : { ...route, view: "cohort" };
  if (route.view === "upload" || (route.view === "person" && participants.includes(route.participant)))
    return route;
  return { domain: route.domain, view: "person", participant: participants[0] };
}

/** Returns the domain with the largest real cohort, or else the largest simulated one. */
function defaultDomain(domains) {
  const isReal = ({ id, participants }) => participants > 0 && !isSimulatedDomain(id);
  return domains.toSorted((a, b) => isReal(b) - isReal(a) || b.participants - a.participants)[0];
}

function cohortNavigation(domain, route, domains) {
  const ids = domains.map(({ id }) => id);
  // The menu keeps its value until the masthead is redrawn, because the coach may yet decide to stay.
  const open = (id) => {
    location.assign(hrefOf({ domain: id }));
    return false;
  };
  const tabs = Object.entries(TABS).map(([view, text]) => link(text, domain.href(view), view === route.view));
  return [
    field("Domain", select(ids, domain.id, open)),
    h("nav.tabs", { "aria-label": "Views" }, tabs),
    trainingIndicator(domain),
  ];
}

function personalNavigation(domain, route) {
  const tab = (participant) =>
    link(participant, domain.href("person", { participant }), participant === route.participant);
  const upload = domain.allows("write") && link(TABS.upload, domain.href("upload"), route.view === "upload");
  return h("nav.tabs", { "aria-label": "Views" }, domain.keyParticipants.map(tab), upload);
}

const confirmLeaving = () =>
  confirmDiscard() && (!hasUnsentFiles() || confirm("Some files are not uploaded yet. Leave them?"));

const accountMenu = (apiKey) =>
  h(
    "div.account",
    apiKey.scope === "read" && h("span", "Read-only key"),
    !apiKey.participants && link("API", "docs"),
    h("button", { onclick: () => confirmLeaving() && signOut() }, "Sign out"),
  );

function signInForm() {
  const input = h("input", { type: "password", autocomplete: "current-password", autofocus: true });

  async function submit() {
    const key = input.value.trim();
    if (!/^[ -~]+$/.test(key)) throw new Error("Paste the key alone, without quotes or accents.");
    await request("GET", ["keys", "current"], { key });
    storeKey(key);
    redraw();
  }

  return h(
    "form.card.sign-in",
    h("h1", "Sign in"),
    h("p", "See how good each person is, at what, and what they would gain by working on one thing."),
    signOutReason() && errorMessage({ message: `You were signed out. ${signOutReason()}` }),
    field("Key", input),
    actionButton("Sign in", submit, "primary"),
    muted(
      "Whoever runs this server can make you a key. Its own is SUBSKILL_API_KEY, or else is in the file " +
        "api-key in its data folder. This browser forgets the key when the tab closes.",
    ),
  );
}

const draw = () => content.load(() => buildView(currentRoute()));

addEventListener("hashchange", async ({ oldURL }) => {
  if (!confirmDiscard()) return history.pushState(null, "", oldURL);
  await draw();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("redraw", draw);
addEventListener("beforeunload", (event) => {
  if (hasKey() && (unsavedForms().length > 0 || hasUnsentFiles())) event.preventDefault();
});
// A dropped file that misses the drop zone would otherwise replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

fill(masthead, brand);
fill(main, content);
draw();
