// The Play view's choices.

import * as board from "./board.js";
import { $, call, fill, modelsFor, optionFields, remembered, reporting } from "./common.js";
import * as race from "./race.js";

let games, game, readOptions;

async function chooseGame() {
  game = games.find(({ name }) => name === $("play-env").value);
  const models = modelsFor(await call("/api/models"), game.name);
  const sizes = Object.keys(game.options).filter((name) => typeof game.options[name].default === "number");
  readOptions = optionFields($("play-options"), game, sizes, false);
  const rivals = game.board ? [...game.options.opponent.values, ...models, "another person"] : ["none", ...models];
  fill($("rival"), rivals, game.board ? "medium" : game.name, `rival/${game.name}`);
  fill($("adviser"), ["no model", ...models], "no model", `adviser/${game.name}`);
  $("rival-title").textContent = game.board ? "Opponent" : "Ghost";
  $("keys").textContent = game.board
    ? "Click a move, or reach it with Tab and the arrow keys and press Enter. Marks: a full ring wins, a dotted one draws, a thin one loses."
    : "Space, the up arrow or a tap jumps.";
  for (const part of document.querySelectorAll(".on-board")) part.hidden = !game.board;
  $("track").hidden = game.board;
  await begin(false);
}

function begin(anew) {
  leave();
  const rival = $("rival").value;
  if (game.board) return board.begin({ env: game.name, options: readOptions(), rival, seat: Number($("seat").value) }, anew);
  return race.begin(game.name, rival === "none" ? null : rival);
}

export function prepare(catalogue) {
  games = catalogue.games;
  fill($("play-env"), games.map(({ name }) => name), "jump-runner-2").addEventListener("change", reporting(chooseGame));
  for (const id of ["seat", "judge", "hints"]) remembered($(id));
  for (const id of ["rival", "seat", "play-options"]) $(id).addEventListener("change", reporting(() => begin(true)));
  for (const id of ["adviser", "judge", "hints"]) $(id).addEventListener("change", reporting(board.update));
  $("undo").onclick = reporting(board.undo);
  $("new-game").onclick = reporting(async () => {
    await begin(true);
    (game.board ? $("moves").querySelector("[tabindex='0']") : $("course"))?.focus();
  });
}

export const enter = chooseGame;

export function leave() {
  race.leave();
  board.leave();
}
