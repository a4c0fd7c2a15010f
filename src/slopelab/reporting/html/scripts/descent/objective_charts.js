// Charts of the cost as a function of θ: contours, a one-dimensional slice and a surface.
import { computePlotArea } from "../charts/chart.js";
import { roundUpStep } from "../charts/ticks.js";
import { clamp, computeExtent, formatNumber, makeArray } from "../numbers.js";
import { buildCurrentMarker, buildStepMarkers, getVisitedFrames } from "./fit_charts.js";
import { computeCostAndGradient, restrictToPlane } from "./quadratic_form.js";

const MAX_CONTOURS = 18;
const CONTOUR_SEGMENTS = 40; // on each half of an ellipse
const MESH_SEGMENTS = 16;
const ZOOMED_PATH_LENGTH = 12;

function buildThetaAxis({ data, settings }, j) {
  const suffix = settings.scaling === "none" ? "" : ", scaled";
  return { label: `${data.symbols[j]} (${data.featureNames[j]}${suffix})` };
}

/** Return the center and half-width of the view along θⱼ. The view follows a diverging path. */
function computeViewSpan(state, j) {
  const { form, descent, frame, nextFrame, isZoomed } = state;
  let frames = descent.isDivergent ? getVisitedFrames(state) : descent.checkpoints;
  if (isZoomed) frames = [frame, nextFrame ?? descent.checkpoints.at(-2) ?? frame];
  const values = frames.map(({ theta }) => theta[j]);
  // A margin beyond the optimum shows that the cost increases again.
  if (form && !isZoomed) values.push(form.optimum[j] + 0.35 * (form.optimum[j] - values[0]));
  const [low, high] = computeExtent(values);
  return [(low + high) / 2, ((high - low) / 2) * (isZoomed ? 3 : 1.25)];
}

/** Return ranges for θᵢ and θⱼ with equal scales, so that circular contours appear circular. */
function computeEqualRanges(state, aspectRatio) {
  const [[x, halfX], [y, halfY]] = state.data.planeIndices.map((j) => computeViewSpan(state, j));
  const resolution = 1e-12 * Math.max(Math.abs(x), Math.abs(y));
  let halfHeight = Math.max(halfX / aspectRatio, halfY);
  if (!(halfHeight > resolution))
    halfHeight = (state.isZoomed ? resolution : resolution * 1e11) || 1;
  return [
    [x - halfHeight * aspectRatio, x + halfHeight * aspectRatio],
    [y - halfHeight, y + halfHeight],
  ];
}

/** Return the arc of a contour that is near the view. The full ellipse may be 10¹⁵ times longer. */
function buildContour(plane, radius, [xRange, yRange]) {
  const { center, maxSingularValue, minSingularValue, angle } = plane;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const diagonal = Math.hypot(xRange[1] - xRange[0], yRange[1] - yRange[0]);
  const dx = (xRange[0] + xRange[1]) / 2 - center[0];
  const dy = (yRange[0] + yRange[1]) / 2 - center[1];
  // The center of the view, along the major and minor axes of the ellipse.
  const [viewMajor, viewMinor] = [dy * cos - dx * sin, dx * cos + dy * sin];
  const [semiMajor, semiMinor] = [radius / minSingularValue, radius / maxSingularValue];
  const start = clamp(viewMajor - diagonal, -semiMajor, semiMajor);
  const end = clamp(viewMajor + diagonal, -semiMajor, semiMajor);
  const chebyshevNodes = makeArray(
    CONTOUR_SEGMENTS + 1,
    (k) => (start + end + (start - end) * Math.cos((k * Math.PI) / CONTOUR_SEGMENTS)) / 2,
  );
  const buildArc = (sign) =>
    chebyshevNodes.map((major) => {
      const halfWidth = semiMinor * Math.sqrt(Math.max(0, 1 - (major / semiMajor) ** 2));
      const minor = clamp(sign * halfWidth, viewMinor - diagonal, viewMinor + diagonal);
      return [center[0] + minor * cos - major * sin, center[1] + minor * sin + major * cos];
    });
  const outline = radius ? [...buildArc(1), ...buildArc(-1).reverse()] : [];
  return { x: outline.map(([x]) => x), y: outline.map(([, y]) => y), color: "train" };
}

const computeCornerRadii = (plane, [xRange, yRange]) =>
  computeExtent(xRange.flatMap((x) => yRange.map((y) => plane.getRadius(x, y))));

