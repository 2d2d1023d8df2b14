// Starts a training job, or picks up the one that is under way, and follows it to its end.

import { get, isUnderWay, request } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { action, link, readOnly, slot } from "../core/parts.js";

const POLL_SECONDS = 1;

const stateText = ({ state, progress }) =>
  state === "queued" ? "Training: waiting for a worker" : `Training: ${Math.round(100 * progress)}%`;

const latestJob = async (domain) =>
  (await get(["jobs"], { domain: domain.id, kind: "train", limit: 1 })).items[0];

/** For the masthead: shows in every view that training is under way, and then how it ended. */
export function trainingSign(domain) {
  const sign = h("span.training-sign", { role: "status" });
  async function follow() {
    let job = await latestJob(domain);
    if (!isUnderWay(job)) return;
    while (isUnderWay(job) && sign.isConnected) {
      fill(sign, link(stateText(job), domain.href("model")));
      job = await get(["jobs", job.id], { wait: POLL_SECONDS });
    }
    const model = job.result?.model;
    fill(
      sign,
      model
        ? link(`Model ${model} is ready`, domain.href("model", { model }))
        : link(`Training ${job.state}`, domain.href("model")),
    );
  }
  follow().catch(() => fill(sign)); // the view itself says when the server is out of reach
  return sign;
}

/** `settings()` gives the body of the request. */
export async function training(domain, settings = () => ({})) {
  const panel = slot();

  function offer(last) {
    const start = async () => follow(await request("POST", domain.path("models"), { body: settings() }));
    return [
      last?.state === "failed" &&
        h("p.problem", { role: "alert" }, `The last training failed. ${last.error}`),
      last?.state === "cancelled" && h("p", "The last training was cancelled."),
      domain.allows("write") ? action("Train a model", start, { class: "primary" }) : readOnly("train"),
    ];
  }

  async function follow(started) {
    const [bar, status] = [
      h("progress", { max: 1, "aria-label": "Training" }),
      h("span", { role: "status" }),
    ];
    const cancel = () => request("POST", ["jobs", started.id, "cancel"]);
    await panel.load(() => h("div.row", bar, status, domain.allows("write") && action("Cancel", cancel)));
    let job = started;
    try {
      while (isUnderWay(job)) {
        bar.value = job.progress;
        status.textContent = stateText(job);
        job = await get(["jobs", job.id], { wait: POLL_SECONDS });
        if (!panel.isConnected) return;
      }
    } catch (error) {
      return panel.load(() => Promise.reject(new Error(`${error.message} Reload to see how training went.`)));
    }
    if (job.state !== "succeeded") return panel.load(() => offer(job));
    location.assign(domain.href("model", { model: job.result.model }));
  }

  const last = await latestJob(domain);
  if (isUnderWay(last)) follow(last);
  else panel.load(() => offer(last));
  return panel;
}
