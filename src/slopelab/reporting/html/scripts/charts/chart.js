// Renders a chart specification, {x, y, series}, as an SVG element that fills its container.
import { createSvg } from "../dom.js";
import { computeExtent } from "../numbers.js";
import {
  computeYTicks,
  drawXAxis,
  drawYAxis,
  LINE_HEIGHT,
  layOutLevelLabels,
  measureMaxWidth,
  wrapText,
} from "./axes.js";
import { drawSeries } from "./marks.js";
import { computeRange, createScale } from "./scales.js";

const containerSizes = new WeakMap();
const HIDDEN_CONTAINER_SIZE = [400, 300];

/** Measure `container`, and call `onResize` whenever its size changes. */
export function observeSize(container, onResize) {
  const getSize = () =>
    container.clientWidth ? [container.clientWidth, container.clientHeight] : HIDDEN_CONTAINER_SIZE;
  containerSizes.set(container, getSize());
  function checkSize() {
    const [width, height] = getSize();
    const [previousWidth, previousHeight] = containerSizes.get(container);
    if (width === previousWidth && height === previousHeight) return;
    containerSizes.set(container, [width, height]);
    onResize();
  }
  new ResizeObserver(checkSize).observe(container);
  matchMedia("print").addEventListener("change", checkSize);
}

export const getContainerWidth = (container) => containerSizes.get(container)[0];

/** Return the chart's size and the edges of its plot area, with margins for the axis labels. */
export function computePlotArea(container, { x = {}, y = {} } = {}, yRange = null) {
  let [width, height] = containerSizes.get(container);
  let left = y.hidden ? 4 : 58;
  const top = y.hidden ? 4 : 24;
  let bottomMargin = x.hidden ? 4 : 40;
  if (y.levels?.length) {
    left = Math.min(measureMaxWidth(y.levels), 0.42 * width) + 8;
    const [, lineCount] = computeExtent(y.levels.map((level) => wrapText(level, left - 8).length));
    const minHeight = top + bottomMargin + y.levels.length * (lineCount * LINE_HEIGHT + 7);
    container.style.minHeight = `${minHeight}px`;
    height = Math.max(height, minHeight);
  } else if (yRange && !y.hidden) {
    const { labels } = computeYTicks(y, yRange, height - top - bottomMargin);
    left = Math.max(left, measureMaxWidth(labels) + 8);
  }
  const right = width - 8;
  if (x.levels?.length)
    bottomMargin += layOutLevelLabels(x.levels, right - left).height - LINE_HEIGHT;
  return { width, height, left, top, right, bottom: height - bottomMargin };
}

/** Draw `chart` in `container`. Return the plot: its area and its scales `x` and `y`. */
export function drawChart(container, chart) {
  const [xRange, yRange] = ["x", "y"].map((key) => computeRange(chart[key], chart.series, key));
  const area = computePlotArea(container, chart, yRange);
  const { width, height, left, right, top, bottom } = area;
  const plot = {
    ...area,
    x: createScale(chart.x, xRange, [left, right]),
    y: createScale(chart.y, yRange, chart.y.levels?.length ? [top, bottom] : [bottom, top]),
  };
  // A nested svg element clips the series and, unlike a clipPath, needs no unique id.
  const bounds = { x: left, y: top, width: right - left, height: bottom - top };
  const viewport = { ...bounds, class: "plot", viewBox: Object.values(bounds).join(" ") };
  // The viewBox makes a printer scale the chart to the page instead of cropping it.
  const root = createSvg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true },
    chart.x.hidden ? "" : drawXAxis(chart.x, plot),
    chart.y.hidden ? "" : drawYAxis(chart.y, plot),
    createSvg("svg", viewport, ...chart.series.map((series) => drawSeries(series, plot))),
  );
  container.querySelector(":scope > svg")?.remove();
  container.prepend(root);
  if (chart.alt) container.setAttribute("aria-label", chart.alt);
  return plot;
}

/** Return the position of a pointer event, in pixels relative to `container`. */
export function getPointerPosition(container, event) {
  const { left, top } = container.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}
