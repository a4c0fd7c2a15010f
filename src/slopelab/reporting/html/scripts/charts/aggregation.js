// Aggregation of time series whose line would be too dense to read. Times are Unix milliseconds.
import { computeExtent, createDateFormatter, DAY, formatNumber } from "../numbers.js";

// Each duration is a multiple of the seasons below it, so that its means do not alias them.
const BINS = [
  { duration: DAY / 1440, name: "One-minute" },
  { duration: DAY / 24, name: "Hourly" },
  { duration: DAY, name: "Daily" },
  { duration: 7 * DAY, name: "Weekly" },
  { duration: 28 * DAY, name: "Four-week" },
  { duration: 365.2425 * DAY, name: "Yearly" },
];
// A line is too dense if it exceeds both limits, per horizontal pixel.
const MAX_POINT_DENSITY = 0.4;
const MAX_VARIATION_DENSITY = 0.12; // its total variation, as a multiple of the y range
const MIN_BIN_COUNT = 20; // across the plot
const MIN_EDGE_BIN_FILL = 0.9;

const computeMean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

const computeMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Return the median interval between the sorted `times`, or NaN if there are fewer than two. */
export const computeTimeStep = (times) =>
  computeMedian(times.slice(1).map((time, index) => time - times[index])) ?? NaN;

function isTooDense(allSeries, [start, end], pixelsPerMillisecond) {
  const lines = allSeries
    .filter(({ kind }) => kind === "line")
    .map(({ x, y }) => {
      const indices = [...x.keys()].filter((i) => y[i] !== null && x[i] >= start && x[i] <= end);
      return { x: indices.map((i) => x[i]), y: indices.map((i) => y[i]) };
    });
  const [low, high] = computeExtent(lines.flatMap(({ y }) => y));
  return lines.some(({ x, y }) => {
    const width = Math.max((x.at(-1) - x[0]) * pixelsPerMillisecond, 10);
    const variation = y.reduce((sum, value, i) => sum + Math.abs(value - (y[i - 1] ?? value)), 0);
    return (
      y.length > MAX_POINT_DENSITY * width &&
      variation > MAX_VARIATION_DENSITY * width * (high - low)
    );
  });
}

/** Return the means of `series` over bins of `duration`, one of which starts at `origin`. */
function aggregateSeries(series, duration, origin) {
  const step = computeTimeStep(series.x);
  if (!(2 * step <= duration)) return series;
  const observedIndices = [...series.x.keys()].filter((i) => series.y[i] !== null);
  const getBinIndex = (i) => Math.floor((series.x[i] - origin + step / 2) / duration);
  const allBins = [...Map.groupBy(observedIndices, getBinIndex).values()];
  // A partial bin at either end would have only some phases of the season.
  const minCount = MIN_EDGE_BIN_FILL * computeMedian(allBins.map(({ length }) => length));
  const bins = allBins.filter(
    ({ length }, k) => (k > 0 && k < allBins.length - 1) || length >= minCount,
  );
  const computeBinMeans = (values) => bins.map((bin) => computeMean(bin.map((i) => values[i])));
  const [x, y, upper] = [series.x, series.y, series.upper].map(
    (values) => values && computeBinMeans(values),
  );
  const formatTime = createDateFormatter(series.x);
  const tooltips = bins.map((bin, k) => {
    const [first, last] = [bin[0], bin.at(-1)].map((i) => formatTime(series.x[i]));
    return `${series.name || "mean"}, ${first} to ${last}: ${formatNumber(y[k], 4)}`;
  });
  const gaps = [...bins.keys()].filter(
    (k) => k && getBinIndex(bins[k][0]) - getBinIndex(bins[k - 1][0]) > 1,
  );
  return { ...series, x, y, upper, tooltips, gaps };
}

/**
 * Return the chart's series at the finest resolution that is legible over `range` in `width`
 * pixels, and the name of the bins if they are aggregated.
 */
export function aggregateChart({ series, origin = series[0].x[0] }, range, width) {
  const span = range[1] - range[0];
  let result = { series, binName: null };
  for (const { duration, name } of BINS) {
    if (span < MIN_BIN_COUNT * duration || !isTooDense(result.series, range, width / span)) break;
    const means = series.map((item) => aggregateSeries(item, duration, origin));
    if (means.some((item, k) => item !== series[k])) result = { series: means, binName: name };
  }
  return result;
}
