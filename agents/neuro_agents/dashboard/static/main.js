// The entry point: it prepares the views, and shows the one that the URL's hash names.

import { $, announce } from "./common.js";
import * as evolve from "./evolve.js";
import * as play from "./play.js";
import * as runs from "./runs.js";
import { connect, onChange, state } from "./server.js";

// Each view has prepare(), which is called once, and enter() and leave().
const VIEWS = { evolve, play, runs };

function route() {
  const hash = location.hash.slice(1);
  const current = Object.hasOwn(VIEWS, hash) ? hash : "evolve";
  for (const [name, view] of Object.entries(VIEWS)) {
    view.leave();
    $(name).hidden = name !== current;
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  scrollTo(0, 0);
  VIEWS[current].enter();
}

function showConnection() {
  announce($("notice"), state.online ? "" : "The server does not answer. The page will go on when it is back.");
}

await connect((failure) => announce($("notice"), failure));
onChange("online", showConnection);
showConnection();
for (const view of Object.values(VIEWS)) view.prepare();
$("starting").remove();
addEventListener("hashchange", route);
route();
