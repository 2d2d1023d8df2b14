// Builds DOM elements, and the small components that every view is made of.
// A string only ever becomes a text node or an attribute's value, never markup.

const elementBuilder =
  (namespace) =>
  (selector, ...children) => {
    const [tagName, ...classes] = selector.split(".");
    const element = document.createElementNS(namespace, tagName);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
    }
    element.classList.add(...classes);
    return fill(element, children);
  };

/** Builds an HTML element, as in `h("p.muted", { optional: "attributes" }, ...children)`. */
export const h = elementBuilder("http://www.w3.org/1999/xhtml");
export const svg = elementBuilder("http://www.w3.org/2000/svg");

/** Replaces an element's children. Arrays are flattened, and null, undefined and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const card = (title, ...children) => h("section.card", h("h2", title), children);

export const muted = (...children) => h("p.muted", children);

export const tag = (text, kind = "plain") => h(`span.tag.${kind}`, text);

export const warning = (...children) => h("p.notes.warning", children);

export const listItems = (contents) => contents.map((content) => h("li", content));

export const notes = (texts) => texts.length > 0 && h("ul.notes", listItems(texts));

export const heading = (text, isSimulated, ...rest) =>
  h("div.heading", h("h1", text), isSimulated && tag("Simulated data", "simulated"), rest);

export const readOnlyNotice = (task) => muted(`This key can only read. Sign in with a write key to ${task}.`);

export const link = (text, href, isCurrent) => h("a", { href, "aria-current": isCurrent && "page" }, text);

export const primaryLink = (text, href) => h("p", h("a.button.primary", { href }, text));

/** Shows an error. Its optional `choices` are pairs of a button's label and click handler. */
export function errorMessage(error) {
  const { message, choices } = error;
  if (error instanceof TypeError) console.error(error); // This is a bug in the page, so log its stack.
  const button = ([label, onclick]) => h("button", { type: "button", onclick }, label);
  return h("p.problem", { role: "alert" }, message, choices && h("span.row", choices.map(button)));
}

export function field(label, control) {
  control.ariaLabel = label; // Otherwise a menu's accessible name would include its chosen option.
  return h("label.field", h("span", label), control);
}

export const options = (values) => [...values].map((value) => h("option", { value }, value));

/**
 * Builds a menu. Each of `choices` is a value, or a pair of value and label. If `onchoose(value)` returns
 * false, the menu goes back to its previous value.
 */
export function select(choices, chosen, onchoose) {
  const option = ([value, label = value]) => h("option", { value, selected: value === chosen }, label);
  const onchange = ({ target }) => {
    if (onchoose?.(target.value) === false) target.value = chosen;
    chosen = target.value;
  };
  const items = choices.map((choice) => option([choice].flat()));
  return h("select", { onchange }, items);
}

/**
 * Builds a table. Each of `rows` is a `tr` element, or a list of cells that starts with the row's heading.
 */
export function table(columns, rows) {
  const head = columns.map((column) => (column ? h("th", { scope: "col" }, column) : h("td")));
  const body = rows.map((row) => (Array.isArray(row) ? h("tr", cells(row, columns)) : row));
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Builds a row's cells. Each carries its column's name, which a phone shows when it stacks the table. */
export const cells = ([first, ...rest], columns = []) => [
  h("th", { scope: "row" }, first),
  rest.map((cell, index) => h("td", { "data-label": columns[index + 1] }, cell)),
];

/**
 * Builds a container for content that loads asynchronously. Its method `load(build)` shows the result of
 * `build()`, or the error that it throws. When loads overlap, only the newest is shown.
 */
export function slot(initialBuild) {
  const element = h("div.slot");
  let newest;
  element.load = async (build) => {
    element.ariaBusy = "true";
    const attempt = (newest = Promise.resolve().then(build).catch(errorMessage));
    const content = await attempt;
    if (attempt === newest) fill(element, content).ariaBusy = "false";
  };
  if (initialBuild) element.load(initialBuild);
  return element;
}

/**
 * Builds a button that runs `act`, ignores clicks until that ends, and shows any error beside itself.
 * Its method `press()` acts as a click.
 */
export function actionButton(label, act, className) {
  const outcome = slot();
  const press = () => outcome.ariaBusy !== "true" && outcome.load(async () => void (await act()));
  const onclick = (event) => {
    event.preventDefault();
    // The second click of a double click may land on a new button that undoes the first.
    if (event.detail < 2) press();
  };
  const button = h("button", { class: className, onclick }, label);
  return Object.assign(h("div.action", button, outcome), { press });
}

/** Builds a line for a message such as "Saved.", which is cleared as soon as `form` is edited again. */
export function statusLine(form) {
  const line = h("p.outcome", { role: "status" });
  form?.addEventListener("input", () => fill(line));
  return line;
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
