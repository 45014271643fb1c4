// The server's training: its status and its buttons, its goal and budget, and its charts.

import { Chart } from "./chart.js";
import { $, announce, downloadUrl, figure, percent, showingErrors } from "./common.js";
import * as playlist from "./playlist.js";
import { onChange, refreshTraining, request, state } from "./server.js";

const replay = (generation) => playlist.select({ generation });
const charts = {
  fitness: new Chart($("fitness-chart"), { onPick: replay }),
  champion: new Chart($("champion-chart"), { onPick: replay }),
  success: new Chart($("success-chart"), { onPick: replay, asPercent: true }),
};

function statusText({ status, paced, generations, result, error }) {
  const texts = {
    starting: "Loading and compiling…",
    running: `Training${paced ? ", slowed to last up to a minute" : " at full speed"}: generation ${generations}.`,
    pausing: "Pausing after this generation…",
    paused: `Paused after generation ${generations}.`,
    stopping: "Stopping after this generation…",
    testing: "Training is over. Testing the champion…",
    ended: result,
    failed: `Failed: ${error}`,
  };
  return texts[status];
}

function drawControls(training) {
  const canSteer = ["starting", "running", "pausing", "paused"].includes(training?.status);
  $("training-title").textContent = training?.explanation?.title ?? training?.form.request.env ?? "No training yet";
  announce($("status"), training ? statusText(training) : "Press Start, and watch random networks learn.");
  $("controls").hidden = !training?.active;
  $("pause").textContent = training?.paused_at === null ? "Pause" : "Resume";
  $("pause").disabled = !canSteer;
  $("stop").disabled = !canSteer;
  $("step").disabled = !["pausing", "paused"].includes(training?.status);
  $("hurry").disabled = !canSteer || !training.paced;
}

function drawFigures(training, last) {
  const { rules, successes, budget } = training.explanation;
  $("rules").textContent = rules;
  const figures = last && `${percent(last.validation_success)} ${successes}, fitness ${figure(last.fitness)}`;
  $("best").textContent = figures ?? "";
  $("best-bar").value = last?.validation_success ?? 0;
  $("budget-title").textContent = `Budget: ${budget}`;
  $("budget").textContent = `${Math.round(100 * (last?.budget_used ?? 0))}% used`;
  $("budget-bar").value = last?.budget_used ?? 0;
  $("replay-number").max = training.generations;
  $("replay-number").placeholder = `1 to ${training.generations}`;
}

function drawCharts({ successes, goal_success: goal }, records) {
  const xs = records.map((record) => record.generation);
  const line = (label, colour, key) => ({ label, colour, xs, ys: records.map((record) => record[key]) });
  const goalLine = { label: "goal", colour: "muted", xs, ys: xs.map(() => goal), dashed: true };
  const x = "generation";
  charts.fitness.draw("Each generation's fitness", x, [line("best", "first", "best"), line("mean", "second", "mean")]);
  charts.champion.draw("The champion's fitness", x, [line("in validation", "violet", "fitness")]);
  const success = line("rate", "good", "validation_success");
  charts.success.draw(`The champion's ${successes}`, x, goal === null ? [success] : [success, goalLine]);
}

function drawDownload() {
  const model = `runs/${state.training?.name}`;
  $("download").hidden = !state.models.some(({ name }) => name === model);
  $("download").href = downloadUrl(model);
  $("download").textContent = `Download ${model}`;
}

function draw() {
  const { training, records } = state;
  drawControls(training);
  drawDownload();
  $("progress").hidden = !training?.explanation;
  if (!training?.explanation) return;
  drawFigures(training, records.at(-1));
  drawCharts(training.explanation, records);
}

const sendCommand = showingErrors($("training-error"), async (command) => {
  await request(`/api/training/${command}`, {});
  await refreshTraining();
});

export function prepare() {
  $("pause").onclick = () => sendCommand(state.training.paused_at === null ? "pause" : "resume");
  for (const command of ["step", "hurry", "stop"]) $(command).onclick = () => sendCommand(command);
  $("replay").onsubmit = (event) => {
    event.preventDefault();
    replay(Number($("replay-number").value));
  };
  onChange("training", () => announce($("training-error"), ""));
  onChange("training", draw);
  onChange("models", drawDownload);
  draw();
}
