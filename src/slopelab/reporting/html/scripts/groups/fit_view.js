// The selected group's fit: chart, fitted values, coefficients and prediction form.
// reporting/html/group_fits.py builds the details.
import { createChartRenderer } from "../charts/figure.js";
import { createListItems, createWarnings, getElement, setText } from "../dom.js";
import { computeExtent, createDateFormatter, formatNumber, formatRounded } from "../numbers.js";
import { setUpPredictionForm } from "../predict/form.js";
import { renderTable } from "../tables.js";
import { buildIntervalSeries } from "./forecast_view.js";
import { dequantize, dequantizeByExponents } from "./payload.js";

const ROW_NUMBER_INPUT = { name: "row", levels: [] }; // the x values of a model with no inputs

/** Plot y against the only input or, if there are several, against the prediction. */
function buildGroupChart({ design, trainCount }, target, inputValues, y, fitWithBounds) {
  const { name, isDate, levels } = design.inputs[0] ?? ROW_NUMBER_INPUT;
  const hasSingleInput = design.inputs.length <= 1;
  const isCategorical = hasSingleInput && levels.length > 0;
  const x = hasSingleInput ? inputValues : fitWithBounds[0];
  const order = [...x.keys()].sort((a, b) => x[a] - x[b]);
  const [sortedX, fitted, lower, upper] = [x, ...fitWithBounds].map((values) =>
    order.map((i) => values[i]),
  );
  const series = [];
  if (lower && hasSingleInput && !isCategorical) {
    series.push(buildIntervalSeries(sortedX, lower, upper, "95% interval", "fit"));
  }
  const size = x.length < 200 ? 7 : 3.5;
  for (const [split, bounds] of Object.entries({ train: [0, trainCount], test: [trainCount] })) {
    const points = { x: x.slice(...bounds), y: y.slice(...bounds) };
    if (points.x.length)
      series.push({ kind: "points", ...points, name: split, color: split, size });
  }
  series.push({
    kind: isCategorical ? "points" : "line",
    x: sortedX,
    y: fitted,
    name: hasSingleInput ? "fit" : "perfect prediction",
    color: "fit",
    shape: "square",
    clippable: true,
  });
  const [low, high] = computeExtent(fitted).map((value) => formatNumber(value, 4));
  const inputAxis = { label: name, levels, scale: isDate ? "date" : "linear" };
  return {
    alt: `The group's ${target}, and its fit, which runs from ${low} to ${high}.`,
    x: hasSingleInput ? inputAxis : { label: `predicted ${target}` },
    y: { label: target },
    series,
  };
}

/** Describe the slope by which the groups are ranked, and this group's rank. */
function describeSlope({ slopeTitle, slope: [estimate, interval], rank, rankedCount }) {
  if (estimate === "-") return `${slopeTitle}: its rows do not determine this.`;
  const uncertainty = { "-": "no interval", exact: "exact" }[interval];
  const ranking = rank
    ? `rank ${formatNumber(rank, 12)} of ${formatNumber(rankedCount, 12)}`
    : "too imprecise to rank";
  return `${slopeTitle}: ${estimate} (${uncertainty ?? `95% interval ${interval}`}), ${ranking}.`;
}

/** Return a function that renders one group's fit. */
export function createFitView() {
  const section = getElement("group-fit");
  const { target } = section.dataset;
  const setModel = setUpPredictionForm();
  const renderChart = createChartRenderer(getElement("fit"));
  return (details, groupKey) => {
    const { fitError, fittedExponents, nextPrediction, nextX } = details;
    const warnings = fitError ? [`It is not fitted. ${fitError}`] : [];
    getElement("fit-warnings").replaceChildren(...createWarnings(warnings));
    section.hidden = Boolean(fitError);
    if (fitError) return;
    setText(getElement("group-slope"), describeSlope(details));
    const [x, y] = [details.x, details.y].map(dequantize);
    const fitWithBounds = details.fitted.map((values) =>
      dequantizeByExponents(values, fittedExponents),
    );
    renderChart(buildGroupChart(details, target, x, y, fitWithBounds));
    const { name, isDate, levels } = details.design.inputs[details.xInputIndex] ?? ROW_NUMBER_INPUT;
    const formatTime = createDateFormatter(x);
    const formatInput = (value) =>
      levels[value] ?? (isDate ? formatTime(value) : `${Number(value.toPrecision(12))}`);
    const [fitted, lower, upper] = fitWithBounds.map((values) =>
      values.map((value, i) => formatRounded(value, fittedExponents[i])),
    );
    renderTable(getElement("fitted"), [
      [name, x.map(formatInput)],
      [target, y.map((value) => formatNumber(value, 12))],
      ["fit", fitted],
      ["lower", lower],
      ["upper", upper],
    ]);
    renderTable(getElement("coefficients"), [
      ["feature", details.featureNames],
      ["estimate (95% interval)", details.coefficients],
    ]);
    const forecastNotes = nextX ? [`The line gives ${nextPrediction} for ${nextX}.`] : [];
    getElement("group-notes").replaceChildren(
      ...createListItems([...forecastNotes, ...details.notes]),
    );
    setModel(details, groupKey);
  };
}
