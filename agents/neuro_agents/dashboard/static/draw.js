// Canvas drawing: shapes, a game's scene, and the image that a network sees.

const GHOST_OPACITY = 0.45;
const CROSSHAIR = { radius: 12, inner: 6, outer: 17, lineWidth: 1.3 };
const DIRECTIONS = [
  [1, 0],
  [-1, 0],
  [0, 1],
  [0, -1],
];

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

export function colour(name) {
  if (!colours.has(name)) colours.set(name, getComputedStyle(document.body).getPropertyValue(`--${name}`));
  return colours.get(name);
}

/** A cleared context, scaled so that a picture of this size fits the canvas. With `cover` it is cropped to fill it. */
export function fittedContext(canvas, width, height, cover = false) {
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

export const clearCanvas = (canvas) => canvas.getContext("2d").reset();

// The kinds of shape in neuro_envs/rendering/scene.py, and "ring" and "curve", which only this page uses.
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
  curve(ctx, x1, y1, x2, y2, bend) {
    ctx.moveTo(x1, y1);
    if (bend) ctx.quadraticCurveTo((x1 + x2) / 2, (y1 + y2) / 2 - bend, x2, y2);
    else ctx.lineTo(x2, y2);
    ctx.lineWidth = 1;
    ctx.stroke();
  },
};

export function drawShape(ctx, kind, colourName, ...geometry) {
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
