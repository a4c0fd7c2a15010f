// Rendering of series. ChartSeries in reporting/plots/charts.py documents their shared fields.
// Series built in JavaScript may also have `arrows`, `autoscale`, `labelOffset` and `overflowLabel`.
import { createSvg } from "../dom.js";
import { clamp, formatNumber } from "../numbers.js";
import { measureWidth } from "./axes.js";

/** Relative SVG path data for each marker shape, by radius. */
const MARKER_PATHS = {
  circle: (r) => `m${-r},0a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0`,
  square: (r) => `m${-r},${-r}h${2 * r}v${2 * r}h${-2 * r}z`,
  diamond: (r) => `m0,${-r}l${r},${r}l${-r},${r}l${-r},${-r}z`,
  triangle: (r) => `m0,${-r}l${r},${2 * r}h${-2 * r}z`,
  cross: (r) => `m${-r},${-r}l${2 * r},${2 * r}m0,${-2 * r}l${-2 * r},${2 * r}`,
  bar: (r) => `m0,${-r}v${2 * r}`,
};
const DEFAULT_MARKER_SIZE = 8;
const MIN_ARROW_SPACING = 26;
const MAX_ARROWS = 25;
const MAX_COORDINATE = 1e6; // in pixels; browsers drop paths with much larger coordinates

const formatPixel = ([x, y]) => `${Math.round(x * 10) / 10},${Math.round(y * 10) / 10}`;

/** Return the [x, y] pixel of each point, or null where a coordinate is missing. */
export function projectSeries(series, plot, yValues = series.y) {
  return series.x.map((value, index) => {
    if (value === null || yValues[index] === null) return null;
    const [x, y] = [plot.x(value), plot.y(yValues[index])];
    // Dividing both coordinates preserves the direction to a distant point.
    const divisor = Math.max(1, Math.abs(x) / MAX_COORDINATE);
    if (Number.isNaN(x / divisor + y)) return null;
    return [x / divisor, clamp(y / divisor, -MAX_COORDINATE, MAX_COORDINATE)];
  });
}

function splitAtNulls(values) {
  const segments = [[]];
  for (const value of values) {
    if (value) segments.at(-1).push(value);
    else segments.push([]);
  }
  return segments.filter((segment) => segment.length);
}

function formatPolyline(pixels) {
  // Drop vertices that coincide to 0.2 pixels, as most steps of a long descent do.
  const vertices = pixels.filter(([x, y], index) => {
    const [previousX, previousY] = pixels[index - 1] ?? [];
    return (
      Math.round(x * 5) !== Math.round(previousX * 5) ||
      Math.round(y * 5) !== Math.round(previousY * 5)
    );
  });
  return `M${vertices.map(formatPixel).join("L")}${vertices.length > 1 ? "" : "h0"}`;
}

const fillPath = (d, attributes) => createSvg("path", { d, fill: "currentColor", ...attributes });

const strokePath = (d, width, attributes) =>
  createSvg("path", {
    d,
    fill: "none",
    stroke: "currentColor",
    "stroke-width": width,
    "stroke-linecap": "round",
    "stroke-linejoin": "round",
    ...attributes,
  });

function formatArrowhead([x, y], angle) {
  const getVertex = (offset) => [
    x + 6 * Math.cos(angle + offset),
    y + 6 * Math.sin(angle + offset),
  ];
  return `${formatPolyline([0, 2.4, -2.4].map(getVertex))}z`;
}

/** Draw arrowheads at segment midpoints, one per MIN_ARROW_SPACING pixels of path at most. */
function drawArrowheads(pixels) {
  const paths = [];
  let distance = 0;
  for (let index = 1; index < pixels.length && paths.length < MAX_ARROWS; index++) {
    const [[startX, startY], [x, y]] = [pixels[index - 1], pixels[index]];
    distance += Math.hypot(x - startX, y - startY);
    if (distance < MIN_ARROW_SPACING) continue;
    const midpoint = [(x + startX) / 2, (y + startY) / 2];
    paths.push(formatArrowhead(midpoint, Math.atan2(y - startY, x - startX)));
    distance = 0;
  }
  return fillPath(paths.join(""), { class: "arrows" });
}

const clampLabelCenter = (text, x, { left, right }) =>
  clamp(x, left + measureWidth(text) / 2 + 1, right - measureWidth(text) / 2 - 1);

/** Draw `text`, shifted if necessary to stay inside the plot area. */
function drawLabel(text, [x, y], plot, anchor = "middle") {
  const position = {
    x: anchor === "middle" ? clampLabelCenter(text, x, plot) : x,
    y: y < plot.top + 11 ? y + 30 : y,
  };
  return createSvg("text", { class: "label", "text-anchor": anchor, ...position }, text);
}

