// The Evolve view: it follows the server's training, and chooses what the theatre shows.

import { chart } from "./chart.js";
import { $, call, fill, keep, modelsFor, optionFields, percent, recall, remembered, reporting, tell } from "./common.js";
import * as theatre from "./theatre.js";

const POLL = 200; // milliseconds
const ENDINGS = { goal: "Passed", finished: "Finished", stop: "Stopped" };

let catalogue, readOptions, timer, open = false;
let training = null, records = [];
let shown = 0, isOver = true; // the training's generation that was last on stage
let aside = recall("aside"); // a replay or a model, which is shown instead of the training
let begun = null; // the aside that was put on and has not ended: if the stage is empty all the same, it failed

const isActive = () => ["starting", "running", "pausing", "paused"].includes(training?.status);

async function listModels(chosen) {
  if (chosen) keep(`model/${$("env").value}`, chosen);
  fill($("model"), modelsFor(await call("/api/models"), $("env").value), $("env").value, `model/${$("env").value}`);
}

function showFields() {
  for (const label of $("order").querySelectorAll("[data-for]")) label.hidden = !label.dataset.for.split(" ").includes($("algo").value);
  $("algo").title = catalogue.algorithms[$("algo").value];
}

async function chooseGame(model) {
  const game = catalogue.games.find(({ name }) => name === $("env").value);
  readOptions = optionFields($("env-options"), game, Object.keys(game.options), true);
  await listModels(model);
}

async function start(from) {
  if (!$("order").reportValidity()) return;
  const given = (id, read = Number) => ($(id).value && !$(id).parentElement.hidden ? read($(id).value) : undefined);
  const hidden = given("hidden", (text) => text.split(",").map(Number));
  const settings = { population: given("population"), mutation_rate: given("mutation_rate"), hidden };
  const order = { env: $("env").value, algo: $("algo").value, seed: given("seed"), options: readOptions(), settings };
  await call("/api/training", { ...order, start: from, paced: theatre.speed() < Infinity });
  setAside(null);
  $("pause").focus();
}

function setAside(what) {
  keep("aside", (aside = what));
  $("live").hidden = !aside || !training;
  if (!aside) $("generations").value = "";
  theatre.leave();
  direct();
}

function again() {
  begun = null;
  setAside(aside);
}

/** Put the right thing on stage, if it is free. */
function direct() {
  if (!open || !(theatre.isEmpty() || (isOver && !aside))) return;
  const seed = Math.floor(Math.random() * 2 ** 32);
  const latest = records.length;
  if (aside?.generation > (training?.generations ?? 0) || (aside && begun === aside)) return setAside(null);
  begun = aside;
  if (aside?.generation) {
    theatre.present({ generation: aside.generation, seed: aside.generation }, `Generation ${aside.generation}, replayed`, again);
  } else if (aside || !training) {
    const { model, env } = aside ?? { model: $("model").value, env: $("env").value };
    isOver = false;
    if (model) theatre.present({ model, env, seed }, `The model ${model}`, again);
  } else if (latest > shown || (latest && isActive() && theatre.isEmpty())) {
    [shown, isOver] = [latest, false];
    theatre.present({ generation: latest, seed: latest }, `Generation ${latest}`, () => (isOver = true));
  } else if (latest && !isActive()) {
    isOver = false;
    theatre.present({ model: `runs/${training.name}`, seed }, "The best network, on new episodes", () => (isOver = true));
  }
}

async function poll() {
  const wanted = Math.max(1, records.length, aside ? 0 : shown + isOver);
  const news = await call("/api/training/look", { since: records.length, showing: theatre.speed() < Infinity ? wanted : null });
  if (news?.name !== training?.name || (news?.generations ?? 0) < records.length) {
    const missed = records.length > 0;
    [training, records, shown, isOver] = [news, [], 0, true];
    $("generations").replaceChildren();
    again();
    if (missed) return showProgress();
  }
  const ended = isActive() && ["ended", "failed"].includes(news.status);
  training = news;
  if (news?.records.length) {
    records.push(...news.records);
    showProgress(news.records);
  }
  showStatus();
  if (ended && records.length) await listModels(`runs/${news.name}`);
  direct();
}

