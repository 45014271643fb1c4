// Drawing a network with its activations, as network_view.py describes it.

import { drawShape, fittedContext } from "./draw.js";

// A network's picture, in units of its own that are scaled to the canvas.
const NETWORK_WIDTH = 420;
const MARGIN = { left: 14, leftWithNames: 96, right: 24, rightWithNames: 68, vertical: 12 };
const NEURON = { maxSpacing: 40, minRadius: 1.6, maxRadius: 8, radiusPerSpacing: 0.42, ringGap: 4 };
const LABEL = { size: 11, leftGap: 14, rightGap: 17 };
const LINK = { minOpacity: 0.06, minOpacityIfSparse: 0.3, opacityRange: 0.7 };
const BEND = 14; // of a link, for each column that it skips, so as not to seem to pass through that column's neurons
const CROWDED_LINKS = 400; // with more than this, the weak ones are left out.
const SPARSE_LINKS = 80; // with no more than this, even the idle ones are plain to see
const WEAK_SIGNAL = 0.1;

/** Red is positive and blue negative. A link shows the signal along it: its weight times its input. */
export function drawNetwork(canvas, frame, links) {
  const height = (NETWORK_WIDTH * canvas.clientHeight) / canvas.clientWidth || 1;
  const ctx = fittedContext(canvas, NETWORK_WIDTH, height);
  const layers = layOut(frame, height);
  drawLinks(ctx, links, layers);
  layers.forEach((neurons, layer) => {
    const isInput = layer === 0;
    const isOutput = layer === layers.length - 1;
    neurons.forEach((neuron, index) => {
      drawNeuron(ctx, neuron, {
        inputName: isInput && frame.names[index],
        actionName: isOutput && frame.actions[index],
        isChosen: isOutput && index === frame.chosen,
        isMemory: layer === frame.memory,
      });
    });
  });
}

/** For each layer, each neuron's place and radius, and its activation scaled into [-1, 1]. */
function layOut({ neurons, names, actions }, height) {
  const left = names.length ? MARGIN.leftWithNames : MARGIN.left;
  const right = NETWORK_WIDTH - (actions.length ? MARGIN.rightWithNames : MARGIN.right);
  return neurons.map((values, layer) => {
    const x = left + ((right - left) * layer) / Math.max(1, neurons.length - 1);
    const spacing = Math.min((height - MARGIN.vertical) / values.length, NEURON.maxSpacing);
    const radius = Math.max(NEURON.minRadius, Math.min(NEURON.maxRadius, spacing * NEURON.radiusPerSpacing));
    const largest = Math.max(1, ...values.map(Math.abs));
    return values.map((value, index) => {
      const y = height / 2 + spacing * (index - (values.length - 1) / 2);
      return { x, y, radius, activation: value / largest };
    });
  });
}

function signalColour(signal) {
  if (signal > 0) return "first";
  return signal < 0 ? "second" : "muted";
}

function drawLinks(ctx, links, layers) {
  for (const [[sourceLayer, sourceIndex], [targetLayer, targetIndex], weight] of links) {
    const source = layers[sourceLayer][sourceIndex];
    const target = layers[targetLayer][targetIndex];
    const signal = weight * source.activation;
    if (links.length > CROWDED_LINKS && Math.abs(signal) < WEAK_SIGNAL) continue;
    const minOpacity = links.length > SPARSE_LINKS ? LINK.minOpacity : LINK.minOpacityIfSparse;
    const bend = BEND * (targetLayer - sourceLayer - 1);
    ctx.globalAlpha = minOpacity + LINK.opacityRange * Math.abs(signal);
    drawShape(ctx, "curve", signalColour(signal), source.x, source.y, target.x, target.y, bend);
  }
}

function drawNeuron(ctx, { x, y, radius, activation }, { inputName, actionName, isChosen, isMemory }) {
  ctx.globalAlpha = 1;
  if (isMemory) {
    ctx.lineWidth = 1;
    drawShape(ctx, "ring", "violet", x + 1.3 * radius, y, 0.8 * radius);
  }
  drawShape(ctx, "disc", "faint", x, y, radius);
  if (inputName) {
    ctx.textAlign = "right";
    drawShape(ctx, "text", "muted", x - LABEL.leftGap, y, LABEL.size, inputName);
  }
  if (actionName) {
    ctx.textAlign = "left";
    drawShape(ctx, "text", "muted", x + LABEL.rightGap, y, LABEL.size, actionName);
  }
  if (isChosen) {
    ctx.lineWidth = 2;
    drawShape(ctx, "ring", "good", x, y, radius + NEURON.ringGap);
  }
  ctx.globalAlpha = Math.abs(activation);
  drawShape(ctx, "disc", activation > 0 ? "first" : "second", x, y, radius);
}