/** Draw an arrow, with the extreme value, at each horizontal edge that clips the series. */
function drawOverflowMarkers(series, pixels, plot) {
  return [1, -1].flatMap((sign) => {
    const edge = sign > 0 ? plot.bottom : plot.top;
    const clippedIndices = [...pixels.keys()].filter((i) => sign * (pixels[i]?.[1] - edge) > 1);
    if (!clippedIndices.length) return [];
    const extremeIndex = clippedIndices.reduce((a, b) =>
      sign * (series.y[a] - series.y[b]) > 0 ? b : a,
    );
    const isFullyClipped = clippedIndices.length === pixels.length;
    const medianIndex = clippedIndices[clippedIndices.length >> 1];
    const x = isFullyClipped ? (pixels[0][0] + pixels.at(-1)[0]) / 2 : pixels[medianIndex][0];
    const position = [clamp(x, plot.left + 8, plot.right - 8), edge - sign * 8];
    const text = `${series.overflowLabel ?? "to"} ${formatNumber(series.y[extremeIndex], 4)}`;
    const arrow = fillPath(formatArrowhead(position, (sign * Math.PI) / 2));
    const label = drawLabel(text, [position[0], edge - sign * 23 + 4], plot);
    return [createSvg("g", { class: "overflow-marker" }, arrow, label)];
  });
}

/** Functions from (series, pixels, plot) to SVG elements, by `series.kind`. */
const MARK_RENDERERS = {
  points({ shape = "circle", size }, pixels) {
    const outline = (MARKER_PATHS[shape] ?? MARKER_PATHS.circle)((size ?? DEFAULT_MARKER_SIZE) / 2);
    const d = pixels.map((pixel) => (pixel ? `M${formatPixel(pixel)}${outline}` : "")).join("");
    return [["cross", "bar", "ring"].includes(shape) ? strokePath(d, 2.2) : fillPath(d)];
  },
  line({ size, dashed, arrows, gaps }, pixels) {
    const gapIndices = new Set(gaps);
    const segments = splitAtNulls(
      pixels.flatMap((pixel, index) => (gapIndices.has(index) ? [null, pixel] : [pixel])),
    );
    const dashStyle = dashed ? { "stroke-dasharray": "4 5" } : {};
    const line = strokePath(segments.map(formatPolyline).join(""), size ?? 2.5, dashStyle);
    return arrows ? [line, drawArrowheads(pixels.filter(Boolean))] : [line];
  },
  band(series, lowerPixels, plot) {
    const upperPixels = projectSeries(series, plot, series.upper);
    const bounds = lowerPixels.map((lower, i) =>
      lower && upperPixels[i] ? [lower, upperPixels[i]] : null,
    );
    const polygons = splitAtNulls(bounds).map((segment) => [
      ...segment.map(([lower]) => lower),
      ...segment.map(([, upper]) => upper).reverse(),
    ]);
    return [fillPath(polygons.map((polygon) => `${formatPolyline(polygon)}z`).join(""))];
  },
  area: (_, pixels) => [fillPath(splitAtNulls(pixels).map(formatPolyline).join(""))],
  text: () => [],
};

/** Draw the point labels, skipping any that would overlap an earlier one. */
function drawPointLabels({ kind, labels = [], size, labelOffset }, pixels, plot) {
  const visibleLabels = [];
  for (const [index, text] of labels.entries()) {
    if (!pixels[index]) continue;
    const [x, y] = [clampLabelCenter(text, pixels[index][0], plot), pixels[index][1]];
    const isOverlapping = (other) =>
      Math.abs(other.y - y) < 12 &&
      Math.abs(other.x - x) < measureWidth(`${other.text}  ${text}`) / 2;
    if (!visibleLabels.some(isOverlapping)) visibleLabels.push({ text, x, y });
  }
  const markerOffset = labelOffset ?? (size ?? DEFAULT_MARKER_SIZE) / 2 + 6;
  const [offset, anchor] = kind === "text" ? [0, "start"] : [markerOffset, "middle"];
  return visibleLabels.map(({ text, x, y }) => drawLabel(text, [x, y - offset], plot, anchor));
}

export function drawSeries(series, plot) {
  const pixels = projectSeries(series, plot);
  const marks = MARK_RENDERERS[series.kind](series, pixels, plot);
  const attributes = {
    "data-name": series.name ?? "",
    style: `color: var(--${series.color})`,
    opacity: series.opacity ?? 1,
  };
  const markers =
    series.clippable && series.kind !== "band" ? drawOverflowMarkers(series, pixels, plot) : [];
  return createSvg("g", attributes, ...marks, ...drawPointLabels(series, pixels, plot), ...markers);
}
