// The tooltip for the point or line that is nearest to the pointer. Distances are in pixels.
import { createHtml, setText } from "../dom.js";
import { clamp, createDateFormatter, formatAtScale } from "../numbers.js";
import { getPointerPosition } from "./chart.js";
import { projectSeries } from "./marks.js";

const MAX_TOOLTIP_DISTANCE = 30;
const POINT_HIT_RADIUS = 5; // gives a point priority over a line that passes through it
const TIE_DISTANCE = 0.75; // series this close to the nearest one share its tooltip
const MAX_TOOLTIP_ENTRIES = 3;

/** Return the point of segment ab that is nearest to (x, y), and its fraction of the length. */
function projectOntoSegment([ax, ay], [bx, by], [x, y]) {
  const [dx, dy] = [bx - ax, by - ay];
  const fraction = clamp(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy) || 0, 0, 1);
  return { pixel: [ax + fraction * dx, ay + fraction * dy], fraction };
}

function findNearestPoint(series, plot, [x, y]) {
  const pixels = projectSeries(series, plot);
  const isLine = series.kind === "line";
  const gapIndices = new Set(series.gaps);
  let nearest = { distance: Infinity };
  for (const [index, start] of pixels.entries()) {
    if (!start) continue;
    const hasSegment = isLine && !gapIndices.has(index + 1) && pixels[index + 1];
    const end = hasSegment ? pixels[index + 1] : start;
    const { pixel, fraction } = projectOntoSegment(start, end, [x, y]);
    const distance = Math.hypot(pixel[0] - x, pixel[1] - y) - (isLine ? 0 : POINT_HIT_RADIUS);
    if (distance < nearest.distance) {
      nearest = { distance, series, pixel, index: index + Math.round(fraction) };
    }
  }
  return nearest;
}

function formatTooltip(chart, plot, { series, index }) {
  const { tooltips = [], name } = series;
  if (tooltips.length) return tooltips[index] ?? tooltips[0];
  const coordinates = ["x", "y"]
    .filter((key) => !chart[key].hidden)
    .map((key) => {
      const [axis, value] = [chart[key], series[key][index]];
      if (axis.levels?.length) return axis.levels[Math.round(value)];
      if (axis.scale === "date") return createDateFormatter(series[key])(value);
      const [low, high] = plot[key].range;
      return formatAtScale(value, high - low, key === "x" ? 6 : 4);
    });
  return [name, coordinates.join(" → ")].filter(Boolean).join(": ");
}

/** Add a tooltip for `state.visibleChart` and `state.plot`. Return a function that hides it. */
export function addTooltip(container, state) {
  const tooltip = container.appendChild(createHtml("div", { class: "tooltip", hidden: "" }));
  const hideTooltip = () => tooltip.setAttribute("hidden", "");
  function showTooltip(event) {
    const { visibleChart: chart, plot } = state;
    const hits = (chart?.series ?? [])
      .filter(({ kind, hoverable = true }) => hoverable && (kind === "points" || kind === "line"))
      .map((series) => findNearestPoint(series, plot, getPointerPosition(container, event)))
      .filter(({ distance }) => distance < MAX_TOOLTIP_DISTANCE)
      .sort((a, b) => a.distance - b.distance);
    tooltip.hidden = !hits.length;
    if (!hits.length) return;
    const ties = hits.filter(({ distance }) => distance < hits[0].distance + TIE_DISTANCE);
    const lines = ties.slice(0, MAX_TOOLTIP_ENTRIES).map((hit) => formatTooltip(chart, plot, hit));
    if (ties.length > MAX_TOOLTIP_ENTRIES)
      lines.push(`and ${ties.length - MAX_TOOLTIP_ENTRIES} more`);
    const [x, y] = hits[0].pixel;
    const anchor = x < plot.width / 2 ? `left: ${x}px` : `right: ${Math.max(plot.width - x, 0)}px`;
    tooltip.style.cssText = `${anchor}; bottom: ${plot.height - y + 10}px`;
    setText(tooltip, lines.join("\n"));
  }
  container.addEventListener("pointermove", showTooltip);
  container.addEventListener("pointerdown", showTooltip);
  container.addEventListener("pointercancel", hideTooltip); // the touch became a scroll
  // A touch fires pointerleave as it ends, so its tooltip stays until the next pointerdown.
  container.addEventListener("pointerleave", ({ pointerType }) => {
    if (pointerType !== "touch") hideTooltip();
  });
  addEventListener("pointerdown", hideTooltip, { capture: true });
  return hideTooltip;
}
