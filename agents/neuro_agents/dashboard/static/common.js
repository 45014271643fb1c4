// Helpers that the views share: DOM elements, requests to the server, and controls that survive a reload.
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

/** Show an error at the top of the page, or hide it with null. */
export function showError(message) {
  $("notice").textContent = message ?? "";
  $("notice").hidden = !message;
}

/** Wrap an event handler so that its errors are shown on the page. A user's action clears the last error. */
export function showingErrors(handler) {
  return async (event) => {
    if (event?.isTrusted) showError(null);
    try {
      await handler(event);
    } catch (error) {
      showError(error.message);
    }
  };
}

function fetchOptions(body) {
  if (body === undefined) return {};
  if (body instanceof Blob) return { method: "POST", body };
  return { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
}

/** GET `path`, or POST to it if there is a body. Returns the response's JSON, or throws the server's message. */
export async function request(path, body) {
  const response = await fetch(path, fetchOptions(body)).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw new Error(detail ?? response.statusText);
  }
  return response.json();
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

const capitalise = (name) => name[0].toUpperCase() + name.slice(1);

/**
 * Fill `container` with a select for each of a game's options in `names`. Returns a function that reads them.
 * `withDefault` adds the choice "default", which reads as undefined.
 */
export function optionFields(container, game, names, withDefault) {
  function makeSelect(name) {
    const option = game.options[name];
    const values = withDefault ? ["default", ...option.values] : option.values;
    const initial = withDefault ? "default" : option.default;
    return fillSelect(element("select", { name }), values, initial, `${container.id}/${game.name}/${name}`);
  }

  // A select's value is always a string, so look up the choice in its own type.
  const valueOf = (select) => game.options[select.name].values.find((choice) => String(choice) === select.value);

  const selects = names.filter((name) => name in game.options).map(makeSelect);
  container.replaceChildren(...selects.map((select) => element("label", {}, capitalise(select.name), select)));
  return () => Object.fromEntries(selects.map((select) => [select.name, valueOf(select)]));
}

/** The names of the models that can play a game: its own, and those for its other levels. */
export function modelsFor(models, env) {
  const withoutLevel = (name) => name.replace(/-\d+$/, "");
  return models.filter((model) => withoutLevel(model.env) === withoutLevel(env)).map((model) => model.name);
}

export const percent = (share) => `${Number((100 * share).toFixed(1))}%`;
export const randomSeed = () => Math.floor(Math.random() * 2 ** 32);
