// The form that starts a training. The server says which fields it has, with their defaults and choices.

import { $, announce, element, isSame, latestOnly, loadStored, showingErrors, store } from "./common.js";
import { insist, onChange, refreshTraining, request, state } from "./server.js";

const FIRST_DRAFT = { env: "jump-runner-3", algo: "ga", seed: 0, paced: true, options: {}, settings: {} };

const nextAsking = latestOnly();
let draft = FIRST_DRAFT; // the request that Start sends
let drawnFields = null;
let knownTraining; // its id
let isStarting = false;

export const chosenGame = () => draft.env;

/** Fill the form in, to go on from a model. */
export async function startFrom(model, env) {
  await change({ env, start: model, options: {}, settings: {} });
  $("training-form").scrollIntoView({ block: "nearest" });
  $("start").focus();
}

// Drawing

function makeSelect({ group, name, choices }) {
  const select = element("select", {}, ...choices.map(({ label }) => new Option(label)));
  select.onchange = () => changeField(group, name, choices[select.selectedIndex].value);
  return select;
}

function makeInput({ group, name, label, is_list: isList }) {
  const list = { pattern: "\\s*\\d+(\\s*,\\s*\\d+)*\\s*", title: `${label}: sizes, such as 32, 16` };
  const input = element("input", isList ? list : { type: "number", step: "any", min: 0 });
  const parse = (text) => (isList ? text.split(",").map(Number) : Number(text));
  input.onchange = () => input.reportValidity() && changeField(group, name, input.value ? parse(input.value) : null);
  return input;
}

function makeField(field) {
  const control = Object.assign(field.choices ? makeSelect(field) : makeInput(field), { name: field.name });
  return element("label", {}, field.label, control);
}

/** The fields are built anew only if they have changed, as that would disturb someone who is typing. */
function drawFields(fields) {
  const controls = $("training-form").elements;
  const shapes = fields.map((field) => ({ ...field, default: undefined }));
  const isRebuilt = !isSame(shapes, drawnFields);
  const focused = $("form-fields").contains(document.activeElement) ? document.activeElement.name : null;
  if (isRebuilt) $("form-fields").replaceChildren(...fields.map(makeField));
  drawnFields = shapes;
  for (const field of fields) {
    const control = controls[field.name];
    const value = draft[field.group][field.name] ?? null;
    if (field.choices) control.selectedIndex = field.choices.findIndex((choice) => choice.value === value);
    else control.placeholder = field.default;
    if (!field.choices && (isRebuilt || field.name !== focused)) control.value = [value ?? []].flat().join(", ");
  }
  if (isRebuilt && focused) controls[focused]?.focus();
}

function drawOrigin() {
  const model = state.models.find(({ name }) => name === draft.start);
  const move = model && model.env !== draft.env ? `, which was trained on ${model.env}, to ${draft.env}` : "";
  $("origin").hidden = !draft.start;
  $("origin-text").textContent = move ? `Moves ${draft.start}${move}.` : `Goes on from ${draft.start}.`;
}

function draw({ request, algorithms, fields, notes }) {
  draft = request;
  store("draft", draft);
  $("env").value = draft.env;
  $("algo").replaceChildren(...algorithms.map(({ label, value }) => new Option(label, value)));
  $("algo").value = draft.algo;
  $("pace").value = draft.paced ? "lesson" : "full";
  for (const key of ["seed", "name"]) {
    if (document.activeElement !== $(key) || state.training?.active) $(key).value = draft[key] ?? "";
  }
  $("name").placeholder = `${draft.env}-${draft.algo}`;
  drawFields(fields);
  drawOrigin();
  announce($("form-note"), notes.join(" "));
}

function drawLock() {
  const isLocked = isStarting || Boolean(state.training?.active);
  for (const id of ["training-fields", "start", "go-on", "drop-origin"]) $(id).disabled = isLocked;
}

/** While a training is under way, every page shows the form that started it. */
function followTraining() {
  const { training } = state;
  if (training && training.id !== knownTraining) {
    nextAsking();
    $("training-form").ariaBusy = false;
    announce($("form-error"), "");
    document.activeElement.closest("#training-form input")?.blur();
    draw(training.form);
  }
  knownTraining = training?.id;
  drawLock();
}

// Changing

async function askForForm() {
  const signal = nextAsking();
  $("training-form").ariaBusy = true;
  try {
    draw(await insist("/api/training/form", draft, signal));
  } finally {
    if (!signal.aborted) $("training-form").ariaBusy = false;
  }
}

const change = showingErrors($("form-error"), (changes) => {
  draft = { ...draft, ...changes };
  drawOrigin();
  return askForForm();
});

function changeField(group, name, value) {
  const values = { ...draft[group], [name]: value };
  if (value === null) delete values[name];
  return change({ [group]: values });
}

async function start(event) {
  event.preventDefault();
  if (isStarting) return;
  isStarting = true;
  drawLock();
  try {
    await request("/api/training", draft);
    await refreshTraining();
    $("training").scrollIntoView({ block: "nearest" });
    $("training").focus({ preventScroll: true });
  } finally {
    isStarting = false;
    drawLock();
  }
}

/** A stored draft may name a game or a model that is gone. */
function storedDraft() {
  const stored = loadStored("draft");
  const hasGame = state.catalogue.games.some(({ name }) => name === stored?.env);
  const hasStart = !stored?.start || state.models.some(({ name }) => name === stored.start);
  return hasGame && hasStart ? stored : FIRST_DRAFT;
}

export function prepare() {
  $("env").replaceChildren(...state.catalogue.games.map(({ name }) => new Option(name)));
  $("env").onchange = () => change({ env: $("env").value, start: null, options: {}, settings: {} });
  $("algo").onchange = () => change({ algo: $("algo").value, settings: {} });
  $("pace").onchange = () => change({ paced: $("pace").value === "lesson" });
  $("seed").onchange = () => $("seed").reportValidity() && change({ seed: Number($("seed").value) });
  $("name").onchange = () => change({ name: $("name").value.trim() || null });
  $("drop-origin").onclick = () => change({ start: null });
  $("training-form").onsubmit = showingErrors($("form-error"), start);

  if (!state.training?.active) {
    knownTraining = state.training?.id;
    change(storedDraft());
    $("env").value = draft.env;
  }
  followTraining();
  onChange("training", followTraining);
}
