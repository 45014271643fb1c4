// Canvas drawing: a game's scene, a network with its activations, and the image that a network sees.

const GHOST_OPACITY = 0.45;
const CROSSHAIR = { radius: 12, inner: 6, outer: 17, lineWidth: 1.3 };
const DIRECTIONS = [
  [1, 0],
  [-1, 0],
  [0, 1],
  [0, -1],
];

// A network's picture, in units of its own that are scaled to the canvas.
const NETWORK_WIDTH = 420;
const MARGIN = { left: 14, leftWithNames: 96, right: 24, rightWithNames: 52, vertical: 12 };
const NEURON = { maxSpacing: 40, minRadius: 1.6, maxRadius: 8, radiusPerSpacing: 0.42, ringGap: 4 };
const LABEL = { size: 11, leftGap: 14, rightGap: 17 };
const LINK = { minOpacity: 0.06, opacityRange: 0.7 };
const CROWDED_LINKS = 300; // between two layers. With more than this, the weak ones are left out.
const WEAK_SIGNAL = 0.1;

// An image observation. The gaps are fractions of a pixel.
const PLANE_COLOURS = ["ink", "first", "faint"];
const MAX_DIGIT = 9;
const MAX_GRID_ROWS = 30; // a larger image is drawn as a picture, without grid lines
const GRID_GAP = 0.08;
const PICTURE_GAP = -0.1; // an overlap, which hides the seams

// Colours are named by style.css's variables. Reading them is slow, so they are cached until the theme changes.
const colours = new Map();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  colours.clear();
  dispatchEvent(new Event("resize")); // every view redraws on this
});

function colour(name) {
  if (!colours.has(name)) colours.set(name, getComputedStyle(document.body).getPropertyValue(`--${name}`));
  return colours.get(name);
}

/** A cleared context, scaled so that a picture of this size fits the canvas. With `cover` it is cropped to fill it. */
function fittedContext(canvas, width, height, cover = false) {
  const pixelWidth = Math.round(canvas.clientWidth * devicePixelRatio);
  const pixelHeight = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== pixelWidth || canvas.height !== pixelHeight) {
    canvas.width = pixelWidth;
    canvas.height = pixelHeight;
  }
  const ctx = canvas.getContext("2d");
  ctx.reset();
  const scales = [pixelWidth / width, pixelHeight / height];
  const scale = cover ? Math.max(...scales) : Math.min(...scales);
  ctx.setTransform(scale, 0, 0, scale, (pixelWidth - scale * width) / 2, (pixelHeight - scale * height) / 2);
  ctx.lineCap = "round";
  ctx.textAlign = "center";
  ctx.textBaseline = "middle";
  return ctx;
}

// The kinds of shape in neuro_envs/rendering/scene.py, and "ring", which only this page uses.
const SHAPES = {
  text(ctx, x, y, size, words) {
    ctx.font = `600 ${size}px system-ui, sans-serif`;
    ctx.fillText(words, x, y);
  },
  line(ctx, x1, y1, x2, y2, width) {
    ctx.moveTo(x1, y1);
    ctx.lineTo(x2, y2);
    ctx.lineWidth = width;
    ctx.stroke();
  },
  box(ctx, left, top, right, bottom, rounding) {
    ctx.roundRect(left, top, right - left, bottom - top, rounding);
    ctx.fill();
  },
  disc(ctx, x, y, radius) {
    ctx.arc(x, y, radius, 0, 2 * Math.PI);
    ctx.fill();
  },
  ring(ctx, x, y, radius) {
    ctx.arc(x, y, radius, 0, 2 * Math.PI);
    ctx.stroke();
  },
};

function drawShape(ctx, kind, colourName, ...geometry) {
  ctx.fillStyle = colour(colourName);
  ctx.strokeStyle = colour(colourName);
  ctx.beginPath();
  SHAPES[kind](ctx, ...geometry);
}

