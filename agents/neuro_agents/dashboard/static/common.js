// Helpers that the views share: DOM elements, errors, and controls that survive a reload.
// Text from the server only ever goes into text nodes, so it cannot inject HTML.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Set a live region's text only if it differs, so that a screen reader does not repeat it. */
export function announce(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Wrap an event handler, so that its errors are shown in `node` until it is next called. */
export function showingErrors(node, handler) {
  return async (...args) => {
    announce(node, "");
    try {
      await handler(...args);
    } catch (error) {
      if (error.name !== "AbortError") announce(node, error.message);
    }
  };
}

/** For a task that a later one may overtake: each call aborts the signal that the call before returned. */
export function latestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

export const loadStored = (key) => JSON.parse(localStorage.getItem(key));
export const store = (key, value) => localStorage.setItem(key, JSON.stringify(value));

/** Give a control the value that it had before a reload, and store its changes. Returns the control. */
export function persist(control, key = control.id) {
  const property = control.type === "checkbox" ? "checked" : "value";
  const value = loadStored(key);
  const isAllowed = !control.options || [...control.options].some((option) => option.value === value);
  if (value !== null && isAllowed) control[property] = value;
  control.onchange = () => store(key, control[property]);
  return control;
}

/** Replace a select's options. `initial` is selected unless a value is stored under `key`. Returns the select. */
export function fillSelect(select, values, initial, key = select.id) {
  select.replaceChildren(...values.map((value) => new Option(value, value, false, value === initial)));
  return persist(select, key);
}

export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const percent = (share) => `${Number((100 * share).toFixed(2))}%`;
export const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;
export const randomSeed = () => Math.floor(Math.random() * 2 ** 32);
export const downloadUrl = (model) => `/api/download?${new URLSearchParams({ model })}`;
