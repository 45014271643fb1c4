// The Play view's controls. The games themselves are in board.js and real_time.js.

import * as board from "./board.js";
import {
  $,
  announce,
  element,
  fillSelect,
  isSame,
  latestOnly,
  loadStored,
  persist,
  showingErrors,
  store,
} from "./common.js";
import * as realTime from "./real_time.js";
import { insist, onChange, state } from "./server.js";

const BOARD_HELP = "Click a move, or reach it with Tab and the arrow keys and press Enter.";
const REAL_TIME_HELP = "Space, the up arrow or a tap jumps. Each press costs a point.";
const NO_GHOST = "none";

const nextListing = latestOnly();
const nextOpening = latestOnly();
let game = null; // from the catalogue, while the view is open
let listing; // a promise that the list of opponents fits the other controls
let isChallenged = false;

const sizeKey = (env, name) => `size/${env}/${name}`;
const opponentKey = (env) => `opponent/${env}`;
const sizeSelects = () => [...$("play-options").querySelectorAll("select")];

/** When the view is next entered, begin a game against this model, on its own level or board size. */
export function challenge({ name, env, options }) {
  $("play-env").value = env;
  store("play-env", env);
  store(opponentKey(env), name);
  for (const [size, value] of Object.entries(options)) store(sizeKey(env, size), String(value));
  isChallenged = true;
}

function chosenSetup() {
  const options = Object.fromEntries(sizeSelects().map((select) => [select.name, Number(select.value)]));
  return { env: game.name, options, opponent: $("opponent").value, seat: Number($("seat").value) };
}

/** Offer only those who can play this game at this size. */
async function listOpponents(signal) {
  const { env, options } = chosenSetup();
  const { built_in: builtIn, models } = await insist("/api/players", { env, options }, signal);
  const names = game.board ? [...builtIn, ...models, board.PERSON] : [NO_GHOST, ...models];
  const initial = game.board ? builtIn[Math.floor(builtIn.length / 2)] : env;
  const wanted = loadStored(opponentKey(env));
  fillSelect($("opponent"), names, initial, opponentKey(env));
  const isMissing = wanted && !names.includes(wanted);
  announce($("opponent-note"), isMissing ? `${wanted} cannot play here, so ${$("opponent").value} stands in.` : "");
}

function refreshOpponents() {
  listing = listOpponents(nextListing());
  listing.catch(() => {}); // whoever waits for it shows the error
}

/** Wait for the list, and for any that overtakes it. */
async function opponentsListed(signal) {
  let awaited;
  while (awaited !== listing) {
    awaited = listing;
    await awaited.catch((error) => error.name === "AbortError" || Promise.reject(error));
  }
  signal.throwIfAborted();
}

/** Begin the game that the controls describe. A board game in which you have moved is kept, unless `restart`. */
const open = showingErrors($("play-error"), async ({ restart }) => {
  const signal = nextOpening();
  const isKept = game.board && !restart && board.isUnderWay(game.name);
  if (isKept) board.resume(game.name);
  else if (game.board) board.showLoading();
  else realTime.showLoading();
  announce($("pending"), "");
  await opponentsListed(signal);

  const setup = chosenSetup();
  if (!game.board) realTime.begin(game.name, setup.opponent === NO_GHOST ? null : setup.opponent);
  else if (!isKept) board.begin(setup);
  else if (!isSame(setup, board.setup())) announce($("pending"), "Your changes apply when you press New game.");
});

function makeSizeField({ name, label, values, default: initial }) {
  const select = fillSelect(element("select", { name }), values, initial, sizeKey(game.name, name));
  select.addEventListener("change", refreshOpponents);
  return element("label", {}, label, select);
}

export function enter() {
  leave();
  game = state.catalogue.games.find(({ name }) => name === $("play-env").value);
  $("play-options").replaceChildren(...game.sizes.map(makeSizeField));
  $("opponent").replaceChildren();
  $("opponent-title").textContent = game.board ? "Opponent" : "Ghost";
  $("keys").textContent = game.board ? BOARD_HELP : REAL_TIME_HELP;
  for (const part of document.querySelectorAll(".on-board")) part.hidden = !game.board;
  $("track").hidden = game.board;
  refreshOpponents();
  open({ restart: isChallenged });
  isChallenged = false;
}

export function leave() {
  game = null;
  nextOpening();
  realTime.leave();
  board.leave();
}

export function prepare() {
  const names = state.catalogue.games.filter(({ playable }) => playable).map(({ name }) => name);
  fillSelect($("play-env"), names, "jump-runner-2").addEventListener("change", enter);
  persist($("seat"));
  for (const id of ["opponent", "seat", "play-options"]) {
    $(id).addEventListener("change", () => open({ restart: false }));
  }
  $("opponent").addEventListener("change", () => announce($("opponent-note"), ""));
  $("new-game").onclick = () => {
    $(game.board ? "moves" : "course").focus({ preventScroll: true });
    $("arena").scrollIntoView({ block: "nearest" });
    open({ restart: true });
  };
  onChange("models", () => game && refreshOpponents());
}
