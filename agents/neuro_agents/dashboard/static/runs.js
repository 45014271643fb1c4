// The Runs view: saved curves, side by side.

import { chart } from "./chart.js";
import { $, call, element, remembered, reporting } from "./common.js";

const COLOURS = ["first", "second", "good", "newest", "violet", "teal", "soil", "ink"];
const AT_FIRST = 4;
let curves = [];

async function load() {
  const boxes = [...$("run-list").querySelectorAll(":checked")];
  curves = await Promise.all(boxes.map(async (box, k) => {
    const colour = COLOURS[k % COLOURS.length];
    box.style.accentColor = `var(--${colour})`;
    return { colour, records: await call(`/api/curve?${new URLSearchParams({ run: box.value })}`) };
  }));
  draw();
}

function draw() {
  const [along, series] = [$("axis").value, (key) => curves.map((curve) => ({ ...curve, key }))];
  chart($("runs-success"), { title: "Success", along, shares: true, series: series("validation_success") });
  chart($("runs-return"), { title: "Mean return", along, series: series("validation_return") });
}

export function prepare() {
  remembered($("axis")).addEventListener("change", draw);
  $("run-list").addEventListener("change", reporting(load));
  addEventListener("resize", draw);
}

export async function enter() {
  const rows = (await call("/api/runs")).map(({ name, env, algo, seed }, k) => {
    const box = remembered(element("input", { type: "checkbox", value: name, checked: k < AT_FIRST }), `run/${name}`);
    return element("label", { className: "inline" }, box, element("span", {}, name, element("small", {}, `${env}, ${algo}, seed ${seed}`)));
  });
  $("run-list").replaceChildren(...(rows.length ? rows : [element("p", { className: "note" }, "None yet. Start one under Evolve.")]));
  await load();
}

export function leave() {}
