// A line chart of progress records, drawn as SVG.

const MAX_POINTS = 800; // of one line
const ROUND_FACTORS = [1, 2, 2.5, 5, 10];

// In pixels.
const MARGIN = { left: 38, right: 14, top: 26, bottom: 32 };
const TICK_SPACING = { x: 80, y: 50, percent: 70 };

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const cssColour = (name) => `var(--${name})`;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** About `count` round values that span the range, at least `minStep` apart. */
function ticks(low, high, count, minStep = 0) {
  const roughStep = (high - low || 1) / count;
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const step = Math.max(minStep, power * ROUND_FACTORS.find((factor) => factor * power >= roughStep));
  const first = Math.floor(low / step);
  const length = Math.max(2, Math.ceil(high / step) - first + 1);
  return Array.from({ length }, (_, index) => (first + index) * step);
}

/** A series as points, thinned out but with its last record. */
function pointsOf({ records, key }, xKey) {
  const stride = Math.ceil(records.length / MAX_POINTS);
  return records
    .filter((record, index) => record[key] !== null && (index % stride === 0 || index === records.length - 1))
    .map((record) => ({ x: record[xKey], y: record[key] }));
}

/** The elements of a line through these pixels, with a dot at its end. */
function line(pixels, colour) {
  if (!pixels.length) return [];
  const points = pixels.map(({ x, y }) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");
  const last = pixels.at(-1);
  return [
    svg("polyline", { points, stroke: cssColour(colour) }),
    svg("circle", { cx: last.x, cy: last.y, r: 3, fill: cssColour(colour) }),
  ];
}

/**
 * Each series has `records`, the `key` of the value to plot, a `colour`, and optionally a `name` for the legend.
 * `xKey` is the records' key for the x axis. With `asPercent`, the y axis runs from 0% to 100%.
 */
export function drawChart(container, { title, xKey, series, asPercent = false }) {
  const width = container.clientWidth;
  const height = container.clientHeight;
  if (!width) return; // its view is hidden

  const lines = series.map((each) => pointsOf(each, xKey));
  const xs = lines.flat().map((point) => point.x);
  const ys = lines.flat().map((point) => point.y);
  const xTicks = ticks(0, Math.max(0, ...xs), width / TICK_SPACING.x, xKey === "seconds" ? 0 : 1);
  const yTicks =
    asPercent || !ys.length
      ? ticks(0, 1, height / TICK_SPACING.percent)
      : ticks(Math.min(...ys), Math.max(...ys), height / TICK_SPACING.y);

  const right = width - MARGIN.right;
  const bottom = height - MARGIN.bottom;
  const [yMin] = yTicks;
  const toX = (value) => MARGIN.left + ((right - MARGIN.left) * value) / xTicks.at(-1);
  const toY = (value) => bottom - ((bottom - MARGIN.top) * (value - yMin)) / (yTicks.at(-1) - yMin);
  const toPixel = ({ x, y }) => ({ x: toX(x), y: toY(y) });
  const yLabel = (value) => (asPercent ? `${Math.round(100 * value)}%` : compact(value));

  const legend = series
    .filter(({ name }) => name)
    .map(({ name, colour }) => svg("tspan", { dx: 10, fill: cssColour(colour) }, `● ${name}`));
  const heading = svg("text", { y: 12, "font-size": 12.5 }, title, ...legend);
  const xTitle = svg("text", { x: width - 8, y: height - 2, "text-anchor": "end" }, xKey);
  const xAxis = xTicks.map((value) =>
    svg("text", { x: toX(value), y: bottom + 16, "text-anchor": "middle" }, compact(value)),
  );
  const yAxis = yTicks.flatMap((value) => [
    svg("line", { x1: MARGIN.left, x2: right, y1: toY(value), y2: toY(value) }),
    svg("text", { x: MARGIN.left - 5, y: toY(value) + 4, "text-anchor": "end" }, yLabel(value)),
  ]);
  const curves = lines.flatMap((points, index) => line(points.map(toPixel), series[index].colour));
  const parts = [heading, xTitle, ...xAxis, ...yAxis, ...curves];
  container.replaceChildren(svg("svg", { role: "img", "aria-label": title }, ...parts));
}
