// Prints a debrief or a report on one page, however many subskills, segments and notes it has.

import { sleep } from "./elements.js";

// The area that A4 and US Letter both leave inside the margins, in CSS pixels, less a little for rounding.
const [PAGE_WIDTH, PAGE_HEIGHT] = [715, 965];
const [MIN_LAYOUT_WIDTH, MAX_LAYOUT_WIDTH, WIDTH_STEP] = [860, 2400, 20];
const POLL_MILLISECONDS = 100;

export async function printWhenLoaded() {
  while (document.querySelector('.printable .slot[aria-busy="true"]:not(.action *)'))
    await sleep(POLL_MILLISECONDS);
  window.print();
}

// The print layout depends on a class, because a layout under `@media print` cannot be measured beforehand.
addEventListener("beforeprint", () => {
  if (!document.querySelector(".printable")) return;
  const { body } = document;
  body.classList.add("paper");
  // The narrowest layout that fits gives the largest type. Text wraps differently at each scale.
  for (let width = MIN_LAYOUT_WIDTH; width <= MAX_LAYOUT_WIDTH; width += WIDTH_STEP) {
    Object.assign(body.style, { width: `${width}px`, zoom: PAGE_WIDTH / width });
    if (body.offsetHeight * body.style.zoom <= PAGE_HEIGHT) return;
  }
});

addEventListener("afterprint", () => {
  document.body.classList.remove("paper");
  Object.assign(document.body.style, { width: "", zoom: "" });
});
