// Shows the view that the address names.

import { $, call, reporting } from "./common.js";
import * as evolve from "./evolve.js";
import * as play from "./play.js";
import * as runs from "./runs.js";

const VIEWS = { evolve, play, runs };

function route() {
  const wanted = Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "evolve";
  for (const [name, view] of Object.entries(VIEWS)) {
    view.leave();
    $(name).hidden = name !== wanted;
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === wanted ? "page" : null;
  }
  scrollTo(0, 0);
  return VIEWS[wanted].enter();
}

reporting(async () => {
  const catalogue = await call("/api/catalogue");
  await Promise.all(Object.values(VIEWS).map((view) => view.prepare(catalogue)));
  addEventListener("hashchange", reporting(route));
  await route();
})();
