// The legal moves on a board, as transparent buttons over its canvas, for the pointer and the keyboard.

import { $, element } from "./common.js";

const SIDEWAYS_COST = 0.9; // for Up and Down: how much distance to the side counts, compared with distance ahead

let cursor = { x: 0, y: 0 }; // where the keyboard is on the board

export const moveButtons = () => [...$("moves").children];

/** A long target gets pointed ends, so that those which meet at a corner, as edges do, share it out evenly. */
function outline(width, height) {
  if (width === height) return "none";
  const point = (50 * Math.min(width, height)) / Math.max(width, height);
  const corners = [
    [0, 50],
    [point, 0],
    [100 - point, 0],
    [100, 50],
    [100 - point, 100],
    [point, 100],
  ];
  const pairs = corners.map(([along, across]) => (width > height ? `${along}% ${across}%` : `${across}% ${along}%`));
  return `polygon(${pairs.join(", ")})`;
}

function makeButton(scene, move, [corners, name], onMove) {
  const [left, top, right, bottom] = corners;
  const percentOf = (length, whole) => `${(100 * length) / whole}%`;
  const button = element("button", { ariaLabel: name, value: move, tabIndex: -1 });
  button.centre = { x: (left + right) / 2, y: (top + bottom) / 2 };
  button.onclick = () => {
    cursor = button.centre;
    onMove(Number(move));
  };
  button.style.left = percentOf(left, scene.width);
  button.style.top = percentOf(top, scene.height);
  button.style.width = percentOf(right - left, scene.width);
  button.style.height = percentOf(bottom - top, scene.height);
  const spansBoard = right - left >= scene.width || bottom - top >= scene.height; // as a column does
  if (!spansBoard) button.style.clipPath = outline(right - left, bottom - top);
  return button;
}

/** The buttons are in reading order. */
export function offerMoves(scene, onMove) {
  const buttons = Object.entries(scene.targets).map(([move, target]) => makeButton(scene, move, target, onMove));
  buttons.sort((one, other) => one.centre.y - other.centre.y || one.centre.x - other.centre.x);
  withdrawMoves();
  $("moves").append(...buttons);
  const distanceToCursor = ({ x, y }) => Math.hypot(x - cursor.x, y - cursor.y);
  moveCursor(nearest(buttons, distanceToCursor), document.activeElement === $("moves"));
}

/** The keyboard's focus waits on the board, where a further Enter does nothing. */
export function withdrawMoves() {
  if ($("moves").contains(document.activeElement)) $("moves").focus({ preventScroll: true });
  $("moves").replaceChildren();
}

function nearest(buttons, distance) {
  return buttons.reduce((best, other) => (distance(other.centre) < distance(best.centre) ? other : best));
}

/** A roving tabindex: only one move is in the tab order, and the arrow keys reach the others. */
function moveCursor(chosen, takeFocus) {
  for (const button of moveButtons()) button.tabIndex = button === chosen ? 0 : -1;
  cursor = chosen.centre;
  if (takeFocus) chosen.focus({ preventScroll: true });
}

/** The nearest move above (-1) or below (1), if there is one. */
function vertically({ centre }, direction) {
  const ahead = ({ y }) => (y - centre.y) * direction;
  const candidates = moveButtons().filter((button) => ahead(button.centre) > 0);
  const distance = (other) => ahead(other) + SIDEWAYS_COST * Math.abs(other.x - centre.x);
  return candidates.length ? nearest(candidates, distance) : null;
}

// Left and Right go on from one row to the next, so they alone reach every move.
const ARROWS = {
  ArrowLeft: (button) => button.previousElementSibling,
  ArrowRight: (button) => button.nextElementSibling,
  ArrowUp: (button) => vertically(button, -1),
  ArrowDown: (button) => vertically(button, 1),
};

$("moves").onkeydown = (event) => {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const next = event.target.centre && ARROWS[event.key](event.target);
  if (next) moveCursor(next, true);
};
