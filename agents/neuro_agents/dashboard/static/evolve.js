// The Evolve view. Its parts are the form, the training's progress, the viewer with its playlist, and the models.

import * as models from "./models.js";
import * as playlist from "./playlist.js";
import * as progress from "./progress.js";
import { setTrainingShown } from "./server.js";
import * as form from "./training_form.js";

export function prepare() {
  for (const part of [form, progress, playlist, models]) part.prepare();
}

export function enter() {
  setTrainingShown(true);
  playlist.start();
}

export function leave() {
  setTrainingShown(false);
  playlist.stop();
}
