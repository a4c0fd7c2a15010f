// Layout and rendering of axes, tick labels and grid lines. All lengths are in pixels.
import { createSvg } from "../dom.js";
import { clamp, computeExtent } from "../numbers.js";
import { computeTicks } from "./ticks.js";

export const LINE_HEIGHT = 13;
const MAX_HORIZONTAL_LINES = 3; // level labels that need more lines are rotated
const MAX_ROTATED_LABEL_LENGTH = 130;
const BOLD_WIDTH_RATIO = 1.15;

const textContext = document.createElement("canvas").getContext("2d");
textContext.font = "12px system-ui, sans-serif"; // must match chart.css

export const measureWidth = (text) => Math.ceil(textContext.measureText(text).width);

export const measureMaxWidth = (texts) => computeExtent([0, ...texts.map(measureWidth)])[1];

/** Split `text` into lines, preferably at spaces. Never truncate, so names stay distinguishable. */
export function wrapText(text, maxWidth) {
  let lines = [text];
  for (let length = text.length - 1; length > 0 && measureMaxWidth(lines) > maxWidth; length--) {
    const chunk = `.{1,${length}}`;
    const pattern = new RegExp(`${chunk}(?= |$)|${chunk}(?<=[_/=])|${chunk}`, "gsu");
    lines = text.match(pattern).map((line) => line.trim());
  }
  return lines;
}

/** Return the wrapped labels of a categorical x axis, their height and their orientation. */
export function layOutLevelLabels(levels, plotWidth) {
  const levelWidth = plotWidth / levels.length;
  const horizontalLabels = levels.map((level) => wrapText(level, levelWidth - 4));
  const [, lineCount] = computeExtent(horizontalLabels.map(({ length }) => length));
  const maxWordWidth = measureMaxWidth(levels.flatMap((level) => level.split(" ")));
  if (lineCount <= MAX_HORIZONTAL_LINES && maxWordWidth < levelWidth) {
    return { labels: horizontalLabels, height: lineCount * LINE_HEIGHT, isRotated: false };
  }
  const height = Math.min(measureMaxWidth(levels), MAX_ROTATED_LABEL_LENGTH);
  const stride = Math.ceil(LINE_HEIGHT / levelWidth);
  const labels = levels.map((level, index) => (index % stride ? [] : wrapText(level, height)));
  return { labels, height, isRotated: true };
}

/** Draw a multi-line label. A `verticalAnchor` of 0 aligns its first line, and 0.5 its middle. */
function drawTickLabel(lines, attributes, verticalAnchor = 0) {
  const firstOffset = -verticalAnchor * (lines.length - 1) * LINE_HEIGHT + (attributes.dy ?? 0);
  const spans = lines.map((line, index) =>
    createSvg("tspan", { x: attributes.x, dy: index ? LINE_HEIGHT : firstOffset }, line),
  );
  return createSvg("text", { class: "tick", ...attributes }, ...spans);
}

/** Draw the axis title, compressed horizontally if it exceeds `maxWidth`. */
function drawAxisTitle(axis, note, position, maxWidth) {
  const text = note ? `${axis.label} (${note})` : axis.label;
  const isTooWide = BOLD_WIDTH_RATIO * measureWidth(text) > maxWidth;
  const compression = isTooWide ? { textLength: maxWidth, lengthAdjust: "spacingAndGlyphs" } : {};
  return createSvg("text", { class: "title", ...position, ...compression }, text);
}

export function drawXAxis(axis, { x, left, right, top, bottom, width, height }) {
  const isCategorical = Boolean(axis.levels?.length);
  const ticks = isCategorical
    ? layOutLevelLabels(axis.levels, right - left)
    : computeTicks(axis, x.range, Math.max(3, (right - left) / 75));
  const gridPath = ticks.values?.map((value) => `M${x(value)},${top}V${bottom}`).join("") ?? "";
  const labels = ticks.labels.map((label, index) => {
    if (!isCategorical) {
      const halfWidth = measureWidth(label) / 2;
      const center = clamp(x(ticks.values[index]), halfWidth, width - halfWidth);
      return drawTickLabel([label], { x: center, y: bottom + 16 });
    }
    if (!ticks.isRotated) return drawTickLabel(label, { x: x(index), y: bottom + 16 });
    const transform = `translate(${x(index) + 4},${bottom + 4}) rotate(-90)`;
    return drawTickLabel(label, { x: 0, y: 0, transform, "text-anchor": "end" }, 0.5);
  });
  const isLongTitle = BOLD_WIDTH_RATIO * measureWidth(axis.label) > right - left - 80;
  const titlePosition = { x: isLongTitle ? width / 2 : (left + right) / 2, y: height - 6 };
  const title = drawAxisTitle(axis, ticks.note, titlePosition, width);
  const grid = createSvg("path", { class: "grid", d: gridPath });
  return createSvg("g", { class: "axes x", "text-anchor": "middle" }, grid, ...labels, title);
}

export function computeYTicks(axis, range, plotHeight) {
  if (axis.levels?.length) return { values: [...axis.levels.keys()], labels: axis.levels };
  return computeTicks(axis, range, Math.max(3, plotHeight / 42));
}

export function drawYAxis(axis, { y, left, right, top, bottom, width }) {
  const ticks = computeYTicks(axis, y.range, bottom - top);
  const gridPath = ticks.values.map((value) => `M${left},${y(value)}H${right}`).join("");
  const labels = ticks.values.map((value, index) =>
    drawTickLabel(
      wrapText(ticks.labels[index], left - 8),
      { x: left - 6, y: y(value), dy: 4 },
      0.5,
    ),
  );
  const title = drawAxisTitle(axis, ticks.note, { x: 0, y: 14, "text-anchor": "start" }, width);
  const grid = createSvg("path", { class: "grid", d: gridPath });
  return createSvg("g", { class: "axes y", "text-anchor": "end" }, grid, ...labels, title);
}
