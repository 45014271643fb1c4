// The entry point: it prepares the views, and shows the one that the URL's hash names.

import { $, request, showingErrors } from "./common.js";
import * as evolve from "./evolve.js";
import * as play from "./play.js";
import * as runs from "./runs.js";

// Each view has prepare(catalogue), which is called once, and enter() and leave().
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
  return VIEWS[current].enter();
}

async function main() {
  const catalogue = await request("/api/catalogue");
  await Promise.all(Object.values(VIEWS).map((view) => view.prepare(catalogue)));
  addEventListener("hashchange", showingErrors(route));
  await route();
}

showingErrors(main)();
