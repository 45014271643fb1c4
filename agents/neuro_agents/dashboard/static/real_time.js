// Playing a real-time game by key or by touch. A model can play the same episode, drawn as a ghost.

import { $, announce, randomSeed } from "./common.js";
import { drawScene } from "./draw.js";
import { EpisodeStream } from "./episode_stream.js";

const JUMP_KEYS = [" ", "ArrowUp", "w"];
const RESTART_DELAY_MS = 400; // so that a jump that comes too late does not start the next episode

let stream = null;
let setup; // { env, ghost }
let started; // the episode stands still until the first press
let held = false;
let pressed = false; // since the last step, so that a tap shorter than a frame counts too
let endedAt = 0;

export function begin(env, ghost) {
  leave();
  setup = { env, ghost };
  started = false;
  pressed = false;
  stream = new EpisodeStream({ ...setup, seed: randomSeed() }, { speed: () => (started ? 1 : 0), input, show });
}

export function leave() {
  stream?.close();
  stream = null;
}

function input(steps) {
  const action = Number(held || pressed);
  if (steps) pressed = false;
  return { action };
}

function statusText(scene, over) {
  if (over) return `${scene.success ? "Passed!" : "Crashed."} Press Space or tap for another course`;
  return started ? "Run!" : "Press Space or tap to start";
}

function show({ scenes, ghost, over }) {
  const [scene] = scenes;
  drawScene($("course"), scene, { ghost });
  const ghostScore = ghost ? `. The ghost: ${ghost.caption}` : "";
  $("score").textContent = `You: ${scene.caption}${ghostScore}`;
  announce($("standing"), statusText(scene, over));
  if (over) endedAt = performance.now();
}

function press(event) {
  event.preventDefault();
  if (!stream?.pace || event.repeat) return;
  $("course").focus();
  if (stream.over) {
    if (performance.now() > endedAt + RESTART_DELAY_MS) begin(setup.env, setup.ghost);
  } else if (started) {
    held = true;
    pressed = true;
  } else {
    started = true;
  }
}

function release() {
  held = false;
}

$("course").onpointerdown = press;
addEventListener("keydown", (event) => {
  if (stream && JUMP_KEYS.includes(event.key) && !event.target.matches("select, button")) press(event);
});
for (const type of ["keyup", "pointerup", "pointercancel", "blur"]) addEventListener(type, release);
addEventListener("resize", () => stream?.redraw());