function buildContourSeries({ data, form, frame }, ranges) {
  const plane = restrictToPlane(form, frame.theta, data.planeIndices);
  const [xRange, yRange] = ranges;
  const [minCornerRadius, maxRadius] = computeCornerRadii(plane, ranges);
  const diagonal = Math.hypot(xRange[1] - xRange[0], yRange[1] - yRange[0]);
  const minRadius = Math.max(0, minCornerRadius - plane.maxSingularValue * diagonal);
  const spacing = roundUpStep((maxRadius - minRadius) / MAX_CONTOURS);
  const radii = makeArray(
    MAX_CONTOURS + 1,
    (k) => (Math.floor(minRadius / spacing) + k + 1) * spacing,
  );
  const currentRadius = plane.getRadius(...data.planeIndices.map((j) => frame.theta[j]));
  return [
    ...radii
      .filter((radius) => radius < maxRadius)
      .map((radius) => buildContour(plane, radius, ranges))
      .flatMap((contour) => [
        { ...contour, kind: "area", opacity: 0.035 },
        { ...contour, kind: "line", name: "ring", size: 1, opacity: 0.3 },
      ]),
    { ...buildContour(plane, currentRadius, ranges), kind: "line", name: "this cost", size: 1.5 },
  ];
}

/** Return markers for the initial θ and the optimum, where they are inside `ranges`. */
function buildEndpointMarkers({ data, form, descent }, [xRange, yRange]) {
  const [i, j] = data.planeIndices;
  const buildMarker = (name, theta, style) => ({
    kind: "points",
    x: [theta[i]],
    y: [theta[j]],
    name,
    labels: [name],
    labelOffset: -20,
    ...style,
  });
  const start = descent.checkpoints[0].theta;
  const markers = [buildMarker("start", start, { size: 14, color: "fit" })];
  if (form) {
    const distance = Math.hypot(start[i] - form.optimum[i], start[j] - form.optimum[j]);
    const hasLabelSpace = distance > (xRange[1] - xRange[0]) / 8;
    if (!hasLabelSpace) markers[0].labels = [];
    markers.push(buildMarker("best", form.optimum, { shape: "cross", size: 9, color: "forecast" }));
  }
  const isInside = (value, [low, high]) => value > low && value < high;
  return markers.filter(({ x, y }) => isInside(x[0], xRange) && isInside(y[0], yRange));
}

export function buildContourChart(state, container) {
  const { data, form, descent, frame, nextFrame, isZoomed, lockedPlot } = state;
  if (data.planeIndices.length < 2) return buildSliceChart(state);
  const [i, j] = data.planeIndices;
  const { left, right, top, bottom } = computePlotArea(container);
  const ranges = lockedPlot
    ? [lockedPlot.x.range, lockedPlot.y.range]
    : computeEqualRanges(state, (right - left) / (bottom - top));
  const buildPath = (frames) => ({
    kind: "line",
    x: frames.map(({ theta }) => theta[i]),
    y: frames.map(({ theta }) => theta[j]),
    color: "fit",
  });
  const previewFrames =
    descent.isDivergent || isZoomed ? [frame, nextFrame ?? frame] : descent.checkpoints;
  const visitedPath = buildPath(getVisitedFrames(state).slice(isZoomed ? -ZOOMED_PATH_LENGTH : 0));
  const series = [
    ...(form ? buildContourSeries(state, ranges) : []),
    { ...buildPath(previewFrames), size: 1.5, opacity: 0.45, arrows: frame.step === 0 },
    { ...visitedPath, name: "path", size: 2, arrows: true },
    buildStepMarkers(visitedPath),
    ...buildEndpointMarkers(state, ranges),
    buildCurrentMarker(state, frame.theta[i], frame.theta[j]),
  ];
  const coordinates = data.planeIndices.map(
    (k) => `${data.symbols[k]} = ${formatNumber(frame.theta[k])}`,
  );
  return {
    alt: `The path of the descent. At step ${frame.step}, ${coordinates.join(" and ")}.`,
    x: { ...buildThetaAxis(state, i), range: ranges[0] },
    y: { ...buildThetaAxis(state, j), range: ranges[1] },
    series,
  };
}

