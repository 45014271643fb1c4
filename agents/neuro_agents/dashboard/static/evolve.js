// The Evolve view: it starts and polls the server's training, and chooses what the viewer shows.

import { drawChart } from "./chart.js";
import {
  $,
  announce,
  fillSelect,
  loadStored,
  modelsFor,
  optionFields,
  percent,
  persist,
  randomSeed,
  request,
  showError,
  showingErrors,
  store,
} from "./common.js";
import * as viewer from "./viewer.js";

const POLL_MS = 200;
const ACTIVE_STATUSES = ["starting", "running", "pausing", "paused"];
const ENDINGS = { goal: "Passed", finished: "Finished", stop: "Stopped" };

let catalogue;
let readOptions;
let pollTimer;
let visit = null; // a new object each time the view is entered, so that an earlier visit's polling stops

let training = null; // the server's last snapshot of it
let records = []; // one for each generation so far
let shownGeneration = 0; // the training's generation that the viewer showed last
let episodeEnded = true; // whether the viewer is ready for the next generation

// What the user chose to watch instead of the training: { generation }, { model, env }, or null.
let selection = loadStored("selection");
// The selection that the viewer was given and has not finished. If the viewer is empty anyway, it has failed.
let startedSelection = null;

const isActive = () => ACTIVE_STATUSES.includes(training?.status);
const isPaced = () => viewer.speed() < Infinity;
const chosenModel = () => ({ model: $("model").value, env: $("env").value });

// The form

async function listModels(chosen) {
  if (chosen) store(`model/${$("env").value}`, chosen);
  const models = await request("/api/models");
  const env = $("env").value;
  fillSelect($("model"), modelsFor(models, env), env, `model/${env}`);
}

function showAlgorithmFields() {
  const algo = $("algo").value;
  for (const label of $("training-form").querySelectorAll("[data-for]")) {
    label.hidden = !label.dataset.for.split(" ").includes(algo);
  }
  $("algo").title = catalogue.algorithms[algo];
}

async function chooseGame(model) {
  const game = catalogue.games.find(({ name }) => name === $("env").value);
  readOptions = optionFields($("env-options"), game, Object.keys(game.options), true);
  await listModels(model);
}

/** A field's value, or undefined if it is empty or hidden. */
function readField(id, parse = Number) {
  const field = $(id);
  return field.value && !field.parentElement.hidden ? parse(field.value) : undefined;
}

async function startTraining(startModel) {
  if (!$("training-form").reportValidity()) return;
  await request("/api/training", {
    env: $("env").value,
    algo: $("algo").value,
    seed: readField("seed"),
    options: readOptions(),
    settings: {
      population: readField("population"),
      mutation_rate: readField("mutation_rate"),
      hidden: readField("hidden", (text) => text.split(",").map(Number)),
    },
    start: startModel,
    paced: isPaced(),
  });
  select(null);
  $("pause").focus();
}

async function upload() {
  const [file] = $("file").files;
  if (!file) return;
  const query = new URLSearchParams({ name: file.name, env: $("env").value });
  const { name, env } = await request(`/api/uploads?${query}`, file).finally(() => {
    $("file").value = ""; // or choosing the same file again would fire no event
  });
  $("env").value = env;
  store("env", env);
  await chooseGame(name);
  select({ model: name, env });
}

// What the viewer shows

/** Watch a past generation or a model, or with null the training. */
function select(newSelection) {
  selection = newSelection;
  store("selection", selection);
  $("live").hidden = !selection || !training;
  if (!selection) $("generations").value = "";
  viewer.clear();
  updateViewer();
}

function restartViewer() {
  startedSelection = null;
  select(selection);
}

function markEpisodeEnded() {
  episodeEnded = true;
}

/** Give the viewer its next episodes, if it is free. */
function updateViewer() {
  const isFree = viewer.isEmpty() || (episodeEnded && !selection);
  if (!visit || !isFree) return;
  const isGone = selection?.generation > (training?.generations ?? 0);
  const hasFailed = selection && startedSelection === selection;
  if (isGone || hasFailed) return select(null);

  startedSelection = selection;
  const latest = records.length;
  if (selection?.generation) {
    const { generation } = selection;
    viewer.watch({ generation, seed: generation }, `Generation ${generation}, replayed`, restartViewer);
  } else if (selection || !training) {
    const { model, env } = selection ?? chosenModel();
    episodeEnded = false;
    if (model) viewer.watch({ model, env, seed: randomSeed() }, `The model ${model}`, restartViewer);
  } else if (latest > shownGeneration || (latest && isActive() && viewer.isEmpty())) {
    shownGeneration = latest;
    episodeEnded = false;
    viewer.watch({ generation: latest, seed: latest }, `Generation ${latest}`, markEpisodeEnded);
  } else if (latest && !isActive()) {
    episodeEnded = false;
    const episodes = { model: `runs/${training.name}`, seed: randomSeed() };
    viewer.watch(episodes, "The best network, on new episodes", markEpisodeEnded);
  }
}

// Polling

/** The last generation that the viewer is ready for. A paced training waits there. */
function wantedGeneration() {
  const next = episodeEnded ? shownGeneration + 1 : shownGeneration;
  return Math.max(1, records.length, selection ? 0 : next);
}

