// Playing on a board. The page keeps the list of moves, and the server says all the rest.

import { $, call, element, keep, recall, reporting } from "./common.js";
import { drawScene } from "./draw.js";

const REPLY_PAUSE = 250; // milliseconds, so that each of the opponent's moves can be seen
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const WITH_PERFECT_PLAY = { win: "you win", draw: "it is a draw", loss: "you lose" };

let game = null, position, verdicts, cursor = [0, 0], keepsFocus = false;
let latest = 0; // numbers the updates, so that one that is overtaken stops

/** `setup` has env, options, rival and seat. The game that was under way with that setup goes on, unless `anew`. */
export function begin(setup, anew) {
  const before = recall("board");
  const goesOn = !anew && JSON.stringify(before?.setup) === JSON.stringify(setup);
  game = { setup, moves: goesOn ? before.moves : [] };
  $("verdict").textContent = "";
  return update();
}

export function leave() {
  game = null;
  latest++;
}

const isYours = (turn) => game.setup.rival === "another person" || turn === game.setup.seat;

export async function update() {
  const mine = ++latest;
  const { env, options, rival, seat } = game.setup;
  const board = { env, options, moves: [...game.moves] };
  keep("board", game);
  keepsFocus ||= $("moves").contains(document.activeElement);
  $("moves").replaceChildren();
  $("undo").ariaDisabled = true;
  const seen = await call("/api/position", { ...board, model: $("adviser").selectedIndex > 0 ? $("adviser").value : null });
  if (mine !== latest) return;
  position = seen;
  draw();
  $("undo").ariaDisabled = false;
  const result = seen.winner === null || rival === "another person" ? "" : seen.winner === seat ? ". Well played!" : ". You lose.";
  $("standing").textContent = seen.scene.caption + result;
  if (seen.over) {
    if (keepsFocus) $("new-game").focus();
    keepsFocus = false;
  } else if (isYours(seen.to_play)) {
    verdicts = $("judge").checked || $("hints").checked ? call("/api/verdicts", board) : Promise.resolve(null);
    await offerMoves(mine);
  } else {
    const [{ move }] = await Promise.all([call("/api/move", { ...board, model: rival }), new Promise((done) => setTimeout(done, REPLY_PAUSE))]);
    if (mine !== latest) return;
    game.moves.push(move);
    await update();
  }
}

function draw() {
  const { width, height } = position.scene;
  $("table").style.width = `min(100%, ${(68 * width) / height}vh)`;
  $("board").style.aspectRatio = width / height;
  drawScene($("board"), position.scene);
}

async function offerMoves(mine) {
  const { width, height, targets } = position.scene;
  const buttons = Object.entries(targets).map(([move, [[left, top, right, bottom], ariaLabel]]) => {
    const centre = [(left + right) / 2, (top + bottom) / 2];
    const button = element("button", { ariaLabel, value: move, tabIndex: -1, centre, onclick: reporting(() => play(button)) });
    const share = (length, whole) => `${(100 * length) / whole}%`;
    Object.assign(button.style, { left: share(left, width), top: share(top, height), width: share(right - left, width), height: share(bottom - top, height) });
    return button;
  });
  $("moves").replaceChildren(...buttons);
  select(nearest(buttons, ([x, y]) => Math.hypot(x - cursor[0], y - cursor[1])), keepsFocus);
  keepsFocus = false;
  const known = await verdicts;
  if (known && mine === latest && $("hints").checked) {
    for (const button of buttons) button.className = button.title = known[button.value].outcome;
  }
}

const nearest = (buttons, distance) => buttons.reduce((best, other) => (distance(other.centre) < distance(best.centre) ? other : best));

/** One move is in the tab order, and the arrow keys reach the others. */
function select(chosen, focus) {
  for (const button of $("moves").children) button.tabIndex = button === chosen ? 0 : -1;
  cursor = chosen.centre;
  if (focus) chosen.focus({ preventScroll: true });
}

async function play(button) {
  cursor = button.centre;
  const [asked, playing] = [verdicts, game];
  game.moves.push(Number(button.value));
  await Promise.all([asked.then((all) => playing === game && judge(all, button.value)), update()]);
}

function judge(all, move) {
  let text = "Your last move: the solver does not reach that far yet.";
  if (all) {
    const { outcome, best } = all[move];
    const possible = Object.values(all).find((verdict) => verdict.best).outcome;
    const grade = best ? "was among the best" : outcome === possible ? "was not the best" : `threw away a ${possible}`;
    text = `Your last move ${grade}. With perfect play from there, ${WITH_PERFECT_PLAY[outcome]}.`;
  }
  $("verdict").textContent = $("judge").checked ? text : "";
}

/** Back to before your last move. */
export function undo() {
  const last = position.turns.findLastIndex(isYours);
  if (last < 0 || $("undo").ariaDisabled === "true") return;
  game = { ...game, moves: game.moves.slice(0, last) };
  $("verdict").textContent = "";
  return update();
}

$("moves").onkeydown = (event) => {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const [dx, dy] = ARROWS[event.key];
  const ahead = ([x, y]) => (x - cursor[0]) * dx + (y - cursor[1]) * dy;
  const aside = ([x, y]) => Math.abs((x - cursor[0]) * dy + (y - cursor[1]) * dx);
  const beyond = [...$("moves").children].filter((button) => ahead(button.centre) > 0);
  if (beyond.length) select(nearest(beyond, (centre) => ahead(centre) + 0.9 * aside(centre)), true);
};
addEventListener("resize", () => game && position && draw());