function showStatus() {
  const { status, ending, name } = training ?? {};
  const count = `${records.length} generation${records.length === 1 ? "" : "s"}`;
  const text = {
    starting: "Loading and compiling…",
    running: `Training: ${count}.`,
    pausing: "Pausing after this generation…",
    paused: `Paused after ${count}.`,
    ended: `${ENDINGS[ending] ?? "Reached its limit"} after ${count}. The best network is saved as runs/${name}.`,
    failed: `Failed: ${ending}`,
  }[status] ?? "Press Start, and watch random networks learn.";
  if ($("status").textContent !== text) $("status").textContent = text;
  $("order-fields").disabled = $("start").disabled = $("go-on").disabled = isActive();
  $("pause").disabled = $("step").disabled = $("stop").disabled = !isActive();
  $("pause").textContent = status?.startsWith("paus") ? "Resume" : "Pause";
  $("download").hidden = !records.length;
  $("download").href = `/api/download?${new URLSearchParams({ model: `runs/${name}` })}`;
  for (const option of training?.stride > 1 ? [...$("generations").options] : []) {
    if ((option.value - 1) % training.stride) option.remove();
  }
}

function showProgress(fresh = []) {
  const describe = ({ generation, best, mean, validation_success: success }) =>
    new Option(`${generation}:  fitness ${(best ?? mean)?.toPrecision(3) ?? "unknown"},  success ${percent(success)}`, generation);
  $("generations").prepend(...fresh.map(describe).reverse());
  const last = records.at(-1), limits = training?.settings ?? {};
  const used = last && Math.max(last.seconds / (limits.time_limit ?? Infinity), last.generation / (limits.generations ?? Infinity));
  $("best").textContent = last ? `${percent(last.validation_success)}, return ${last.validation_return.toPrecision(3)}` : "";
  $("budget").textContent = last ? `${last.seconds.toFixed(2)} s` : "";
  [$("best-bar").value, $("budget-bar").value] = [last?.validation_success ?? 0, used ?? 0];
  const series = (key, colour, name) => ({ records, key, colour, name });
  chart($("fitness-chart"), { title: "Fitness", along: "generation", series: [series("best", "first", "best"), series("mean", "second", "mean")] });
  chart($("success-chart"), { title: "Success of the best so far", along: "generation", shares: true, series: [series("validation_success", "good")] });
}

async function keepPolling(mine) {
  try {
    await poll();
    if ($("notice").textContent.startsWith("The server")) tell(null);
  } catch (error) {
    tell(error.message);
  }
  if (open === mine) timer = setTimeout(keepPolling, POLL, mine);
}

async function upload() {
  const [file] = $("file").files;
  if (!file) return;
  const sent = call(`/api/uploads?${new URLSearchParams({ name: file.name, env: $("env").value })}`, file);
  const { name, env } = await sent.finally(() => ($("file").value = ""));
  keep("env", ($("env").value = env));
  await chooseGame(name);
  setAside({ model: name, env });
}

export async function prepare(offered) {
  catalogue = offered;
  fill($("env"), catalogue.games.map(({ name }) => name), "jump-runner-3").addEventListener("change", reporting(async () => {
    await chooseGame();
    if (!training) setAside(null);
  }));
  fill($("algo"), Object.keys(catalogue.algorithms), "ga").addEventListener("change", showFields);
  for (const id of ["population", "mutation_rate", "hidden", "seed"]) remembered($(id));
  const command = (name) => reporting(() => call(`/api/training/${name()}`, {}));
  $("order").onsubmit = (event) => (event.preventDefault(), reporting(() => start())(event));
  $("pause").onclick = command(() => $("pause").textContent.toLowerCase());
  $("stop").onclick = command(() => "stop");
  $("step").onclick = command(() => ((isOver = true), "step"));
  $("go-on").onclick = reporting(() => start($("model").value));
  $("watch").onclick = reporting(() => setAside({ model: $("model").value, env: $("env").value }));
  $("live").onclick = () => setAside(null);
  $("generations").onchange = () => setAside({ generation: Number($("generations").value) });
  $("upload").onclick = () => $("file").click();
  $("file").onchange = reporting(upload);
  addEventListener("resize", () => showProgress());
  showFields();
  await chooseGame();
}

export function enter() {
  open = {};
  showProgress();
  return keepPolling(open);
}

export function leave() {
  open = false;
  begun = null;
  clearTimeout(timer);
  theatre.leave();
}