/** Plot J along one coordinate with the others fixed, so the marker is at the current cost. */
export function buildSliceChart(state) {
  const { data, form, descent, frame } = state;
  const j = data.planeIndices.at(-1);
  const current = frame.theta[j];
  const chart = {
    alt: `The cost against ${data.symbols[j]}. At ${formatNumber(current)} it is ${formatNumber(frame.cost)}.`,
    x: buildThetaAxis(state, j),
    y: { label: data.costLabel },
  };
  const marker = buildCurrentMarker(state, current, frame.cost);
  if (!form) {
    const x = descent.checkpoints.map(({ theta }) => theta[j]);
    const y = descent.checkpoints.map(({ cost }) => cost);
    const path = { kind: "line", name: "path", x, y, color: "fit", arrows: true };
    return { ...chart, series: [path, buildStepMarkers(path), marker] };
  }
  const curvature = form.factor.reduce((sum, row) => sum + row[j] ** 2, 0);
  const minimizer = current - frame.gradient[j] / curvature;
  const halfWidth =
    1.2 * Math.max(Math.abs(current - minimizer), form.yScale / Math.sqrt(curvature));
  const x = makeArray(61, (k) => minimizer + halfWidth * (k / 30 - 1));
  const y = x.map((value) => computeCostAndGradient(form, frame.theta.with(j, value)).cost);
  const offsets = [-halfWidth / 3, halfWidth / 3];
  const tangent = {
    kind: "line",
    x: offsets.map((offset) => current + offset),
    y: offsets.map((offset) => frame.cost + offset * frame.gradient[j]),
    color: "fit",
    dashed: true,
    size: 2,
    autoscale: false,
  };
  const curve = { kind: "line", name: "cost", x, y, color: "train" };
  return { ...chart, series: [curve, tangent, marker] };
}

/** Plot J over two coordinates as a wireframe, in a parallel projection at `state.azimuth`. */
export function buildSurfaceChart(state) {
  const { data, form, frame, azimuth } = state;
  const [i, j] = data.planeIndices;
  const ranges = computeEqualRanges({ ...state, isZoomed: false }, 1);
  const [xRange, yRange] = ranges;
  const plane = restrictToPlane(form, frame.theta, data.planeIndices);
  const [, maxRadius] = computeCornerRadii(plane, ranges);
  const [cos, sin] = [Math.cos(azimuth), Math.sin(azimuth)];
  const projectPoint = ([x, y], heightScale = 1) => {
    const u = (x - xRange[0]) / (xRange[1] - xRange[0]) - 0.5;
    const v = (y - yRange[0]) / (yRange[1] - yRange[0]) - 0.5;
    const height = heightScale * (plane.getRadius(x, y) / maxRadius) ** 2;
    return [u * cos - v * sin, 0.4 * (u * sin + v * cos) + height];
  };
  const buildSeries = (points, style) => ({
    kind: "line",
    x: points.map((point) => point?.[0] ?? null),
    y: points.map((point) => point?.[1] ?? null),
    ...style,
  });
  const [gridX, gridY] = ranges.map(([low, high]) =>
    makeArray(MESH_SEGMENTS + 1, (k) => low + ((high - low) * k) / MESH_SEGMENTS),
  );
  const mesh = [
    ...gridX.flatMap((x) => [...gridY.map((y) => projectPoint([x, y])), null]),
    ...gridY.flatMap((y) => [...gridX.map((x) => projectPoint([x, y])), null]),
  ];
  const baseCorners = [
    [xRange[0], yRange[0]],
    [xRange[1], yRange[0]],
    [xRange[1], yRange[1]],
    [xRange[0], yRange[1]],
  ].map((corner) => projectPoint(corner, 0));
  const [originX, originY] = baseCorners[0];
  const labelPositions = [baseCorners[1], baseCorners[3]].map(([x, y]) => [
    (originX + x) / 2,
    (originY + y) / 2 - 0.07,
  ]);
  // With more than two free coordinates, earlier steps do not lie on this surface.
  const frames = data.freeIndices.length > 2 ? [frame] : getVisitedFrames(state);
  const path = frames.map(({ theta }) => projectPoint([theta[i], theta[j]]));
  return {
    alt: `The cost over ${data.symbols[i]} and ${data.symbols[j]}, as a bowl.`,
    x: { hidden: true, range: [-0.8, 0.8] },
    y: { hidden: true },
    series: [
      buildSeries(baseCorners, { kind: "area", color: "muted", opacity: 0.1 }),
      buildSeries(labelPositions, {
        kind: "text",
        color: "muted",
        labels: [data.symbols[i], data.symbols[j]],
      }),
      buildSeries(mesh, { name: "surface", color: "train", size: 1, opacity: 0.5 }),
      buildSeries(path, { name: "path", color: "fit", size: 2, arrows: true }),
      buildStepMarkers(buildSeries(path)),
      buildCurrentMarker(state, ...path.at(-1)),
    ],
  };
}
