// The Runs view: the learning curves of saved runs, side by side.

import { drawChart } from "./chart.js";
import { $, element, persist, request, showingErrors } from "./common.js";

const COLOURS = ["first", "second", "good", "newest", "violet", "teal", "soil", "ink"];
const CHECKED_AT_FIRST = 4; // the latest runs

let curves = [];

async function loadCurve(checkbox, index) {
  const colour = COLOURS[index % COLOURS.length];
  checkbox.style.accentColor = `var(--${colour})`;
  const records = await request(`/api/curve?${new URLSearchParams({ run: checkbox.value })}`);
  return { colour, records };
}

async function loadCurves() {
  const checkboxes = [...$("run-list").querySelectorAll(":checked")];
  curves = await Promise.all(checkboxes.map(loadCurve));
  draw();
}

function draw() {
  const xKey = $("axis").value;
  const series = (key) => curves.map((curve) => ({ ...curve, key }));
  drawChart($("runs-success"), { title: "Success", xKey, asPercent: true, series: series("validation_success") });
  drawChart($("runs-return"), { title: "Mean return", xKey, series: series("validation_return") });
}

function makeRow({ name, env, algo, seed }, index) {
  const checkbox = element("input", { type: "checkbox", value: name, checked: index < CHECKED_AT_FIRST });
  persist(checkbox, `run/${name}`);
  const details = element("small", {}, `${env}, ${algo}, seed ${seed}`);
  return element("label", { className: "inline" }, checkbox, element("span", {}, name, details));
}

export function prepare() {
  persist($("axis")).addEventListener("change", draw);
  $("run-list").addEventListener("change", showingErrors(loadCurves));
  addEventListener("resize", draw);
}

export async function enter() {
  const runs = await request("/api/runs");
  const rows = runs.map(makeRow);
  if (!rows.length) rows.push(element("p", { className: "note" }, "None yet. Start one under Evolve."));
  $("run-list").replaceChildren(...rows);
  await loadCurves();
}

export function leave() {}
