// The route, which is the view and every choice made in it, and the guard that protects unsaved edits.
// The route is the URL's fragment, so reloads, bookmarks and the Back button keep it, and no server sees it.

export const parseQuery = (text) => Object.fromEntries(new URLSearchParams(text));

export const currentRoute = () => parseQuery(location.hash.slice(1));

/** Returns the link to a route. Empty values are left out. */
export const hrefOf = (route) =>
  `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;

/** Records choices in the address, without redrawing the view or adding to the browser's history. */
export const updateRoute = (choices) =>
  history.replaceState(null, "", hrefOf({ ...currentRoute(), ...choices }));

export const redraw = () => dispatchEvent(new Event("redraw"));

/** For each guarded form, a function that returns whether it has been edited since it was saved. */
const editChecks = new WeakMap();

function stateOf(control) {
  if (control.type === "checkbox") return control.checked || "";
  if (control.type === "select-multiple") return [...control.selectedOptions].map(({ value }) => value).join();
  return control.value;
}

/**
 * Records a form's present values as saved, so that any later edit counts as unsaved, and returns the form.
 * `contents` names what the form edits, for the warning. Only `controls` are watched, if they are given.
 */
export function markSaved(form, contents = form.dataset.contents, controls) {
  const values = () =>
    [...(controls ?? form.querySelectorAll("input, select"))]
      .map(stateOf)
      .join("\n")
      .trimEnd();
  const saved = values();
  editChecks.set(form, () => values() !== saved);
  form.dataset.contents = contents;
  return form;
}

export const unsavedForms = (container = document) =>
  [...container.querySelectorAll("form")].filter((form) => editChecks.get(form)?.());

/**
 * Returns whether `container` may be replaced, after asking the coach if it holds unsaved edits.
 * `savingForm` is a form that is being saved, whose edits are therefore not at risk.
 */
export function confirmDiscard(container, savingForm) {
  const forms = unsavedForms(container).filter((form) => form !== savingForm);
  const contents = forms.map(({ dataset }) => dataset.contents).join(" and ");
  return forms.length === 0 || confirm(`Your changes to ${contents} are not saved. Discard them?`);
}
