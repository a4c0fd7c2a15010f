// The tables and text that show the current step's arithmetic and the descent's outcome.
import { getElement, setText } from "../dom.js";
import { formatAtScale, formatDate, formatNumber, makeArray } from "../numbers.js";
import { renderTable } from "../tables.js";
import { computePredictions, formatCost } from "./fit_charts.js";
import { isOvershoot } from "./overshoot.js";
import { multiply } from "./quadratic_form.js";

const OVERSHOOT_CHECK_STEPS = 30; // overshooting starts early, if at all
const MAX_TABLE_ROWS = 100; // more would be too slow to render at every step

/** Render `columns`, a map from header to cells, in a stacked layout if the table overflows. */
function renderStepTable(id, columns) {
  const container = getElement(id);
  const scroller = container.firstElementChild;
  const truncatedColumns = Object.entries(columns).map(([header, cells]) => [
    header,
    cells?.slice(0, MAX_TABLE_ROWS),
  ]);
  container.classList.remove("stacked");
  renderTable(container, truncatedColumns);
  container.classList.toggle("stacked", scroller.scrollWidth > scroller.clientWidth);
}

const formatNumbers = (values, digits) => values?.map((value) => formatNumber(value, digits));

function formatUpdateRule({ alpha, beta }, isLive) {
  if (!isLive) return alpha === null ? "as stored" : `as stored, with α = ${formatNumber(alpha)}`;
  const gradientTerm = `${formatNumber(alpha)}·∇J`;
  return beta ? `v ← ${beta}·v − ${gradientTerm}, θ ← θ + v` : `θ ← θ − ${gradientTerm}`;
}

function describeCostChange(state) {
  const { data, frame, nextFrame } = state;
  const formatFrame = ({ cost, step }) =>
    `${formatCost(state, cost)} at step ${formatNumber(step, 12)}`;
  const nextCost = nextFrame ? `, and ${formatFrame(nextFrame)}` : "";
  const sentences = [`J = ${formatFrame(frame)}${nextCost}.`];
  if (isOvershoot(state, state.index)) {
    const position = nextFrame.cost > frame.cost ? "higher up" : "on";
    sentences.push(
      `This step overshoots: it passes the lowest point along its way, and lands ${position} the far side.`,
    );
  }
  if (data.featureNames.length > MAX_TABLE_ROWS)
    sentences.push(`The first ${MAX_TABLE_ROWS} θ are listed.`);
  return sentences.join(" ");
}

/** Render the gradient and the update of each coefficient at the current step. */
export function renderUpdateTable(state) {
  const { data, form, settings, frame, nextFrame } = state;
  const { alpha, beta, scaling } = settings;
  const isLive = Boolean(frame.velocity);
  const isScaled = scaling !== "none";
  const formatTheta = (theta) => theta?.map((value) => formatAtScale(value, form?.yScale));
  const columns = {
    feature: data.featureNames.map((name, j) => `${data.symbols[j]} ${name}`),
    [isScaled ? "θ, scaled" : "θ"]: formatTheta(frame.theta),
    "∇J": formatNumbers(frame.gradient),
  };
  if (isLive) {
    if (beta > 0) columns.β·v = formatNumbers(frame.velocity.map((value) => beta * value));
    columns["−α·∇J"] = formatNumbers(frame.gradient.map((value) => -alpha * value));
  } else {
    columns.change = formatNumbers(nextFrame?.theta.map((value, j) => value - frame.theta[j]));
  }
  columns["new θ"] = formatTheta(nextFrame?.theta);
  if (form) {
    const originalTheta = multiply(form.toOriginal, frame.theta);
    if (isScaled || originalTheta.some((value, j) => value !== frame.theta[j])) {
      columns["θ in data's units"] = formatTheta(originalTheta);
    }
  }
  renderStepTable("update", columns);
  // Expose full precision, so that the page can be compared with the Python implementation.
  getElement("update").dataset.frame = JSON.stringify(frame, ["step", "theta", "gradient", "cost"]);
  setText(getElement("rule"), formatUpdateRule(settings, isLive));
  setText(getElement("change"), describeCostChange(state));
}

/** Render each row's residual and its square, and their sum as J. */
export function renderCostTable(state) {
  const { fitPlot, roundingError } = state.data;
  const { x: xAxis, series, curve, actual } = fitPlot;
  const predicted = computePredictions(state, fitPlot);
  const residuals = predicted
    .map((value, i) => value - actual[i])
    .map((residual) => (Math.abs(residual) < roundingError ? 0 : residual));
  const squares = residuals.map((residual) => residual ** 2);
  const formatInput = (value) =>
    xAxis.levels[value] ?? (xAxis.scale === "date" ? formatDate(value) : formatNumber(value));
  renderStepTable("cost-table", {
    x: curve ? series[0].x.map(formatInput) : null,
    y: formatNumbers(actual),
    "h(x)": formatNumbers(predicted),
    "h(x) − y": formatNumbers(residuals, 5),
    squared: formatNumbers(squares, 5),
  });
  const sum = squares.reduce((a, b) => a + b);
  const rowCount = squares.length;
  setText(
    getElement("sum"),
    `J = ${formatNumber(sum)} / (2 · ${rowCount}) = ${formatNumber(sum / 2 / rowCount)}`,
  );
}

const formatStepCount = (count) => `${formatNumber(count, 12)} step${count === 1 ? "" : "s"}`;

function describeOvershoot(state) {
  if (!makeArray(OVERSHOOT_CHECK_STEPS, (index) => isOvershoot(state, index)).includes(true))
    return "";
  return ` It overshoots${state.descent.isDivergent ? ", by more each time" : " on the way"}.`;
}

/** Return the `status` and `message` of the descent, which are the run's unless it is modified. */
export function describeOutcome(state) {
  const { data, descent, settings, isModified } = state;
  const { run } = data;
  const { isDone, isDivergent, hasConverged, convergenceStep, lastIndex } = descent;
  const overshootNote = describeOvershoot(state);
  let comparison = "";
  if (!isModified) {
    if (run.stopRuleNote && convergenceStep !== undefined && convergenceStep !== run.stepCount) {
      comparison = ` Typed in, this α takes ${formatStepCount(convergenceStep)}: ${run.stopRuleNote}.`;
    }
    return { status: run.status, message: run.explanation + comparison + overshootNote };
  }
  if (isDivergent)
    return {
      status: "diverged",
      message: `Diverges: α is not below the stable limit.${overshootNote}`,
    };
  if (!isDone)
    return { status: "", message: `Still descending, after ${formatStepCount(lastIndex)}…` };
  const hasRunSettings =
    settings.beta === run.beta &&
    settings.scaling === run.scaling &&
    Math.abs(descent.alpha / run.alpha - 1) < 0.01;
  if (run.stopRuleNote && hasRunSettings && lastIndex !== run.stepCount) {
    comparison = ` The run took ${formatStepCount(run.stepCount)}: ${run.stopRuleNote}.`;
  }
  const summary = `${hasConverged ? "Converges in" : "Stops after"} ${formatStepCount(lastIndex)}.`;
  return { status: hasConverged ? "converged" : "", message: summary + comparison + overshootNote };
}