async function poll() {
  const showing = isPaced() ? wantedGeneration() : null;
  const snapshot = await request("/api/training/look", { since: records.length, showing });
  const isAnotherTraining = snapshot?.name !== training?.name || (snapshot?.generations ?? 0) < records.length;
  if (isAnotherTraining) {
    const missedRecords = records.length > 0; // the request skipped that many, so the next poll must fetch them
    training = snapshot;
    records = [];
    shownGeneration = 0;
    episodeEnded = true;
    $("generations").replaceChildren();
    restartViewer();
    if (missedRecords) return showProgress();
  }
  const justEnded = isActive() && ["ended", "failed"].includes(snapshot.status);
  training = snapshot;
  if (snapshot?.records.length) {
    records.push(...snapshot.records);
    showProgress(snapshot.records);
  }
  showStatus();
  if (justEnded && records.length) await listModels(`runs/${snapshot.name}`);
  updateViewer();
}

async function keepPolling(thisVisit) {
  try {
    await poll();
    if ($("notice").textContent.startsWith("The server")) showError(null); // it answers again
  } catch (error) {
    showError(error.message);
  }
  if (visit === thisVisit) pollTimer = setTimeout(keepPolling, POLL_MS, thisVisit);
}

// Status and progress

function statusText({ status, ending, name }) {
  const count = `${records.length} generation${records.length === 1 ? "" : "s"}`;
  const texts = {
    starting: "Loading and compiling…",
    running: `Training: ${count}.`,
    pausing: "Pausing after this generation…",
    paused: `Paused after ${count}.`,
    ended: `${ENDINGS[ending] ?? "Reached its limit"} after ${count}. The best network is saved as runs/${name}.`,
    failed: `Failed: ${ending}`,
  };
  return texts[status] ?? "Press Start, and watch random networks learn.";
}

function showStatus() {
  announce($("status"), statusText(training ?? {}));
  for (const id of ["training-fields", "start", "go-on"]) $(id).disabled = isActive();
  for (const id of ["pause", "step", "stop"]) $(id).disabled = !isActive();
  $("pause").textContent = ["pausing", "paused"].includes(training?.status) ? "Resume" : "Pause";
  $("download").hidden = !records.length;
  $("download").href = `/api/download?${new URLSearchParams({ model: `runs/${training?.name}` })}`;
  if (training?.stride > 1) {
    // To save memory, the server now keeps only generations 1, 1 + stride, and so on.
    for (const option of [...$("generations").options]) {
      if ((option.value - 1) % training.stride) option.remove();
    }
  }
}

function generationOption(record) {
  const fitness = (record.best ?? record.mean)?.toPrecision(3) ?? "unknown";
  const success = percent(record.validation_success);
  return new Option(`${record.generation}:  fitness ${fitness},  success ${success}`, record.generation);
}

/** The used share of whichever limit is nearer: time or generations. */
function budgetUsed(record) {
  const limits = training?.settings ?? {};
  const time = record.seconds / (limits.time_limit ?? Infinity);
  const generations = record.generation / (limits.generations ?? Infinity);
  return Math.max(time, generations);
}

function showProgress(newRecords = []) {
  $("generations").prepend(...newRecords.map(generationOption).reverse());

  const last = records.at(-1);
  const best = last && `${percent(last.validation_success)}, return ${last.validation_return.toPrecision(3)}`;
  $("best").textContent = best ?? "";
  $("best-bar").value = last?.validation_success ?? 0;
  $("budget").textContent = last ? `${last.seconds.toFixed(2)} s` : "";
  $("budget-bar").value = last ? budgetUsed(last) : 0;

  drawChart($("fitness-chart"), {
    title: "Fitness",
    xKey: "generation",
    series: [
      { records, key: "best", colour: "first", name: "best" },
      { records, key: "mean", colour: "second", name: "mean" },
    ],
  });
  drawChart($("success-chart"), {
    title: "Success of the best so far",
    xKey: "generation",
    asPercent: true,
    series: [{ records, key: "validation_success", colour: "good" }],
  });
}

// The view

const sendCommand = (command) => request(`/api/training/${command}`, {});

async function onGameChange() {
  await chooseGame();
  if (!training) select(null);
}

export async function prepare(serverCatalogue) {
  catalogue = serverCatalogue;
  const games = catalogue.games.map(({ name }) => name);
  fillSelect($("env"), games, "jump-runner-3").addEventListener("change", showingErrors(onGameChange));
  fillSelect($("algo"), Object.keys(catalogue.algorithms), "ga").addEventListener("change", showAlgorithmFields);
  for (const id of ["population", "mutation_rate", "hidden", "seed"]) persist($(id));

  $("training-form").onsubmit = showingErrors((event) => {
    event.preventDefault();
    return startTraining();
  });
  $("pause").onclick = showingErrors(() => sendCommand($("pause").textContent.toLowerCase())); // or "resume"
  $("stop").onclick = showingErrors(() => sendCommand("stop"));
  $("step").onclick = showingErrors(() => {
    markEpisodeEnded();
    return sendCommand("step");
  });
  $("go-on").onclick = showingErrors(() => startTraining($("model").value));
  $("watch").onclick = showingErrors(() => select(chosenModel()));
  $("live").onclick = () => select(null);
  $("generations").onchange = () => select({ generation: Number($("generations").value) });
  $("upload").onclick = () => $("file").click();
  $("file").onchange = showingErrors(upload);
  addEventListener("resize", () => showProgress());

  showAlgorithmFields();
  await chooseGame();
}

export function enter() {
  visit = {};
  showProgress();
  return keepPolling(visit);
}

export function leave() {
  visit = null;
  startedSelection = null;
  clearTimeout(pollTimer);
  viewer.clear();
}
