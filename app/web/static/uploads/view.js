// From a folder of logger files to stored trials.

import { h } from "../core/dom.js";
import { heading, link, muted, readOnly, warning } from "../core/parts.js";
import { href } from "../core/route.js";
import { terms } from "../core/terms.js";
import { Batch } from "./batch.js";

// By domain. A batch lives on while the coach looks at other views.
const batches = new Map();

/** To be called when stored files or trials are changed in another view. */
export const forgetTaken = (domain) => batches.get(domain.id)?.forgetTaken();

export async function uploadView(domain) {
  if (!domain.allows("write")) return [heading("Add files"), readOnly("add files")];
  if (!batches.has(domain.id)) batches.set(domain.id, new Batch(domain));
  const channels = new Set(["time", domain.axis, ...Object.keys(domain.channels)]);
  return [
    heading("Add files", domain.simulated, muted(`to ${domain.id}`)),
    domain.simulated && !domain.own && elsewhere(domain),
    await batches.get(domain.id).show(domain),
    h(
      "datalist",
      { id: "channels" },
      [...channels].map((value) => h("option", { value })),
    ),
    terms(domain, ["Context"]),
  ];
}

const elsewhere = ({ id, preset }) =>
  warning(
    "This cohort is simulated, so real people would be scored against people who do not exist. ",
    preset && preset !== id && link(`Add real files to ${preset}`, href({ domain: preset, view: "upload" })),
  );
