// A line chart.

const MAX_POINTS = 800;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Round values that span the range. */
function ticks(low, high, count, least = 0) {
  const rough = (high - low || 1) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(least, power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= rough));
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(2, Math.ceil(high / step) - first + 1) }, (_, k) => (first + k) * step);
}

/** Each series has `records`, the `key` to plot, a `colour`, and may have a `name`. */
export function chart(container, { title, along, series, shares = false }) {
  const [width, height] = [container.clientWidth, container.clientHeight];
  if (!width) return;
  const lines = series.map(({ records, key }) => {
    const every = Math.ceil(records.length / MAX_POINTS);
    const kept = records.filter((record, k) => record[key] !== null && (k % every === 0 || k === records.length - 1));
    return kept.map((record) => [record[along], record[key]]);
  });
  const [xs, ys] = [0, 1].map((axis) => lines.flat().map((point) => point[axis]));
  const across = ticks(0, Math.max(0, ...xs), width / 80, along === "seconds" ? 0 : 1);
  const up = shares || !ys.length ? ticks(0, 1, height / 70) : ticks(Math.min(...ys), Math.max(...ys), height / 50);
  const x = (value) => 38 + ((width - 52) * value) / across.at(-1);
  const y = (value) => height - 32 - ((height - 58) * (value - up[0])) / (up.at(-1) - up[0]);
  const legend = series.filter(({ name }) => name).map(({ name, colour }) => svg("tspan", { dx: 10, fill: `var(--${colour})` }, `● ${name}`));
  container.replaceChildren(svg(
    "svg",
    { role: "img", "aria-label": title },
    svg("text", { y: 12, "font-size": 12.5 }, title, ...legend),
    svg("text", { x: width - 8, y: height - 2, "text-anchor": "end" }, along),
    ...across.map((value) => svg("text", { x: x(value), y: height - 16, "text-anchor": "middle" }, short(value))),
    ...up.flatMap((value) => [
      svg("line", { x1: x(0), x2: width - 14, y1: y(value), y2: y(value) }),
      svg("text", { x: 33, y: y(value) + 4, "text-anchor": "end" }, shares ? `${Math.round(100 * value)}%` : short(value)),
    ]),
    ...lines.flatMap((points, k) => {
      const [paint, last] = [`var(--${series[k].colour})`, points.at(-1)];
      const path = points.map(([a, b]) => `${x(a).toFixed(1)},${y(b).toFixed(1)}`).join(" ");
      return last ? [svg("polyline", { points: path, stroke: paint }), svg("circle", { cx: x(last[0]), cy: y(last[1]), r: 3, fill: paint })] : [];
    }),
  ));
}
