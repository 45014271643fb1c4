// Playing a real-time game by key or by touch. A model can play the same episode, drawn as a ghost.

import { $, announce, randomSeed } from "./common.js";
import { clearCanvas, drawScene } from "./draw.js";
import { EpisodeStream } from "./episode_stream.js";
import { onChange, state } from "./server.js";

const JUMP_KEYS = [" ", "ArrowUp", "w"];
const RESTART_DELAY_MS = 400; // so that a jump that comes too late does not start the next episode
const AGAIN = "Press Space or tap for another course";

let isOpen = false;
let stream = null; // null while it is loading
let setup; // { env, ghost }
let running = false; // the episode stands still until a press. One that comes while it is loading counts too.
let pressed = false; // since the last step. A key that is held down is one press.
let endedAt = 0;

const say = (text) => announce($("standing"), text);

export function showLoading() {
  leave();
  isOpen = true;
  running = false;
  clearCanvas($("course"));
  announce($("score"), "");
  say("Loading…");
}

export function begin(env, ghost) {
  setup = { env, ghost };
  pressed = false;
  stream = new EpisodeStream(
    { ...setup, seed: randomSeed() },
    { speed: () => Number(running), input, show, onLost, onRefused: (cause) => say(`This cannot be played: ${cause}`) },
  );
}

export function leave() {
  stream?.close();
  stream = null;
  isOpen = false;
}

function input(steps) {
  const action = Number(pressed);
  if (steps) pressed = false;
  return { action };
}

function onLost() {
  stream.close();
  say(`The connection was lost. ${AGAIN}`);
}

function statusText(scene, over) {
  if (over) return `${scene.success ? "Passed!" : "Crashed."} ${AGAIN}`;
  if (running) return "Run!";
  return stream.seconds ? "Paused. Press Space or tap to go on" : "Press Space or tap to start";
}

function show({ scenes, ghost, over }) {
  const [scene] = scenes;
  drawScene($("course"), scene, { ghost });
  const ghostScore = ghost ? `. The ghost: ${ghost.caption}` : "";
  $("score").textContent = `You: ${scene.caption}${ghostScore}`;
  say(statusText(scene, over));
  if (over) endedAt = performance.now();
}

function press(event) {
  event.preventDefault();
  if (event.repeat) return;
  $("course").focus({ preventScroll: true });
  if (stream?.over || stream?.closed) {
    if (performance.now() < endedAt + RESTART_DELAY_MS) return;
    showLoading();
    begin(setup.env, setup.ghost);
  } else {
    pressed = running && stream?.seconds > 0;
    running = true;
  }
}

/** Space jumps even in a list, where it would otherwise open the list again. The arrow still belongs to the list. */
function isJump({ key, target }) {
  if (target.matches("select")) return key === " ";
  return JUMP_KEYS.includes(key) && !target.matches("button");
}

$("course").onpointerdown = press;
addEventListener("keydown", (event) => isOpen && isJump(event) && press(event));
addEventListener("resize", () => stream?.redraw());
document.addEventListener("visibilitychange", () => {
  running = false;
  stream?.redraw();
});
onChange("online", () => stream && !state.online && onLost());