/** `ghost` is another player's scene. `sights` marks what the observation measures. `crop` fills the canvas. */
export function drawScene(canvas, scene, { ghost, sights, crop } = {}) {
  const ctx = fittedContext(canvas, scene.width, scene.height, crop && scene.figure > 0);
  // The last `figure` shapes are the player. The ghost goes behind those, and in front of the rest.
  const playerStart = scene.shapes.length - scene.figure;
  for (const shape of scene.shapes.slice(0, playerStart)) drawShape(ctx, ...shape);
  if (ghost?.figure && (!ghost.over || ghost.success)) drawGhost(ctx, ghost);
  for (const shape of scene.shapes.slice(playerStart)) drawShape(ctx, ...shape);
  if (sights) {
    for (const [x, y] of scene.sights) drawCrosshair(ctx, x, y);
  }
}

function drawGhost(ctx, scene) {
  const [kind, _colour, ...geometry] = scene.shapes.at(-scene.figure);
  ctx.globalAlpha = GHOST_OPACITY;
  drawShape(ctx, kind, "ink", ...geometry);
  ctx.globalAlpha = 1;
}

function drawCrosshair(ctx, x, y) {
  const { radius, inner, outer, lineWidth } = CROSSHAIR;
  for (const [dx, dy] of DIRECTIONS) {
    drawShape(ctx, "line", "ink", x + inner * dx, y + inner * dy, x + outer * dx, y + outer * dy, lineWidth);
  }
  drawShape(ctx, "ring", "ink", x, y, radius);
}

/** Red is positive and blue negative. A link shows the signal along it: its weight times its input. */
export function drawNetwork(canvas, frame, links) {
  const height = (NETWORK_WIDTH * canvas.clientHeight) / canvas.clientWidth || 1;
  const ctx = fittedContext(canvas, NETWORK_WIDTH, height);
  const layers = layOut(frame, height);
  const firstLinked = layers.length - 1 - links.length; // the links are those of the last layers
  links.forEach((weights, index) => {
    drawLinks(ctx, weights, layers[firstLinked + index], layers[firstLinked + index + 1]);
  });
  layers.forEach((neurons, layer) => {
    const isInput = layer === 0;
    const isOutput = layer === layers.length - 1;
    neurons.forEach((neuron, index) => {
      drawNeuron(ctx, neuron, {
        inputName: isInput && frame.names[index],
        actionName: isOutput && frame.actions[index],
        isChosen: isOutput && index === frame.chosen,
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

/** `weights` has a row for each of `targets`, and a column for each of `sources`. */
function drawLinks(ctx, weights, sources, targets) {
  weights.forEach((row, targetIndex) => {
    const target = targets?.[targetIndex];
    if (!target || row.length !== sources?.length) return;
    const isCrowded = row.length * weights.length > CROWDED_LINKS;
    sources.forEach((source, sourceIndex) => {
      const signal = row[sourceIndex] * source.activation;
      if (isCrowded && Math.abs(signal) < WEAK_SIGNAL) return;
      ctx.globalAlpha = LINK.minOpacity + LINK.opacityRange * Math.abs(signal);
      drawShape(ctx, "line", signalColour(signal), source.x, source.y, target.x, target.y, 1);
    });
  });
}

function drawNeuron(ctx, { x, y, radius, activation }, { inputName, actionName, isChosen }) {
  ctx.globalAlpha = 1;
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

/** Draw an image's planes on top of each other, each in its own colour. A row is a string with a digit per pixel. */
export function drawVision(canvas, planes) {
  const [firstPlane] = planes;
  const rows = firstPlane.length;
  const columns = firstPlane[0].length;
  const ctx = fittedContext(canvas, columns, rows);
  const gap = rows > MAX_GRID_ROWS ? PICTURE_GAP : GRID_GAP;
  const size = 1 - 2 * gap;
  drawShape(ctx, "box", "page", 0, 0, columns, rows, 0);
  planes.forEach((plane, index) => {
    ctx.fillStyle = colour(PLANE_COLOURS[index]);
    plane.forEach((row, y) => {
      [...row].forEach((digit, x) => {
        ctx.globalAlpha = digit / MAX_DIGIT;
        if (digit > 0) ctx.fillRect(x + gap, y + gap, size, size);
      });
    });
  });
}
