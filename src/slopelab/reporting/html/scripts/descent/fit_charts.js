// Charts of the fit at the current step and of the cost by step. controller.js describes `state`.
import { computeExtent, formatNumber } from "../numbers.js";
import { INVERSE_LINKS } from "../predict/terms.js";
import { multiply } from "./quadratic_form.js";

const MAX_RESIDUAL_SEGMENTS = 300;
const MAX_STEP_MARKERS = 300;
const MAX_FOLLOWED_COST_RATIO = 100; // to the initial cost

/** Format a cost, as 0 if it is within rounding error. */
export const formatCost = ({ data }, cost, digits) =>
  formatNumber(cost < data.roundingError ** 2 / 2 ? 0 : cost, digits);

/** Return h(x) for each row of the design `matrix`, by default at the current θ. */
export function computePredictions({ form, frame, data }, { matrix, offset }, theta = frame.theta) {
  const etas = multiply(matrix, form ? multiply(form.toStandard, theta) : theta);
  return etas.map((eta, i) => INVERSE_LINKS[data.fitPlot.link](eta + offset[i]));
}

/** Plot the fitted curve with its residuals or, without a single input, predicted against actual. */
export function buildFitChart(state) {
  const { fitPlot } = state.data;
  const { x, y, series, matrix, curve } = fitPlot;
  const [actual] = series;
  const predicted = computePredictions(state, fitPlot);
  // The y axis follows the line on its way to the data. It does not follow a divergence for long.
  const clippable = !(
    state.frame.cost <=
    MAX_FOLLOWED_COST_RATIO * state.descent.checkpoints[0].cost
  );
  const fitStyle = { name: "h(x)", color: "fit", clippable, overflowLabel: "h(x) reaches" };
  const [low, high] = computeExtent(predicted).map((value) => formatNumber(value, 4));
  const alt = `At step ${state.frame.step}, h(x) runs from ${low} to ${high}.`;
  if (!curve) {
    const extent = computeExtent(actual.x);
    const diagonal = { kind: "line", x: extent, y: extent, color: "train", size: 1.5 };
    const points = { ...actual, ...fitStyle, y: predicted };
    return { alt, x, y: { label: `predicted ${y.label}` }, series: [diagonal, points] };
  }
  const stride = Math.ceil(matrix.length / MAX_RESIDUAL_SEGMENTS);
  const rowIndices = [...matrix.keys()].filter((i) => i % stride === 0);
  const residuals = {
    kind: "line",
    name: "residuals",
    x: rowIndices.flatMap((i) => [actual.x[i], actual.x[i], null]),
    y: rowIndices.flatMap((i) => [actual.y[i], predicted[i], null]),
    color: "fit",
    size: 1,
    opacity: rowIndices.length > 50 ? 0.2 : 0.55,
    autoscale: false,
  };
  const markStyle = x.levels.length
    ? { kind: "points", shape: "square", size: 12 }
    : { kind: "line", size: curve.x.length > 500 ? 1.3 : 3 };
  const fit = { x: curve.x, y: computePredictions(state, curve), ...markStyle, ...fitStyle };
  return { alt, x, y, series: [residuals, actual, fit] };
}

/** Return the checkpoints before the current frame, followed by that frame. */
export const getVisitedFrames = ({ descent, frame }) => [
  ...descent.checkpoints.filter(({ step }) => step < frame.step),
  frame,
];

/** Return markers for a path's first steps. Later steps are too close together to distinguish. */
export const buildStepMarkers = ({ x, y }) => ({
  kind: "points",
  name: "steps",
  x: x.slice(0, MAX_STEP_MARKERS),
  y: y.slice(0, MAX_STEP_MARKERS),
  color: "fit",
  size: 5.5,
});

/** Return the marker of the current step, labelled with its cost. */
export const buildCurrentMarker = (state, x, y) => ({
  kind: "points",
  name: "this step",
  x: [x],
  y: [y],
  color: "foreground",
  size: 11,
  labels: [`J = ${formatCost(state, state.frame.cost, 5)}`],
});

export function buildCostChart(state) {
  const { data, descent, frame } = state;
  const buildCurve = (frames) => ({
    kind: "line",
    x: frames.map(({ step }) => step),
    y: frames.map(({ cost }) => cost),
    color: "fit",
  });
  const fullCurve = { ...buildCurve(descent.checkpoints), name: "cost", size: 1.5, opacity: 0.35 };
  const visitedCurve = buildCurve(getVisitedFrames(state));
  const [minCost, maxCost] = computeExtent(fullCurve.y);
  const lastStep = fullCurve.x.at(-1);
  const [initialCost, finalCost] = [fullCurve.y[0], fullCurve.y.at(-1)].map((cost) =>
    formatNumber(cost),
  );
  return {
    alt: `The cost goes from ${initialCost} to ${finalCost}. At step ${frame.step} it is ${formatNumber(frame.cost)}.`,
    x: { label: "step", integer: true, scale: lastStep > data.maxLinearSteps ? "log1p" : "linear" },
    y: {
      label: data.costLabel,
      scale: maxCost > data.maxLinearCostRatio * minCost ? "log" : "linear",
    },
    series: [
      fullCurve,
      visitedCurve,
      buildStepMarkers(visitedCurve),
      buildCurrentMarker(state, frame.step, frame.cost),
    ],
  };
}
