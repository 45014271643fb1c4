// A line chart with a legend that shows the values under the pointer. uPlot draws it: see uplot/LICENSE.

import { element, figure, isSame, percent } from "./common.js";
import { colour } from "./draw.js";

const FONT = "11px system-ui, sans-serif";
const DASHES = [4, 4];
const WHOLE_STEPS = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((factor) => factor * 10 ** power)).flat();
const FEW_POINTS = 2; // with no more than this, there is hardly a line, so the points are drawn

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
const hasValue = (value) => value !== null && value !== undefined;

function axis(format, more) {
  const faint = { stroke: () => colour("faint"), width: 1 };
  const values = (_plot, ticks) => ticks.map(format);
  return { stroke: () => colour("muted"), font: FONT, grid: faint, ticks: { show: false }, values, ...more };
}

/** Lines have points at different places, so each shows its last value at or before the pointer. */
function indexAtOrBefore(plot, line, index) {
  let found = index;
  while (found > 0 && !hasValue(plot.data[line][found])) found--;
  return found;
}

/** A value for the legend. With the pointer elsewhere, it is the line's last one. */
function legendValue(format) {
  return (plot, value, line, index) => {
    const shown = index === null ? plot.data[line].findLast(hasValue) : value;
    return hasValue(shown) ? format(shown) : "none";
  };
}

export class Chart {
  #container;
  #heading = element("h3");
  #format;
  #asPercent;
  #onPick;
  #plot = null;
  #labels = null;

  /** With `asPercent`, the y axis runs from 0% to 100%. `onPick` gets the x value that is clicked. */
  constructor(container, { asPercent = false, onPick } = {}) {
    this.#container = container;
    this.#asPercent = asPercent;
    this.#format = asPercent ? percent : figure;
    this.#onPick = onPick;
    container.append(this.#heading);
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(container);
    addEventListener("resize", () => this.#plot?.redraw(false)); // also fired when the theme changes
  }

  /** Each line has a `label`, a `colour`, the arrays `xs` and `ys`, and may be `dashed`. */
  draw(title, xLabel, lines) {
    const data = lines.length ? uPlot.join(lines.map(({ xs, ys }) => [xs, ys])) : [[]];
    const labels = [xLabel, lines.map(({ label, colour }) => [label, colour])];
    this.#heading.textContent = title;
    if (isSame(labels, this.#labels)) return this.#plot.setData(data);
    this.#labels = labels;
    this.#plot?.destroy();
    this.#plot = new uPlot(this.#options(xLabel, lines), data, this.#container);
    this.#plot.over.onclick = () => this.#pick();
  }

  #pick() {
    const x = this.#plot.data[0][this.#plot.cursor.idx];
    if (hasValue(x)) this.#onPick?.(x);
  }

  #size() {
    const height = Number(getComputedStyle(this.#container).getPropertyValue("--plot-height"));
    return { width: this.#container.clientWidth, height };
  }

  #options(xLabel, lines) {
    const series = lines.map((line) => ({
      label: line.label,
      stroke: () => colour(line.colour),
      width: line.dashed ? 1 : 2,
      dash: line.dashed ? DASHES : [],
      spanGaps: true,
      points: { show: (plot, index) => !line.dashed && plot.data[index].filter(hasValue).length <= FEW_POINTS },
      value: legendValue(this.#format),
    }));
    const xSteps = xLabel === "seconds" ? {} : { incrs: WHOLE_STEPS };
    return {
      ...this.#size(),
      series: [{ label: xLabel, value: legendValue(figure) }, ...series],
      scales: {
        x: { time: false, range: (_plot, _least, most) => [0, most || 1] },
        y: this.#asPercent ? { range: [0, 1] } : {},
      },
      axes: [
        axis(compact, { size: 24, ...xSteps }),
        axis(this.#asPercent ? percent : compact, { size: 44, space: 24 }),
      ],
      cursor: { y: false, drag: { x: false }, dataIdx: indexAtOrBefore },
    };
  }
}
