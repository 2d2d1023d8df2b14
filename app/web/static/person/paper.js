// Prints a debrief or a report on one page, however many subskills, segments and notes it has.

// What A4 and US Letter both leave inside the margins, in CSS pixels, less a little for rounding.
const [PAGE_WIDTH, PAGE_HEIGHT] = [715, 965];
const [NARROWEST, WIDEST, STEP] = [860, 2400, 20];
const POLL = 100;

export async function printWhenDrawn() {
  while (document.querySelector('.printable .slot[aria-busy="true"]:not(.action *)')) {
    await new Promise((resolve) => setTimeout(resolve, POLL));
  }
  window.print();
}

// The layout for paper hangs on a class, since one under `@media print` cannot be measured beforehand.
export function fitToPaper() {
  if (!document.querySelector(".printable")) return;
  const { body } = document;
  body.classList.add("paper");
  // The narrowest layout that fits gives the largest type. Text wraps anew at each scale, so measure at that scale.
  for (let width = NARROWEST; width <= WIDEST; width += STEP) {
    Object.assign(body.style, { width: `${width}px`, zoom: PAGE_WIDTH / width });
    if (body.offsetHeight * body.style.zoom <= PAGE_HEIGHT) return;
  }
}

export function leavePaper() {
  document.body.classList.remove("paper");
  Object.assign(document.body.style, { width: "", zoom: "" });
}
