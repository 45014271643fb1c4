// The Evolve view's stage: networks side by side, and the inside of the chosen one.

import { $, element, remembered } from "./common.js";
import { drawNetwork, drawScene, drawVision } from "./draw.js";
import { Stage } from "./stage.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 16, Infinity];
const LINGER = 900; // milliseconds on the last frame, at real time

export const speed = () => SPEEDS[$("speed").value];
let stage = null;

/** Show a scenario, and call `done` a moment after its end. */
export function present(scenario, title, done) {
  leave();
  let focus = 0, chosen = false, links = [], tiles = null, ending = false;
  const mine = (stage = new Stage(scenario, { speed, input: () => ({ focus }), show }));

  function tile(label, k) {
    const onclick = () => ([focus, chosen, mine.stale] = [k, true, true]);
    return element("button", { onclick }, element("canvas"), element("progress", { value: 0 }), element("span", {}, label));
  }

  function show(frame) {
    if (!tiles) {
      tiles = mine.labels.length > 1 ? mine.labels.map(tile) : [];
      const focused = [...$("tiles").children].indexOf(document.activeElement);
      $("tiles").replaceChildren(...tiles);
      tiles[focused]?.focus();
      $("showing").textContent = title;
    }
    if ("links" in frame) links = frame.links;
    tiles.forEach((button, k) => {
      const scene = frame.scenes[k];
      drawScene(button.children[0], scene, { crop: true });
      button.children[1].value = scene.progress;
      button.className = scene.over && !scene.success ? "failed" : "";
      button.ariaPressed = k === focus;
    });
    drawScene($("focused"), frame.scenes[focus], { sights: true });
    $("caption").textContent = frame.scenes[focus].caption;
    $("vision").hidden = !frame.vision;
    if (frame.vision) drawVision($("vision"), frame.vision);
    drawNetwork($("network"), frame, links);
    if (!chosen && !frame.over && frame.scenes[focus].over) focus = frame.scenes.findIndex((scene) => !scene.over);
    if (frame.over && !ending) {
      ending = true;
      setTimeout(() => stage === mine && done(), Math.max(150, LINGER / Math.max(1, speed())));
    }
  }
}

export function leave() {
  stage?.close();
  stage = null;
}

export const isEmpty = () => !stage || stage.closed;

const nameSpeed = () => ($("speed-name").value = $("speed").ariaValueText = speed() === Infinity ? "max" : `${speed()}×`);
remembered($("speed")).oninput = nameSpeed;
nameSpeed();
addEventListener("resize", () => stage && (stage.stale = true));
