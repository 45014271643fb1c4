// The Evolve view's episode viewer: a tile for each network, and a close look at the one in focus.

import { $, announce, downloadUrl, element, persist } from "./common.js";
import { clearCanvas, drawScene, drawVision } from "./draw.js";
import { drawNetwork } from "./draw_network.js";
import { EpisodeStream } from "./episode_stream.js";
import { RETRY_MS } from "./server.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 16, Infinity]; // multiples of real time, by the slider's position
const LAST_FRAME_MS = 1500; // how long the last frame stays, at real time
const MIN_LAST_FRAME_MS = 150;

let showing = null;
let frozen = false;

const speed = () => SPEEDS[$("speed").value];

export const isEmpty = () => !showing;

/** Whether it is ready for other episodes. After a refusal it is not, as the same request would be refused again. */
export const isFree = () => !showing || (!frozen && performance.now() > showing.freeAt);

/** Whether so much game time has passed, unless the user is studying a network. */
export const hasPlayedFor = (seconds) => !frozen && !showing?.userChoseFocus && showing?.stream.seconds > seconds;

/** One set of episodes, from the request to its last frame. */
class Showing {
  freeAt = Infinity; // on the clock of `performance.now`
  userChoseFocus = false;
  #focus = 0;
  #links = [];
  #tiles = null;
  #model;
  #title;

  constructor(episodes, title) {
    this.#model = episodes.model;
    this.#title = title;
    this.stream = new EpisodeStream(episodes, {
      speed: () => (frozen ? 0 : speed()),
      input: () => ({ focus: this.#focus }),
      show: (frame) => this.#show(frame),
      onRefused: (cause) => blank(`This cannot be shown: ${cause}`),
      onLost: () => {
        blank("The connection was lost. Trying again…");
        setTimeout(() => showing === this && clear("Loading…"), RETRY_MS);
      },
    });
  }

  #makeTile(label, index) {
    const onclick = () => {
      this.#focus = index;
      this.userChoseFocus = true;
      this.stream.redraw();
    };
    const parts = [element("canvas"), element("progress", { value: 0 }), element("span", {}, label), element("b")];
    return element("button", { onclick }, ...parts);
  }

  /** With the first frame, everything on screen changes over at once. */
  #takeOver(header) {
    this.#tiles = header.labels.length > 1 ? header.labels.map((label, index) => this.#makeTile(label, index)) : [];
    const keyboardIndex = [...$("tiles").children].indexOf(document.activeElement);
    $("tiles").replaceChildren(...this.#tiles);
    this.#tiles[keyboardIndex]?.focus({ preventScroll: true });
    $("showing").textContent = this.#title(header);
    $("download-shown").hidden = !this.#model;
    if (this.#model) $("download-shown").href = downloadUrl(this.#model);
    announce($("viewer-message"), "");
  }

  #show(frame) {
    const { header } = this.stream;
    const scene = frame.scenes[frame.focus];
    if (!this.#tiles) this.#takeOver(header);
    this.#links = frame.links ?? this.#links;
    this.#tiles.forEach((tile, index) => drawTile(tile, frame.scenes[index], index === frame.focus));
    drawFocused(frame, scene, header, this.#links);
    if (!this.userChoseFocus && !frozen && !frame.over && scene.over) {
      this.#focus = frame.scenes.findIndex(({ over }) => !over); // follow a network that is still playing
    }
    if (frame.over) {
      const delay = Math.max(MIN_LAST_FRAME_MS, LAST_FRAME_MS / Math.max(1, speed()));
      this.freeAt = Math.min(this.freeAt, performance.now() + delay);
    }
  }
}

function drawTile(tile, scene, isFocused) {
  const [canvas, progressBar, , outcome] = tile.children;
  drawScene(canvas, scene, { crop: true });
  progressBar.value = scene.progress;
  announce(outcome, scene.outcome ?? "");
  tile.className = scene.outcome ?? "";
  tile.ariaPressed = isFocused;
}

function caption(scene, { side, opponent }) {
  if (!side) return scene.caption;
  const outcome = scene.over ? `: the network ${scene.outcome}` : "";
  return `The network is ${side}, against ${opponent}. ${scene.caption}${outcome}.`;
}

function drawFocused(frame, scene, header, links) {
  drawScene($("focused"), scene, { sights: true });
  announce($("caption"), caption(scene, header));
  $("vision").hidden = !frame.vision;
  if (frame.vision) drawVision($("vision"), frame.vision);
  drawNetwork($("network"), frame, links);
  announce($("network-caption"), `Its ${scene.over ? "last " : ""}choice: ${frame.choice}. ${frame.note}`);
}

/** Show the episodes that `episodes` asks for. `title` makes a heading from the stream's header. */
export function watch(episodes, title) {
  showing?.stream.close();
  showing = new Showing(episodes, title);
  announce($("viewer-message"), "Loading…");
}

function blank(message) {
  for (const id of ["focused", "network"]) clearCanvas($(id));
  for (const id of ["showing", "caption", "network-caption"]) announce($(id), "");
  for (const id of ["vision", "download-shown"]) $(id).hidden = true;
  $("tiles").replaceChildren();
  announce($("viewer-message"), message);
}

/** Show only a message. */
export function clear(message) {
  showing?.stream.close();
  showing = null;
  blank(message);
}

export function freeze(isFrozen) {
  frozen = isFrozen;
  $("freeze").textContent = frozen ? "Play" : "Freeze";
  $("next-frame").hidden = !frozen;
}

function showSpeed() {
  const name = speed() === Infinity ? "max" : `${speed()}×`;
  $("speed-name").value = name;
  $("speed").ariaValueText = name;
}

persist($("speed")).oninput = showSpeed;
showSpeed();
$("freeze").onclick = () => freeze(!frozen);
$("next-frame").onclick = () => showing?.stream.stepOnce();
addEventListener("resize", () => showing?.stream.redraw());
