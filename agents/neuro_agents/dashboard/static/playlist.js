// What the viewer shows next: the user's selection, the training's generations, its champion, or an example.
// The training never waits for the viewer, so the viewer leaves generations out when it falls behind.

import { $, randomSeed } from "./common.js";
import { onChange, state } from "./server.js";
import { chosenGame } from "./training_form.js";
import * as viewer from "./viewer.js";

const UPDATE_MS = 100;
const MAX_LAG = 2; // generations. Further behind than this, the viewer goes on to the latest.
const MAX_EPISODE_SECONDS = 15; // of game time, after which a long episode gives way to a newer generation

let timer;
let selection = null; // { generation } or { model, env }, if the user has chosen what to watch
let shown = null; // the last generation that was shown. 0 before the first, and null if this page came in later.
let stepTo = null; // the generation that the Step button has asked for
let exampleGame = null; // whose model is showing, while there is no training
let known = {}; // the training's `id` and `paused_at`, as last seen

/** Watch a past generation or a model, or with null the training. */
export function select(newSelection) {
  restart(newSelection);
  viewer.freeze(false);
  if (selection) revealViewer();
}

const revealViewer = () => $("viewer").scrollIntoView({ block: "nearest" });

function restart(newSelection) {
  selection = newSelection;
  viewer.clear("Loading…");
  if (timer) update();
}

function watchGeneration(generation, suffix = "") {
  viewer.watch({ generation, seed: generation }, (header) => `Generation ${header.generation}${suffix}`);
}

function watchModel(model, env, title) {
  const trainedOn = state.models.find(({ name }) => name === model)?.env;
  const origin = (header) => (trainedOn && trainedOn !== header.env ? ` (it was trained on ${trainedOn})` : "");
  viewer.watch({ model, env, seed: randomSeed() }, (header) => `${title} on ${header.env}${origin(header)}`);
}

function watchExample() {
  exampleGame = chosenGame();
  const model = state.models.find(({ name }) => name === exampleGame);
  if (model) watchModel(model.name, model.env, "An example: the shipped model");
  else viewer.clear("Press Start to train a network for this game.");
}

/** The generation to show now, or null if there is none. */
function nextGeneration({ active, generations: latest }) {
  if (shown !== null && shown < latest && (shown === 0 || latest - shown <= MAX_LAG)) return shown + 1;
  return active && latest > 0 && (latest !== shown || viewer.isEmpty()) ? latest : null;
}

function watchTraining(training) {
  const generation = nextGeneration(training);
  const champion = `runs/${training.name}`;
  if (generation) {
    shown = generation;
    watchGeneration(generation);
  } else if (training.active) {
    if (!training.generations) viewer.clear("Loading and compiling…");
  } else if (state.models.some(({ name }) => name === champion)) {
    shown = null;
    watchModel(champion, undefined, `The champion, ${champion},`);
  } else {
    viewer.clear(`There is no champion to show, as ${champion} holds no model.`);
  }
}

/** Whether what is showing should give way before its end. */
function isOutdated({ training }) {
  if (selection) return false;
  if (!training) return exampleGame !== chosenGame();
  return shown !== null && shown < training.generations && viewer.hasPlayedFor(MAX_EPISODE_SECONDS);
}

function update() {
  const { training } = state;
  $("live").hidden = !selection || !training;
  if (!state.online) return viewer.clear("Waiting for the server…");
  if (stepTo && stepTo <= training.generations) {
    shown = stepTo - 1;
    stepTo = null;
    return select(null);
  }
  if (!viewer.isFree() && !isOutdated(state)) return;
  if (selection?.generation) watchGeneration(selection.generation, ", replayed");
  else if (selection) watchModel(selection.model, selection.env, `The model ${selection.model}`);
  else if (training) watchTraining(training);
  else watchExample();
}

/** A new training takes the viewer over, from its first generation. Its pauses freeze the picture. */
function followTraining() {
  const { id, paused_at: pausedAt = null } = state.training ?? {};
  const before = known;
  known = { id, pausedAt };
  if (id !== before.id) {
    shown = 0;
    stepTo = null;
    viewer.freeze(pausedAt !== null);
    restart(id || selection?.generation ? null : selection);
  } else if (pausedAt !== before.pausedAt) {
    const isStep = pausedAt !== null && before.pausedAt !== null;
    stepTo = isStep ? pausedAt : null;
    if (!isStep) viewer.freeze(pausedAt !== null);
  }
}

export function prepare() {
  followTraining();
  shown = null;
  onChange("training", followTraining);
  $("live").onclick = () => select(null);
}

export function start() {
  timer = setInterval(update, UPDATE_MS);
  restart(selection);
  if (selection) revealViewer();
}

export function stop() {
  clearInterval(timer);
  timer = undefined;
  viewer.clear("");
}
