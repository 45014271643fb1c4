// Playing a board game. The page keeps only the list of moves, and asks the server for everything else.

import { $, announce, fillSelect, latestOnly, loadStored, persist, showingErrors, sleep, store } from "./common.js";
import { clearCanvas, drawScene } from "./draw.js";
import { offerMoves, withdrawMoves } from "./move_buttons.js";
import { insist, onChange } from "./server.js";
import { showMarks, showVerdict } from "./verdicts.js";

export const PERSON = "another person"; // as an opponent

const NO_ADVISER = "no model";
const REPLY_DELAY_MS = 250; // so that each of the opponent's moves can be seen
const MAX_BOARD_HEIGHT_VH = 62;

const nextUpdate = latestOnly();
const nextListing = latestOnly();
let game = null; // { setup, moves, isUnderWay }. The setup has env, options, opponent and seat.
let position = null; // the server's answer from /api/position, as it is on screen

const storageKey = (env) => `board/${env}`;
const isPersonsTurn = (turn) => game.setup.opponent === PERSON || turn === game.setup.seat;
const say = (text) => announce($("standing"), text);

export const setup = () => game.setup;

/** Whether a person has moved in the latest game on this board. */
export const isUnderWay = (env) => Boolean(loadStored(storageKey(env))?.isUnderWay);

export function resume(env) {
  if (game?.setup.env !== env) load(loadStored(storageKey(env)));
}

export function begin(newSetup) {
  load({ setup: newSetup, moves: [], isUnderWay: false });
}

function load(newGame) {
  showLoading();
  game = newGame;
  update();
  listAdvisers();
}

export function showLoading() {
  leave();
  say("Loading…");
}

export function leave() {
  nextUpdate();
  nextListing();
  game = null;
  position = null;
  withdrawMoves();
  showVerdict(null);
  showMarks(null);
  clearCanvas($("board"));
  fillSelect($("adviser"), [NO_ADVISER]);
  announce($("board-caption"), "");
  $("undo").ariaDisabled = true;
}

const listAdvisers = showingErrors($("play-error"), async () => {
  const { env, options } = game.setup;
  const { advisers } = await insist("/api/players", { env, options }, nextListing());
  const before = $("adviser").value;
  fillSelect($("adviser"), [NO_ADVISER, ...advisers], NO_ADVISER, `adviser/${env}`);
  if ($("adviser").value !== before) update();
});

function standing() {
  const { sides, over, winner, to_play: turn } = position;
  const { opponent, seat } = game.setup;
  if (opponent === PERSON && !over) return `${sides[turn]} to move`;
  if (opponent === PERSON) return winner === null ? "A draw" : `${sides[winner]} wins`;
  const you = `You are ${sides[seat]}, against ${opponent}.`;
  if (!over) return `${you} ${turn === seat ? "Your move." : "It is thinking…"}`;
  if (winner === null) return `${you} A draw.`;
  return `${you} ${winner === seat ? "You win!" : "You lose."}`;
}

function draw() {
  const { width, height, caption } = position.scene;
  $("table").style.width = `min(100%, ${(MAX_BOARD_HEIGHT_VH * width) / height}vh)`;
  $("board").style.aspectRatio = width / height;
  drawScene($("board"), position.scene);
  announce($("board-caption"), caption);
  for (const id of ["judge", "hints"]) $(id).parentElement.hidden = !position.has_solver;
}

/** Show the position after `game.moves`. Then offer a person's moves, or play the opponent's. */
async function advance(signal) {
  const { env, options, opponent } = game.setup;
  const board = { env, options, moves: [...game.moves] };
  const adviser = $("adviser").selectedIndex > 0 ? $("adviser").value : null;
  store(storageKey(env), game);
  position = await insist("/api/position", { ...board, model: adviser }, signal, say);
  draw();
  say(standing());

  const lastOwnMove = position.turns.findLastIndex(isPersonsTurn);
  const mover = position.sides[position.turns[lastOwnMove]];
  const isOffering = !position.over && isPersonsTurn(position.to_play);
  $("undo").ariaDisabled = lastOwnMove < 0;
  const wants = (id) => position.has_solver && $(id).checked;
  showVerdict(wants("judge") && lastOwnMove >= 0 ? { board, index: lastOwnMove, mover } : null);
  if (isOffering) offerMoves(position.scene, play);
  showMarks(wants("hints") && !position.over ? { board, isOffering } : null);
  if (position.over) $("standing").scrollIntoView({ block: "nearest" });
  if (position.over || isOffering) return;

  const replying = insist("/api/move", { ...board, model: opponent }, signal, say);
  const [reply] = await Promise.all([replying, sleep(REPLY_DELAY_MS)]);
  signal.throwIfAborted();
  game.moves.push(reply.move);
  await advance(signal);
}

async function update() {
  if (!game) return;
  const signal = nextUpdate();
  try {
    await advance(signal);
  } catch (error) {
    if (signal.aborted) return;
    withdrawMoves();
    say(`This game cannot go on: ${error.message}. Press New game.`);
  }
}

function play(move) {
  game.moves.push(move);
  game.isUnderWay = true;
  withdrawMoves();
  update();
}

/** Go back to before a person's last move. */
function undo() {
  if ($("undo").ariaDisabled === "true") return;
  const turns = position.turns.slice(0, game.moves.length);
  const isMoveUnseen = game.moves.length > turns.length && isPersonsTurn(position.to_play);
  game.moves.length = isMoveUnseen ? turns.length : Math.max(0, turns.findLastIndex(isPersonsTurn));
  game.isUnderWay = turns.slice(0, game.moves.length).some(isPersonsTurn);
  withdrawMoves();
  update();
}

for (const id of ["judge", "hints"]) persist($(id));
for (const id of ["adviser", "judge", "hints"]) $(id).addEventListener("change", update);
$("undo").onclick = undo;
onChange("models", () => game && listAdvisers());
addEventListener("resize", () => position && draw());
