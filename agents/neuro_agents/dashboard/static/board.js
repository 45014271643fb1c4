// Playing a board game. The page keeps only the list of moves, and asks the server for everything else.

import { $, element, loadStored, request, showingErrors, store } from "./common.js";
import { drawScene } from "./draw.js";

export const PERSON = "another person"; // as an opponent

const REPLY_DELAY_MS = 250; // so that each of the opponent's moves can be seen
const MAX_BOARD_HEIGHT_VH = 68;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SIDEWAYS_COST = 0.9; // for an arrow key: how much distance to the side counts, compared with distance ahead
const OUTCOME_TEXT = { win: "you win", draw: "it is a draw", loss: "you lose" };

let game = null; // { setup, moves }
let position; // the server's last answer from /api/position
let verdicts; // a promise of the solver's verdicts on the moves in that position
let cursor = { x: 0, y: 0 }; // where the keyboard is on the board
let restoreFocus = false; // whether the keyboard was on a move's button when the buttons were removed
let lastUpdate = 0; // counts the updates, so that one can tell that a newer one has begun, and stop

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const isYourTurn = (turn) => game.setup.opponent === PERSON || turn === game.setup.seat;

/** `setup` has env, options, opponent and seat. A stored game with the same setup is continued, unless `restart`. */
export function begin(setup, restart) {
  const stored = loadStored("board");
  const continues = !restart && JSON.stringify(stored?.setup) === JSON.stringify(setup);
  game = { setup, moves: continues ? stored.moves : [] };
  $("verdict").textContent = "";
  return update();
}

export function leave() {
  game = null;
  lastUpdate++;
}

/** Draw the position after `game.moves`. Then offer your moves, or play the opponent's. */
export async function update() {
  const thisUpdate = ++lastUpdate;
  const isOutdated = () => thisUpdate !== lastUpdate;
  const { env, options, opponent } = game.setup;
  const board = { env, options, moves: [...game.moves] };
  store("board", game);
  restoreFocus ||= $("moves").contains(document.activeElement);
  $("moves").replaceChildren();
  $("undo").ariaDisabled = true;

  const adviser = $("adviser").selectedIndex > 0 ? $("adviser").value : null;
  const response = await request("/api/position", { ...board, model: adviser });
  if (isOutdated()) return;
  position = response;
  draw();
  $("undo").ariaDisabled = false;
  $("standing").textContent = position.scene.caption + resultText();

  if (position.over) {
    if (restoreFocus) $("new-game").focus();
    restoreFocus = false;
  } else if (isYourTurn(position.to_play)) {
    const wantsVerdicts = $("judge").checked || $("hints").checked;
    verdicts = wantsVerdicts ? request("/api/verdicts", board) : Promise.resolve(null);
    await offerMoves(isOutdated);
  } else {
    const [reply] = await Promise.all([request("/api/move", { ...board, model: opponent }), sleep(REPLY_DELAY_MS)]);
    if (isOutdated()) return;
    game.moves.push(reply.move);
    await update();
  }
}

function resultText() {
  if (position.winner === null || game.setup.opponent === PERSON) return "";
  return position.winner === game.setup.seat ? ". Well played!" : ". You lose.";
}

function draw() {
  const { width, height } = position.scene;
  $("table").style.width = `min(100%, ${(MAX_BOARD_HEIGHT_VH * width) / height}vh)`;
  $("board").style.aspectRatio = width / height;
  drawScene($("board"), position.scene);
}

/** A transparent button that lies over a legal move on the canvas. */
function makeMoveButton(move, [corners, name]) {
  const [left, top, right, bottom] = corners;
  const { width, height } = position.scene;
  const percentOf = (length, whole) => `${(100 * length) / whole}%`;
  const button = element("button", { ariaLabel: name, value: move, tabIndex: -1 });
  button.centre = { x: (left + right) / 2, y: (top + bottom) / 2 };
  button.onclick = showingErrors(() => play(button));
  button.style.left = percentOf(left, width);
  button.style.top = percentOf(top, height);
  button.style.width = percentOf(right - left, width);
  button.style.height = percentOf(bottom - top, height);
  return button;
}

async function offerMoves(isOutdated) {
  const buttons = Object.entries(position.scene.targets).map(([move, target]) => makeMoveButton(move, target));
  $("moves").replaceChildren(...buttons);
  const distanceToCursor = ({ x, y }) => Math.hypot(x - cursor.x, y - cursor.y);
  moveCursor(nearest(buttons, distanceToCursor), restoreFocus);
  restoreFocus = false;

  const byMove = await verdicts;
  if (!byMove || isOutdated() || !$("hints").checked) return;
  for (const button of buttons) {
    const { outcome } = byMove[button.value];
    button.className = outcome;
    button.title = outcome;
  }
}

function nearest(buttons, distance) {
  return buttons.reduce((best, other) => (distance(other.centre) < distance(best.centre) ? other : best));
}

/** A roving tabindex: only one move is in the tab order, and the arrow keys reach the others. */
function moveCursor(chosen, takeFocus) {
  for (const button of $("moves").children) button.tabIndex = button === chosen ? 0 : -1;
  cursor = chosen.centre;
  if (takeFocus) chosen.focus({ preventScroll: true });
}

async function play(button) {
  cursor = button.centre;
  const playedIn = game;
  const judged = verdicts.then((byMove) => {
    if (game === playedIn) showVerdict(byMove, button.value); // not after an undo or a new game
  });
  game.moves.push(Number(button.value));
  await Promise.all([judged, update()]);
}

function showVerdict(byMove, move) {
  $("verdict").textContent = $("judge").checked ? verdictText(byMove, move) : "";
}

function verdictText(byMove, move) {
  if (!byMove) return "Your last move: the solver does not reach that far yet.";
  const { outcome, best } = byMove[move];
  const bestOutcome = Object.values(byMove).find((verdict) => verdict.best).outcome;
  let grade = `threw away a ${bestOutcome}`;
  if (best) grade = "was among the best";
  else if (outcome === bestOutcome) grade = "was not the best";
  return `Your last move ${grade}. With perfect play from there, ${OUTCOME_TEXT[outcome]}.`;
}

/** Go back to before your last move. */
export function undo() {
  const yourLastMove = position.turns.findLastIndex(isYourTurn);
  if (yourLastMove < 0 || $("undo").ariaDisabled === "true") return;
  game = { ...game, moves: game.moves.slice(0, yourLastMove) };
  $("verdict").textContent = "";
  return update();
}

/** An arrow key goes to the nearest move in its direction. */
function onKeyDown(event) {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const [dx, dy] = ARROWS[event.key];
  const ahead = ({ x, y }) => (x - cursor.x) * dx + (y - cursor.y) * dy;
  const sideways = ({ x, y }) => Math.abs((x - cursor.x) * dy + (y - cursor.y) * dx);
  const distance = (centre) => ahead(centre) + SIDEWAYS_COST * sideways(centre);
  const candidates = [...$("moves").children].filter((button) => ahead(button.centre) > 0);
  if (candidates.length) moveCursor(nearest(candidates, distance), true);
}

$("moves").onkeydown = onKeyDown;
addEventListener("resize", () => {
  if (game && position) draw();
});
