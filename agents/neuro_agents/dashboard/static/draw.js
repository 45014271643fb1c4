// Scenes, networks and vision grids on a canvas.

const colours = new Map();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  colours.clear();
  dispatchEvent(new Event("resize"));
});

function colour(name) {
  if (!colours.has(name)) colours.set(name, getComputedStyle(document.body).getPropertyValue(`--${name}`));
  return colours.get(name);
}

/** A cleared context in which a picture of this size fills the canvas, or with `cover` overflows it. */
function fitted(canvas, width, height, cover = false) {
  const [wide, high] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== wide || canvas.height !== high) Object.assign(canvas, { width: wide, height: high });
  const pen = canvas.getContext("2d");
  pen.reset();
  const scale = (cover ? Math.max : Math.min)(wide / width, high / height);
  pen.setTransform(scale, 0, 0, scale, (wide - scale * width) / 2, (high - scale * height) / 2);
  return Object.assign(pen, { lineCap: "round", textAlign: "center", textBaseline: "middle" });
}

function shape(pen, [kind, name, x, y, ...rest]) {
  pen.fillStyle = pen.strokeStyle = colour(name);
  pen.beginPath();
  if (kind === "text") {
    pen.font = `600 ${rest[0]}px system-ui, sans-serif`;
    pen.fillText(rest[1], x, y);
  } else if (kind === "line") {
    pen.moveTo(x, y);
    pen.lineTo(rest[0], rest[1]);
    pen.lineWidth = rest[2];
    pen.stroke();
  } else {
    if (kind === "box") pen.roundRect(x, y, rest[0] - x, rest[1] - y, rest[2]);
    else pen.arc(x, y, rest[0], 0, 2 * Math.PI);
    kind === "ring" ? pen.stroke() : pen.fill();
  }
}

export function drawScene(canvas, scene, { ghost, sights, crop } = {}) {
  const pen = fitted(canvas, scene.width, scene.height, crop && scene.figure > 0);
  const split = scene.shapes.length - scene.figure;
  for (const item of scene.shapes.slice(0, split)) shape(pen, item);
  if (ghost?.figure && (!ghost.over || ghost.success)) {
    pen.globalAlpha = 0.45;
    const [kind, , ...place] = ghost.shapes.at(-ghost.figure);
    shape(pen, [kind, "ink", ...place]);
    pen.globalAlpha = 1;
  }
  for (const item of scene.shapes.slice(split)) shape(pen, item);
  for (const [x, y] of sights ? scene.sights : []) {
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      shape(pen, ["line", "ink", x + 6 * dx, y + 6 * dy, x + 17 * dx, y + 17 * dy, 1.3]);
    }
    shape(pen, ["ring", "ink", x, y, 12]);
  }
}

/** Red is positive and blue negative. A link shows what passes along it. */
export function drawNetwork(canvas, { neurons, names, actions, chosen }, links) {
  const [width, height] = [420, (420 * canvas.clientHeight) / canvas.clientWidth || 1];
  const pen = fitted(canvas, width, height);
  const left = names.length ? 96 : 14;
  const x = (layer) => left + ((width - (actions.length ? 52 : 24) - left) * layer) / Math.max(1, neurons.length - 1);
  const gap = (layer) => Math.min((height - 12) / neurons[layer].length, 40);
  const y = (layer, k) => height / 2 + gap(layer) * (k - (neurons[layer].length - 1) / 2);
  const strengths = neurons.map((values) => {
    const largest = Math.max(1, ...values.map(Math.abs));
    return values.map((value) => value / largest);
  });
  links.forEach((rows, k) => rows.forEach((row, to) => row.forEach((weight, from) => {
    const layer = neurons.length - 1 - links.length + k;
    if (row.length !== neurons[layer]?.length) return;
    const signal = weight * strengths[layer][from];
    if (to >= neurons[layer + 1].length || (Math.abs(signal) < 0.1 && row.length * rows.length > 300)) return;
    pen.globalAlpha = 0.06 + 0.7 * Math.abs(signal);
    shape(pen, ["line", signal > 0 ? "first" : signal < 0 ? "second" : "muted", x(layer), y(layer, from), x(layer + 1), y(layer + 1, to), 1]);
  })));
  strengths.forEach((values, layer) => values.forEach((value, k) => {
    const place = [x(layer), y(layer, k), Math.max(1.6, Math.min(8, gap(layer) * 0.42))];
    pen.globalAlpha = 1;
    shape(pen, ["disc", "faint", ...place]);
    if (layer === 0 && names[k]) {
      pen.textAlign = "right";
      shape(pen, ["text", "muted", left - 14, place[1], 11, names[k]]);
    }
    if (layer === neurons.length - 1 && actions[k]) {
      pen.textAlign = "left";
      shape(pen, ["text", "muted", place[0] + 17, place[1], 11, actions[k]]);
    }
    if (layer === neurons.length - 1 && k === chosen) {
      pen.lineWidth = 2;
      shape(pen, ["ring", "good", place[0], place[1], place[2] + 4]);
    }
    pen.globalAlpha = Math.abs(value);
    shape(pen, ["disc", value > 0 ? "first" : "second", ...place]);
  }));
}

/** Planes of digits, each in its own colour. */
export function drawVision(canvas, planes) {
  const [rows, columns] = [planes[0].length, planes[0][0].length];
  const pen = fitted(canvas, columns, rows);
  const gap = rows > 30 ? -0.1 : 0.08;
  shape(pen, ["box", "page", 0, 0, columns, rows, 0]);
  planes.forEach((plane, k) => {
    pen.fillStyle = colour(["ink", "first", "faint"][k]);
    plane.forEach((row, y) => [...row].forEach((digit, x) => {
      pen.globalAlpha = digit / 9;
      if (digit > 0) pen.fillRect(x + gap, y + gap, 1 - 2 * gap, 1 - 2 * gap);
    }));
  });
}
