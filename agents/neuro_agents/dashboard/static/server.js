// Requests to the server, and the page's one copy of the server's state. Views read `state`, and never change it.

import { isSame, sleep } from "./common.js";

const TRAINING_POLL_MS = { shown: 250, notShown: 1000 };
const MODELS_POLL_MS = 2000;
const POLL_TIMEOUT_MS = 30_000; // a connection can go dead without closing
export const RETRY_MS = 1000;

export const state = {
  online: true,
  catalogue: null,
  training: null, // the latest one, as `TrainingState.snapshot` in training_session.py describes it
  records: [], // of that training, one for each generation
  models: [],
};

let isTrainingShown = false;

const changes = new EventTarget();
const announceChange = (part) => changes.dispatchEvent(new Event(part));

/** `part` is "online", "training" or "models". */
export const onChange = (part, listener) => changes.addEventListener(part, () => listener());

/** The request was lost, or the server failed. Unlike a refused request, it is worth repeating. */
class UnansweredError extends Error {
  message = "The server does not answer.";
}

function fetchOptions(body) {
  if (body === undefined) return {};
  if (body instanceof Blob) return { method: "POST", body };
  return { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
}

/** GET `path`, or POST to it if there is a body. Returns the response's JSON, or throws the server's message. */
export async function request(path, body, signal) {
  let response;
  let answer;
  try {
    response = await fetch(path, { ...fetchOptions(body), signal });
    answer = await response.json();
  } catch {
    signal?.throwIfAborted();
    throw new UnansweredError();
  }
  signal?.throwIfAborted();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

/** A request that changes nothing, repeated until the server answers or `signal` aborts it. */
export async function insist(path, body, signal, onFailure) {
  while (true) {
    try {
      return await request(path, body, signal);
    } catch (error) {
      if (!(error instanceof UnansweredError)) throw error;
      onFailure?.(`${error.message} Trying again…`);
      await sleep(RETRY_MS);
    }
  }
}

const poll = (path) => request(path, undefined, AbortSignal.timeout(POLL_TIMEOUT_MS));

async function fetchTraining() {
  const known = state.training;
  const since = Math.max(0, state.records.length - 1); // a run's final validation revises its last record
  const training = await poll(`/api/training?${new URLSearchParams({ since, known: known?.id ?? "" })}`);
  const isComplete = state.records.length === (training?.generations ?? 0);
  if (training?.id === known?.id && training?.version === known?.version && isComplete) return;
  const records = training ? state.records.slice(0, training.since).concat(training.records) : [];
  if (training?.active !== known?.active) await refreshModels(); // first, so that an ended run's champion is there
  state.training = training;
  state.records = records;
  announceChange("training");
}

async function fetchModels() {
  const models = await poll("/api/models");
  if (isSame(models, state.models)) return;
  state.models = models;
  announceChange("models");
}

/** Calls of `task` take turns, so that an old answer cannot overwrite a newer one. */
function takingTurns(task) {
  let latest = Promise.resolve();
  return () => (latest = latest.then(task, task));
}

export const refreshTraining = takingTurns(fetchTraining);
export const refreshModels = takingTurns(fetchModels);

async function checkConnection() {
  let online = true;
  try {
    await refreshTraining();
    // A server that has been started again may have other games.
    if (!state.online && !isSame(await poll("/api/catalogue"), state.catalogue)) location.reload();
  } catch {
    online = false;
  }
  if (online === state.online) return;
  state.online = online;
  announceChange("online");
}

/** While a view shows the training, it is polled more often. Otherwise that would only disturb a game. */
export function setTrainingShown(isShown) {
  isTrainingShown = isShown;
  if (isShown) checkConnection();
}

/** Run `task` again and again, `delay()` milliseconds apart, until `signal` aborts. Its failures are ignored. */
export async function keepDoing(task, delay, signal) {
  while (!signal?.aborted) {
    await task().catch(() => {});
    await sleep(delay());
  }
}

/** Fill `state`, and keep it up to date from then on. */
export async function connect(onFailure) {
  state.catalogue = await insist("/api/catalogue", undefined, undefined, onFailure);
  await Promise.allSettled([refreshModels(), refreshTraining()]);
  keepDoing(checkConnection, () => (isTrainingShown ? TRAINING_POLL_MS.shown : TRAINING_POLL_MS.notShown));
  keepDoing(refreshModels, () => MODELS_POLL_MS);
}
