// The Runs view: the saved runs, and their learning curves side by side.

import { Chart } from "./chart.js";
import { $, announce, downloadUrl, element, isSame, latestOnly, loadStored, persist, store } from "./common.js";
import * as models from "./models.js";
import * as play from "./play.js";
import { keepDoing, request, state } from "./server.js";

const COLOURS = ["first", "second", "good", "newest", "violet", "teal", "soil", "ink"];
const CHECKED_AT_FIRST = 4; // the latest runs
const POLL_MS = 1000;

const dateText = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }).format;
const successChart = new Chart($("runs-success"), { asPercent: true });
const returnChart = new Chart($("runs-return"));
const nextVisit = latestOnly();

let runs = [];
const rows = new Map(); // by a run's name: { facts, node }
const curves = new Map(); // likewise: { logged, records }, or { logged, problem }
const choices = new Map(loadStored("run-choices")); // likewise: { checked, colour }

const checkedRuns = () => runs.filter(({ name }) => choices.get(name).checked);

/** A run keeps its colour, unless another has taken that while it was unchecked. */
function check(name, checked) {
  const taken = runs.map((run) => run.name !== name && choices.get(run.name)).filter((choice) => choice?.checked);
  const uses = (colour) => taken.filter((choice) => choice.colour === colour).length;
  const leastUsed = COLOURS.reduce((best, colour) => (uses(colour) < uses(best) ? colour : best));
  const own = choices.get(name)?.colour;
  choices.set(name, { checked, colour: own && !(checked && uses(own)) ? own : leastUsed });
  store("run-choices", [...choices]);
}

// The list

function details({ env, algorithm, seed, options, differences, start }) {
  const pairs = Object.entries({ ...options, ...differences, seed, ...(start && { "started from": start }) });
  return [env, algorithm, ...pairs.map(([name, value]) => `${name}: ${value}`)].join(" · ");
}

function makeActions(model) {
  const game = state.catalogue.games.find(({ name }) => name === model.env);
  const goTo = (view, prepare) => () => {
    prepare();
    location.hash = view;
  };
  return [
    element("button", { onclick: goTo("evolve", () => models.watch(model.name)) }, "Watch"),
    element("button", { onclick: goTo("play", () => play.challenge(model)), hidden: !game.playable }, "Play against"),
    element("a", { href: downloadUrl(model.name), download: "", className: "button" }, "Download"),
  ];
}

function makeRow(run, model) {
  const checkbox = element("input", { type: "checkbox", value: run.name });
  checkbox.onchange = () => {
    check(run.name, checkbox.checked);
    draw();
  };
  const title = element("label", { className: "inline" }, checkbox, element("b", {}, run.name));
  return element(
    "li",
    {},
    element("div", { className: "row spread" }, title, element("time", {}, dateText(1000 * run.begun))),
    element("p", { className: "note" }, details(run)),
    element("p", {}, run.result),
    element("p", { className: "error" }),
    element("div", { className: "row" }, ...(model ? makeActions(model) : [])),
  );
}

/** A row is built anew only if it has changed, so that it keeps the keyboard's focus. */
function drawRow(run) {
  const model = state.models.find(({ name }) => name === `runs/${run.name}`);
  const facts = [{ ...run, logged: null }, model];
  if (!isSame(facts, rows.get(run.name)?.facts)) rows.set(run.name, { facts, node: makeRow(run, model) });
  const { node } = rows.get(run.name);
  const { checked, colour } = choices.get(run.name);
  const checkbox = node.querySelector("input");
  checkbox.checked = checked;
  checkbox.style.accentColor = `var(--${colour})`;
  const problem = checked && curves.get(run.name)?.problem;
  announce(node.querySelector(".error"), problem ? `No curve: ${problem}` : "");
  return node;
}

function drawList() {
  const nodes = runs.map(drawRow);
  const list = $("run-list");
  const isDrawn = nodes.length === list.children.length && nodes.every((node, index) => node === list.children[index]);
  if (!isDrawn) list.replaceChildren(...nodes);
}

// The curves

function drawCharts() {
  const xKey = $("axis").value;
  const drawn = checkedRuns().filter(({ name }) => curves.get(name)?.records?.length);
  const makeLine = (name, key) => {
    const { records } = curves.get(name);
    const valuesOf = (field) => records.map((record) => record[field]);
    return { label: name, colour: choices.get(name).colour, xs: valuesOf(xKey), ys: valuesOf(key) };
  };
  const lines = (key) => drawn.map(({ name }) => makeLine(name, key));
  successChart.draw("Success: passes, or wins against each run's opponent", xKey, lines("validation_success"));
  returnChart.draw("Mean return", xKey, lines("validation_return"));
}

function draw() {
  drawList();
  drawCharts();
}

/** A curve is fetched again whenever its log has changed. One that fails is that run's problem alone. */
async function loadCurve({ name, logged }) {
  const known = curves.get(name);
  if (known?.records && known.logged === logged) return;
  try {
    curves.set(name, { logged, records: await request(`/api/curve?${new URLSearchParams({ run: name })}`) });
  } catch (error) {
    curves.set(name, { logged, problem: error.message });
  }
}

async function refresh() {
  runs = await request("/api/runs");
  runs.forEach(({ name }, index) => choices.has(name) || check(name, index < CHECKED_AT_FIRST));
  announce($("runs-note"), runs.length ? "" : "None yet. Start one under Evolve.");
  drawList();
  await Promise.all(checkedRuns().map(loadCurve));
  draw();
}

export function prepare() {
  persist($("axis")).addEventListener("change", drawCharts);
}

export function enter() {
  keepDoing(refresh, () => POLL_MS, nextVisit());
}

export const leave = nextVisit;
