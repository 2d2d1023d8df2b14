// Signs in, then draws the masthead and the view that the address names.

import { cohortView } from "./cohort/view.js";
import { contextsView } from "./contexts/view.js";
import { all, get, hasKey, signOut } from "./core/api.js";
import { fill, h } from "./core/dom.js";
import { Domain, isSimulatedDomain } from "./core/domain.js";
import { field, link, muted, select, slot, warning } from "./core/parts.js";
import { currentRoute, href } from "./core/route.js";
import { trainingSign } from "./models/training.js";
import { modelView } from "./models/view.js";
import { fitToPaper, leavePaper } from "./person/paper.js";
import { personView } from "./person/view.js";
import { signIn } from "./sign-in.js";
import { uploadView } from "./uploads/view.js";

const VIEWS = {
  cohort: cohortView,
  upload: uploadView,
  contexts: contextsView,
  model: modelView,
  person: personView,
};
const TABS = { cohort: "Cohort", upload: "Add files", contexts: "Contexts", model: "Model" };

const masthead = document.querySelector("header");
const main = document.querySelector("main");
const stage = slot();
const brand = h("span.brand", h("img", { src: "static/icon.svg", alt: "" }), "Subskill");

async function view(asked) {
  if (!hasKey()) {
    fill(masthead, brand);
    return signIn();
  }
  const [caller, domains] = await Promise.all([get(["keys", "current"]), all(["domains"])]);
  const answer = domains.find(({ id }) => id === asked.domain) ?? likeliest(domains);
  if (answer === undefined) {
    fill(masthead, brand, account(caller));
    return muted("None of this key’s domains exists yet. Ask an admin to make one.");
  }
  const isAstray = asked.domain !== undefined && asked.domain !== answer.id;
  const route = withinReach(caller, isAstray ? { domain: answer.id } : { ...asked, domain: answer.id });
  if (href(currentRoute()) === href(asked)) history.replaceState(null, "", href(route)); // unless they moved on
  const { items } = await get(["domains", answer.id, "participants"], { limit: 1 });
  const domain = new Domain(answer, caller, items[0]);
  fill(
    masthead,
    brand,
    domain.own ? ownNavigation(domain, route) : navigation(domains, domain, route),
    account(caller),
  );
  document.title = [route.participant, domain.id, "Subskill"].filter(Boolean).join(" · ");
  return [
    isAstray && warning(`This key has no domain “${asked.domain}”, so this is ${domain.id}.`),
    await VIEWS[route.view](domain, route),
  ];
}

/** A key for some people alone opens on the first of them, wherever the address points. */
function withinReach({ participants: own }, route) {
  if (!own) return Object.hasOwn(VIEWS, route.view) ? route : { ...route, view: "cohort" };
  if (route.view === "upload" || (route.view === "person" && own.includes(route.participant))) return route;
  return { domain: route.domain, view: "person", participant: own[0] };
}

/** The coach's own largest cohort, or else the demo's. */
function likeliest(domains) {
  const isOwn = ({ id, participants }) => participants > 0 && !isSimulatedDomain(id);
  return domains.toSorted((a, b) => isOwn(b) - isOwn(a) || b.participants - a.participants)[0];
}

function navigation(domains, domain, route) {
  const choices = domains.map(({ id }) => [id, id]);
  const tabs = Object.entries(TABS).map(([view, text]) => link(text, domain.href(view), view === route.view));
  return [
    field(
      "Domain",
      select(choices, domain.id, (chosen) => location.assign(href({ domain: chosen }))),
    ),
    h("nav.tabs", { "aria-label": "Views" }, tabs),
    trainingSign(domain),
  ];
}

function ownNavigation(domain, route) {
  const person = (participant) =>
    link(participant, domain.href("person", { participant }), participant === route.participant);
  const upload = domain.allows("write") && link(TABS.upload, domain.href("upload"), route.view === "upload");
  return h("nav.tabs", { "aria-label": "Views" }, domain.own.map(person), upload);
}

const account = (caller) =>
  h(
    "div.account",
    caller.scope === "read" && h("span", "Read-only key"),
    !caller.participants && link("API", "docs"),
    h("button", { onclick: () => signOut() }, "Sign out"),
  );

const draw = () => stage.load(() => view(currentRoute()));

addEventListener("hashchange", async () => {
  await draw();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("redraw", draw);
addEventListener("beforeprint", fitToPaper);
addEventListener("afterprint", leavePaper);
// A file that misses the drop zone would otherwise replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

fill(masthead, brand);
fill(main, stage);
draw();
