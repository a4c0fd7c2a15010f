// Zooming and panning along the date axis of a long series. Times are Unix milliseconds.
import { createHtml } from "../dom.js";
import { clamp, computeExtent } from "../numbers.js";
import { aggregateChart } from "./aggregation.js";
import { getPointerPosition } from "./chart.js";

const MIN_ZOOMABLE_POINTS = 100;
const MIN_VISIBLE_POINTS = 10;
const ZOOM_FACTOR = 3;
const MIN_DRAG_DISTANCE = 12; // pixels

/** Replace y by null outside [start, end], so that the y axis spans only what is visible. */
function cropSeries(series, [start, end]) {
  const { kind, x } = series;
  const reach = kind === "points" ? 0 : 1; // a line continues to the first point outside
  const isVisible = (i) => (x[i + reach] ?? x[i]) >= start && (x[i - reach] ?? x[i]) <= end;
  const crop = (values) => values?.map((value, i) => (isVisible(i) ? value : null));
  return { ...series, y: crop(series.y), upper: crop(series.upper) };
}

/** Call `onSelect` with the times between which the mouse is dragged. */
function addRangeSelection(container, state, onSelect) {
  const selection = container.appendChild(createHtml("div", { class: "selection", hidden: "" }));
  let startPixel = null;
  const getPixel = (event) =>
    clamp(getPointerPosition(container, event)[0], state.plot.left, state.plot.right);
  container.addEventListener("pointerdown", (event) => {
    if (event.pointerType === "touch" || event.button || !container.matches(".zoomable")) return;
    container.setPointerCapture(event.pointerId);
    startPixel = getPixel(event);
  });
  container.addEventListener("pointermove", (event) => {
    if (startPixel === null) return;
    const [left, right] = computeExtent([startPixel, getPixel(event)]);
    selection.style.cssText = `left: ${left}px; width: ${right - left}px`;
    selection.hidden = false;
  });
  container.addEventListener("lostpointercapture", (event) => {
    if (startPixel === null) return;
    const [left, right] = computeExtent([startPixel, getPixel(event)]);
    startPixel = null;
    selection.hidden = true;
    if (right - left >= MIN_DRAG_DISTANCE) onSelect([left, right].map(state.plot.x.inverse));
  });
}

/**
 * Add zoom controls for `state.chart` to `figure`. They call `redraw`. Return `resetZoom()`, for a
 * new chart, and `getVisibleChart(width)`, which crops and aggregates it.
 */
export function addZoom(figure, state, redraw) {
  const container = figure.querySelector(".chart");
  let extent = null; // null if the chart is not zoomable
  let range = null;
  let minSpan = 0;

  const getSpan = ([start, end]) => end - start;
  const getCenter = () => (range[0] + range[1]) / 2;
  function setRange(center, requestedSpan) {
    const span = clamp(requestedSpan, minSpan, getSpan(extent));
    const start = clamp(center - span / 2, extent[0], extent[1] - span);
    range = span > 0.999 * getSpan(extent) ? extent : [start, start + span];
    redraw();
  }
  function zoomIn() {
    const { origin } = state.chart;
    const isOriginVisible = origin >= range[0] && origin <= range[1];
    setRange(isOriginVisible ? origin : getCenter(), getSpan(range) / ZOOM_FACTOR);
  }
  const pan = (fraction) => setRange(getCenter() + fraction * getSpan(range), getSpan(range));
  const controls = [
    ["‹", "Pan to earlier dates", () => pan(-0.5), () => range[0] > extent[0] + 1],
    ["›", "Pan to later dates", () => pan(0.5), () => range[1] < extent[1] - 1],
    [
      "−",
      "Zoom out",
      () => setRange(getCenter(), ZOOM_FACTOR * getSpan(range)),
      () => range !== extent,
    ],
    ["+", "Zoom in", zoomIn, () => getSpan(range) > minSpan + 1],
  ].map(([symbol, label, onClick, isEnabled]) => {
    const attributes = { type: "button", "aria-label": label, title: label };
    const button = createHtml("button", attributes, symbol);
    button.addEventListener("click", onClick);
    return { button, isEnabled };
  });
  const buttons = controls.map(({ button }) => button);
  const toolbar = createHtml("div", { class: "zoom screen-only" }, ...buttons);
  const note = createHtml("p", { class: "aside resolution" });
  addRangeSelection(container, state, ([start, end]) => setRange((start + end) / 2, end - start));

  function resetZoom() {
    const { x: axis, series } = state.chart;
    const [, pointCount] = computeExtent(series.map(({ x }) => x.length));
    const isZoomable = axis.scale === "date" && pointCount >= MIN_ZOOMABLE_POINTS;
    container.classList.toggle("zoomable", isZoomable);
    extent = isZoomable ? computeExtent(series.flatMap(({ x }) => x)) : null;
    range = extent;
    if (!isZoomable) {
      toolbar.remove();
      note.remove();
      return;
    }
    minSpan = (getSpan(extent) * MIN_VISIBLE_POINTS) / pointCount;
    figure.prepend(toolbar);
    container.after(note);
  }

  function getVisibleChart(width) {
    const { chart } = state;
    if (!extent) return chart;
    // Unlike `disabled`, aria-disabled keeps the keyboard focus on the button.
    for (const { button, isEnabled } of controls) button.ariaDisabled = !isEnabled();
    const { series, binName } = chart.aggregable ? aggregateChart(chart, range, width) : chart;
    const subject = series.some(({ upper }) => upper) ? " of the values and of their bounds" : "";
    const hint = createHtml("span", { class: "screen-only" }, " Zoom in for more detail.");
    note.replaceChildren(...(binName ? [`${binName} means${subject}.`, hint] : []));
    if (range === extent) return { ...chart, series };
    const croppedSeries = series.map((item) => cropSeries(item, range));
    return { ...chart, x: { ...chart.x, range }, series: croppedSeries };
  }

  return { resetZoom, getVisibleChart };
}
