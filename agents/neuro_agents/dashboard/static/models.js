// The Models card: watch a model, evolve further from it, download it, or upload another.

import { $, announce, downloadUrl, element, showingErrors } from "./common.js";
import * as playlist from "./playlist.js";
import { onChange, refreshModels, request, state } from "./server.js";
import * as form from "./training_form.js";

const chosenModel = () => state.models.find(({ name }) => name === $("model").value);

function listModels(chosen = $("model").value) {
  const makeGroup = ({ name: game }) => {
    const options = state.models.filter(({ env }) => env === game).map(({ name }) => new Option(name, name));
    return options.length ? [element("optgroup", { label: game }, ...options)] : [];
  };
  const before = $("model").value;
  $("model").replaceChildren(...state.catalogue.games.flatMap(makeGroup));
  if (state.models.some(({ name }) => name === chosen)) $("model").value = chosen;
  if ($("model").value !== before) showModel();
}

/** A model plays the level that it was trained on, unless the user chooses another. */
function showModel() {
  const { name, env, envs } = chosenModel();
  const makeOption = (level) => new Option(level === env ? `${level}, its own` : level, level, false, level === env);
  $("model-env").replaceChildren(...envs.map(makeOption));
  $("model-env").parentElement.hidden = envs.length < 2;
  $("download-model").href = downloadUrl(name);
}

/** Choose a model, and show it on its own level. */
export function watch(model) {
  listModels(model);
  showModel();
  playlist.select({ model, env: $("model-env").value });
}

async function upload() {
  const [file] = $("file").files;
  if (!file) return;
  const { accepted, max_bytes: maxBytes } = state.catalogue.uploads;
  announce($("upload-note"), `Uploading ${file.name}…`);
  try {
    if (file.size > maxBytes) throw new Error(`${file.name} has more than ${maxBytes / 2 ** 20} MB. ${accepted}`);
    const query = new URLSearchParams({ name: file.name, env: form.chosenGame() });
    const { name } = await request(`/api/uploads?${query}`, file);
    await refreshModels();
    watch(name);
  } finally {
    announce($("upload-note"), "");
    $("file").value = ""; // or choosing the same file again would fire no event
  }
}

export function prepare() {
  listModels(form.chosenGame());
  onChange("models", listModels);
  $("model").onchange = showModel;
  $("watch").onclick = () => playlist.select({ model: $("model").value, env: $("model-env").value });
  $("go-on").onclick = () => form.startFrom($("model").value, $("model-env").value);
  $("upload").onclick = () => $("file").click();
  $("file").onchange = showingErrors($("model-error"), upload);
}
