// The solver's word on a board: a verdict on a person's last move, and marks on the moves on offer.
// Both follow from the position alone, so they stay right through an undo or a reload.

import { $, announce, isSame, latestOnly, showingErrors } from "./common.js";
import { moveButtons } from "./move_buttons.js";
import { insist } from "./server.js";

const MARKS = "Marks: a full green ring wins, a dotted yellow one draws, a thin red one loses.";
const OUT_OF_REACH = "the position is too large for the solver";

const nextVerdict = latestOnly();
const nextMarks = latestOnly();
let judged = null; // the board just after the move whose verdict is on screen

function verdictText(byMove, move, mover) {
  const { outcome, best } = byMove[move];
  const bestOutcome = Object.values(byMove).find((verdict) => verdict.best).outcome;
  const ending = { win: `${mover} wins`, draw: "it is a draw", loss: `${mover} loses` }[outcome];
  let grade = `threw away a ${bestOutcome}`;
  if (best) grade = "was among the best";
  else if (outcome === bestOutcome) grade = "was not the best";
  return `${grade}. With perfect play from there, ${ending}.`;
}

/** `request` has the `board`, the `index` of a move in it, and the side that made it. With null there is no verdict. */
export async function showVerdict(request) {
  const subject = request && { ...request.board, moves: request.board.moves.slice(0, request.index + 1) };
  if (isSame(subject, judged)) return;
  judged = subject;
  await judge(request, nextVerdict());
}

const judge = showingErrors($("verdict"), async (request, signal) => {
  if (!request) return;
  const { board, index, mover } = request;
  const name = `Move ${index + 1}, by ${mover},`;
  announce($("verdict"), `${name} is being judged…`);
  const byMove = await insist("/api/verdicts", { ...board, moves: board.moves.slice(0, index) }, signal);
  const verdict = byMove ? verdictText(byMove, board.moves[index], mover) : `has no verdict: ${OUT_OF_REACH}.`;
  announce($("verdict"), `${name} ${verdict}`);
});

/** `request` has the `board`, and whether its moves are on offer. With null there are no marks. */
export const showMarks = showingErrors($("marks"), async (request) => {
  const signal = nextMarks();
  if (!request) return;
  announce($("marks"), request.isOffering ? "The solver is marking your moves…" : "The marks come with your move.");
  if (!request.isOffering) return;
  const buttons = moveButtons();
  const byMove = await insist("/api/verdicts", request.board, signal);
  announce($("marks"), byMove ? MARKS : `No marks yet: ${OUT_OF_REACH}.`);
  for (const button of byMove ? buttons : []) {
    const { outcome } = byMove[button.value];
    button.className = outcome;
    button.title = outcome;
  }
});
