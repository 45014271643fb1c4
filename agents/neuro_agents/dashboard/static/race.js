// Playing in real time, with a model as a ghost.

import { $ } from "./common.js";
import { drawScene } from "./draw.js";
import { Stage } from "./stage.js";

const KEYS = [" ", "ArrowUp", "w"];
let stage = null, scenario, started, held = false, pressed = false, overAt = 0;

export function begin(env, ghost) {
  leave();
  [scenario, started, pressed] = [{ env, ghost }, false, false];
  const input = (steps) => {
    const action = Number(held || pressed);
    if (steps) pressed = false; // so that a tap shorter than a frame counts too
    return { action };
  };
  stage = new Stage({ ...scenario, seed: Math.floor(Math.random() * 2 ** 32) }, { speed: () => Number(started), input, show });
}

function show({ scenes: [scene], ghost, over }) {
  drawScene($("course"), scene, { ghost });
  $("score").textContent = `You: ${scene.caption}${ghost ? `. The ghost: ${ghost.caption}` : ""}`;
  const ending = `${scene.success ? "Passed!" : "Crashed."} Press Space or tap for another course`;
  const text = over ? ending : started ? "Run!" : "Press Space or tap to start";
  if ($("standing").textContent !== text) $("standing").textContent = text;
  if (over) overAt = performance.now();
}

function press(event) {
  event.preventDefault();
  if (!stage?.pace || event.repeat) return;
  $("course").focus();
  if (stage.over) {
    if (performance.now() > overAt + 400) begin(scenario.env, scenario.ghost);
  } else if (started) {
    held = pressed = true;
  } else {
    started = true;
  }
}

export function leave() {
  stage?.close();
  stage = null;
}

$("course").onpointerdown = press;
addEventListener("keydown", (event) => stage && KEYS.includes(event.key) && !event.target.matches("select, button") && press(event));
for (const release of ["keyup", "pointerup", "pointercancel", "blur"]) addEventListener(release, () => (held = false));
addEventListener("resize", () => stage && (stage.stale = true));
