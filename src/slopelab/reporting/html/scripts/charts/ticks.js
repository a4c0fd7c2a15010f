// Tick positions and labels for linear, logarithmic and date axes.
import {
  DAY,
  formatDate,
  formatExponential,
  formatNumber,
  MONTH_NAMES,
  makeArray,
  roundToDigits,
} from "../numbers.js";

const SECOND = 1000;
const MONTH = 30.44 * DAY;
const TIME_STEPS = [
  ...[1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10800, 21600, 43200].map((n) => n * SECOND),
  ...[1, 2, 4, 7, 14].map((n) => n * DAY),
];
const MAX_LABEL_LENGTH = 7;
const MAX_TICKS = 50;

/** Return the smallest number of the form 1, 2 or 5 × 10^k that is at least `minStep`. */
export function roundUpStep(minStep) {
  const power = 10 ** Math.floor(Math.log10(minStep));
  return power * ([1, 2, 5].find((factor) => factor * power >= minStep) ?? 10);
}

function listMultiples(step, low, high) {
  const first = Math.ceil(low / step);
  const count = Math.min(Math.floor(high / step) - first + 1, MAX_TICKS);
  return makeArray(count || 0, (index) => (first + index) * step);
}

/** Format a tick value, shortening a long one with a k, M, B or T suffix or an exponent. */
function formatTick(value) {
  const text = formatNumber(value, 15);
  if (text.replace("-", "").length <= MAX_LABEL_LENGTH) return text;
  const magnitude = Math.abs(value);
  const suffixIndex = Math.floor(Math.log10(magnitude) / 3);
  if (magnitude >= 1e5 && magnitude < 1e15) {
    return formatNumber(value / 1000 ** suffixIndex, 12) + " kMBT"[suffixIndex];
  }
  if (magnitude >= 0.01 && magnitude < 1e5) return text;
  return formatExponential(roundToDigits(value, 12));
}

/** Ticks that differ only in their last digits are labelled as offsets from the value in `note`. */
function computeLinearTicks(low, high, count, isInteger) {
  const getStep = (intervals) => Math.max(roundUpStep((high - low) / intervals), isInteger ? 1 : 0);
  // At least two ticks are needed to read the scale.
  const hasTwoTicks = listMultiples(getStep(count), low, high).length > 1;
  const step = getStep(hasTwoTicks ? count : 2 * count);
  const values = listMultiples(step, low, high);
  const isYearRange = step >= 1 && low > 1700 && high < 2200;
  if (isYearRange) return { values, labels: values.map(String) };
  if (Math.abs(low) < 2e4 * step) {
    return { values, labels: values.map((value) => formatTick(roundToDigits(value, 12))) };
  }
  return {
    values,
    labels: values.map((_, index) => `+${formatTick(roundToDigits(index * step, 6))}`),
    note: `from ${formatNumber(values[0], 15)}`,
  };
}

function computeLogTicks(low, high, count, isInteger) {
  const [logLow, logHigh] = [Math.log10(Math.max(low, isInteger ? 1 : 0)), Math.log10(high)];
  const decades = logHigh - logLow;
  if (decades < 1) return computeLinearTicks(low, high, count, isInteger);
  const factors = decades * 2.5 < count ? [1, 2, 5] : [1];
  const values = listMultiples(Math.ceil(decades / count), logLow - 1, logHigh)
    .flatMap((exponent) => factors.map((factor) => Number(`${factor}e${exponent}`)))
    .filter((value) => value >= low && value <= high && (value >= 1 || !isInteger));
  if (isInteger && low <= 0) values.unshift(0);
  return { values, labels: values.map(high < 1e15 ? formatTick : formatExponential) };
}

function computeDateTicks(low, high, count) {
  const minStep = (high - low) / count;
  const step =
    minStep < SECOND / 2 ? roundUpStep(minStep) : TIME_STEPS.find((size) => size >= minStep);
  const formatMonth = (time) => MONTH_NAMES[new Date(time).getUTCMonth()];
  const getYear = (time) => new Date(time).getUTCFullYear();
  if (step) {
    const values = listMultiples(step, low, high);
    const formatDay = (time) => `${formatMonth(time)} ${new Date(time).getUTCDate()}`;
    const labels = values.map((time) =>
      time % DAY ? formatDate(time).slice(11) : formatDay(time),
    );
    const years = [...new Set(values.map(getYear))].join(" to ");
    return { values, labels, note: step < DAY ? `from ${formatDate(low).slice(0, 10)}` : years };
  }
  const monthStep = [1, 2, 3, 6].find((months) => months * MONTH >= minStep);
  const stride = monthStep ?? 12 * Math.max(1, roundUpStep(minStep / MONTH / 12));
  const values = listMultiples(stride, 12 * getYear(low), 12 * getYear(high) + 11)
    .map((month) => new Date(0).setUTCFullYear(0, month, 1))
    .filter((time) => time >= low && time <= high);
  const labels = values.map((time) =>
    monthStep ? `${formatMonth(time)} ${getYear(time)}` : `${getYear(time)}`,
  );
  return { values, labels };
}

/** Return about `count` tick `values`, their `labels`, and an optional `note` for the axis title. */
export function computeTicks({ scale, integer }, [low, high], count) {
  if (scale === "date") return computeDateTicks(low, high, count);
  if (scale === "log" || scale === "log1p")
    return computeLogTicks(low, high, count, scale === "log1p");
  return computeLinearTicks(low, high, count, integer);
}
