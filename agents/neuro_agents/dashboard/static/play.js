// The Play view's controls. The games themselves are in board.js and real_time.js.

import * as board from "./board.js";
import { $, fillSelect, modelsFor, optionFields, persist, request, showingErrors } from "./common.js";
import * as realTime from "./real_time.js";

const BOARD_HELP =
  "Click a move, or reach it with Tab and the arrow keys and press Enter. " +
  "Marks: a full ring wins, a dotted one draws, a thin one loses.";
const REAL_TIME_HELP = "Space, the up arrow or a tap jumps.";

let games;
let game;
let readOptions;

async function chooseGame() {
  game = games.find(({ name }) => name === $("play-env").value);
  const models = modelsFor(await request("/api/models"), game.name);
  const sizeOptions = Object.keys(game.options).filter((name) => typeof game.options[name].default === "number");
  readOptions = optionFields($("play-options"), game, sizeOptions, false);
  const opponents = game.board ? [...game.options.opponent.values, ...models, board.PERSON] : ["none", ...models];
  fillSelect($("opponent"), opponents, game.board ? "medium" : game.name, `opponent/${game.name}`);
  fillSelect($("adviser"), ["no model", ...models], "no model", `adviser/${game.name}`);
  $("opponent-title").textContent = game.board ? "Opponent" : "Ghost";
  $("keys").textContent = game.board ? BOARD_HELP : REAL_TIME_HELP;
  for (const part of document.querySelectorAll(".on-board")) part.hidden = !game.board;
  $("track").hidden = game.board;
  await begin({ restart: false });
}

function begin({ restart }) {
  leave();
  const opponent = $("opponent").value;
  if (!game.board) return realTime.begin(game.name, opponent === "none" ? null : opponent);
  const setup = { env: game.name, options: readOptions(), opponent, seat: Number($("seat").value) };
  return board.begin(setup, restart);
}

const restart = () => begin({ restart: true });

async function newGame() {
  await restart();
  const target = game.board ? $("moves").querySelector("[tabindex='0']") : $("course");
  target?.focus();
}

export function prepare(catalogue) {
  games = catalogue.games;
  const names = games.map(({ name }) => name);
  fillSelect($("play-env"), names, "jump-runner-2").addEventListener("change", showingErrors(chooseGame));
  for (const id of ["seat", "judge", "hints"]) persist($(id));
  for (const id of ["opponent", "seat", "play-options"]) $(id).addEventListener("change", showingErrors(restart));
  for (const id of ["adviser", "judge", "hints"]) $(id).addEventListener("change", showingErrors(board.update));
  $("undo").onclick = showingErrors(board.undo);
  $("new-game").onclick = showingErrors(newGame);
}

export const enter = chooseGame;

export function leave() {
  realTime.leave();
  board.leave();
}
