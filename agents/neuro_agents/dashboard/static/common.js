// What the views share. Text from the server only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function tell(message) {
  $("notice").textContent = message ?? "";
  $("notice").hidden = !message;
}

/** A handler whose failure is shown on the page. */
export const reporting = (action) => async (event) => {
  if (event?.isTrusted) tell(null);
  try {
    await action(event);
  } catch (error) {
    tell(error.message);
  }
};

/** GET, or with a body POST. */
export async function call(path, body) {
  const json = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const options = body === undefined ? {} : body instanceof Blob ? { method: "POST", body } : json;
  const reply = await fetch(path, options).catch(() => Promise.reject(new Error("The server does not answer.")));
  if (!reply.ok) throw new Error((await reply.json().catch(() => ({}))).detail ?? reply.statusText);
  return reply.json();
}

export const recall = (key) => JSON.parse(localStorage.getItem(key));
export const keep = (key, value) => localStorage.setItem(key, JSON.stringify(value));

/** Give a control the value that it had before a reload, and note its changes. */
export function remembered(control, key = control.id) {
  const property = control.type === "checkbox" ? "checked" : "value";
  const value = recall(key);
  if (value !== null && (!control.options || [...control.options].some((option) => option.value === value))) {
    control[property] = value;
  }
  control.onchange = () => keep(key, control[property]);
  return control;
}

export function fill(select, values, chosen, key = select.id) {
  select.replaceChildren(...values.map((value) => new Option(value, value, false, value === chosen)));
  return remembered(select, key);
}

/** A select for each of these options of a game. Returns a function that reads those that are set. */
export function optionFields(container, game, names, withDefault) {
  const selects = names.filter((name) => name in game.options).map((name) => {
    const { values, default: usual } = game.options[name];
    const key = `${container.id}/${game.name}/${name}`;
    return fill(element("select", { name }), withDefault ? ["default", ...values] : values, withDefault ? "default" : usual, key);
  });
  const title = (name) => name[0].toUpperCase() + name.slice(1);
  container.replaceChildren(...selects.map((select) => element("label", {}, title(select.name), select)));
  const value = (select) => game.options[select.name].values.find((choice) => String(choice) === select.value);
  return () => Object.fromEntries(selects.map((select) => [select.name, value(select)]));
}

/** The models that can play a game: its own, and those for its other levels. */
export function modelsFor(models, env) {
  const family = (name) => name.replace(/-\d+$/, "");
  return models.filter((model) => family(model.env) === family(env)).map((model) => model.name);
}

export const percent = (share) => `${+(100 * share).toFixed(1)}%`;
