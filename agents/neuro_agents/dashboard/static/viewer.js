// The Evolve view's episode viewer: a tile for each network, and a close look at the one in focus.

import { $, element, persist } from "./common.js";
import { drawNetwork, drawScene, drawVision } from "./draw.js";
import { EpisodeStream } from "./episode_stream.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 16, Infinity]; // multiples of real time, by the slider's position
const LAST_FRAME_MS = 900; // how long the last frame stays, at real time
const MIN_LAST_FRAME_MS = 150;

let currentStream = null;

export const speed = () => SPEEDS[$("speed").value];
export const isEmpty = () => !currentStream || currentStream.closed;

/** Show the episodes that `episodes` asks for, and call `onEnd` a moment after they end. */
export function watch(episodes, title, onEnd) {
  clear();
  let focus = 0;
  let userChoseFocus = false;
  let links = [];
  let tiles = null;
  let ended = false;
  const stream = new EpisodeStream(episodes, { speed, input: () => ({ focus }), show });
  currentStream = stream;

  function makeTile(label, index) {
    function onclick() {
      focus = index;
      userChoseFocus = true;
      stream.redraw();
    }

    const parts = [element("canvas"), element("progress", { value: 0 }), element("span", {}, label)];
    return element("button", { onclick }, ...parts);
  }

  function replaceTiles() {
    tiles = stream.labels.length > 1 ? stream.labels.map(makeTile) : [];
    const keyboardIndex = [...$("tiles").children].indexOf(document.activeElement);
    $("tiles").replaceChildren(...tiles);
    tiles[keyboardIndex]?.focus();
    $("showing").textContent = title;
  }

  function show(frame) {
    if (!tiles) replaceTiles();
    if ("links" in frame) links = frame.links;
    tiles.forEach((tile, index) => drawTile(tile, frame.scenes[index], index === focus));
    drawFocused(frame, frame.scenes[focus], links);
    if (!userChoseFocus && !frame.over && frame.scenes[focus].over) {
      focus = frame.scenes.findIndex((scene) => !scene.over); // follow a network that is still playing
    }
    if (frame.over && !ended) {
      ended = true;
      const delay = Math.max(MIN_LAST_FRAME_MS, LAST_FRAME_MS / Math.max(1, speed()));
      setTimeout(() => {
        if (currentStream === stream) onEnd();
      }, delay);
    }
  }
}

function drawTile(tile, scene, isFocused) {
  const [canvas, progressBar] = tile.children;
  drawScene(canvas, scene, { crop: true });
  progressBar.value = scene.progress;
  tile.className = scene.over && !scene.success ? "failed" : "";
  tile.ariaPressed = isFocused;
}

function drawFocused(frame, scene, links) {
  drawScene($("focused"), scene, { sights: true });
  $("caption").textContent = scene.caption;
  $("vision").hidden = !frame.vision;
  if (frame.vision) drawVision($("vision"), frame.vision);
  drawNetwork($("network"), frame, links);
}

export function clear() {
  currentStream?.close();
  currentStream = null;
}

function showSpeed() {
  const name = speed() === Infinity ? "max" : `${speed()}×`;
  $("speed-name").value = name;
  $("speed").ariaValueText = name;
}

persist($("speed")).oninput = showSpeed;
showSpeed();
addEventListener("resize", () => currentStream?.redraw());
