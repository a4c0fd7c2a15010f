// Formatting and parsing of numbers and dates. Formatting must match reporting/text/numbers.py.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const makeArray = (length, getValue) => Array.from({ length }, (_, i) => getValue(i));

export const roundToDigits = (value, digits) => Number(value.toPrecision(clamp(digits, 1, 17)));

/** Return [min, max], ignoring null, NaN and ±1e308, which represents infinity in JSON. */
export function computeExtent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value === null || !(Math.abs(value) < 1e308)) continue;
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  return [low, high];
}

const isFixedNotation = (magnitude) => !magnitude || (magnitude >= 1e-4 && magnitude < 1e15);

const addThousandsSeparators = (text) =>
  text.replace(/\d+/, (integer) => integer.replace(/\B(?=(\d{3})+$)/g, ","));

export const formatExponential = (value) => value.toExponential().replace("+", "");

/** Format `value` with at most `digits` significant digits. */
export function formatNumber(value, digits = 6) {
  if (!Number.isFinite(value)) return "too large";
  const rounded = roundToDigits(value, digits);
  if (!isFixedNotation(Math.abs(rounded))) return formatExponential(rounded);
  return addThousandsSeparators(`${rounded}`);
}

/** Format `value` as a multiple of 10^`exponent`, with trailing zeros so that columns align. */
export function formatRounded(value, exponent) {
  if (!Number.isFinite(value)) return "-";
  const multiple = roundToDigits(Math.abs(value) / 10 ** exponent, 15);
  const rounded = Math.sign(value) * Math.round(multiple) * 10 ** exponent;
  if (!rounded) return "0";
  if (exponent < -13 || !isFixedNotation(Math.abs(rounded))) return formatNumber(rounded, 13);
  return addThousandsSeparators(rounded.toFixed(Math.max(-exponent, 0)));
}

/** Format `value` with enough digits to distinguish values that differ by `scale`. */
export function formatAtScale(value, scale, digits = 6) {
  if (!scale || !isFixedNotation(Math.abs(value))) return formatNumber(value, digits);
  const extraDigits = Math.floor(Math.log10(Math.abs(value / scale))) - 1;
  return formatNumber(value, clamp(digits + extraDigits, digits, 16));
}

const FULL_MONTH_NAMES =
  "January February March April May June July August September October November December".split(
    " ",
  );
export const MONTH_NAMES = FULL_MONTH_NAMES.map((name) => name.slice(0, 3));

/** Format a Unix time in ISO 8601 order, omitting trailing time fields that are zero. */
export const formatDate = (milliseconds) =>
  new Date(milliseconds)
    .toISOString()
    .replace(/(T00:00)?(:00)?\.000Z$|Z$/, "")
    .replace("T", " ");

export const DAY = 86_400_000; // in milliseconds

/** Return a formatter for a series of Unix times. If any has a time of day, midnight keeps its. */
export function createDateFormatter(times) {
  if (!times.some((time) => time % DAY)) return formatDate;
  return (time) => (time % DAY ? formatDate(time) : `${formatDate(time)} 00:00`);
}

export const formatWeekday = (time) => new Date(time).toUTCString().slice(0, 3);

/** Parse a finite number or a Boolean. Return NaN for any other text. */
export function parseNumber(text) {
  const normalized = text
    .trim()
    .replace("−", "-")
    .replace(/^[-+]?[1-9]\d{0,2}(,\d{3})+(?![\d,])/, (integer) => integer.replaceAll(",", ""))
    .replace(/^true$/i, "1")
    .replace(/^false$/i, "0");
  const value = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(normalized) ? Number(normalized) : NaN;
  return Number.isFinite(value) ? value : NaN;
}

const ISO_DATE_PATTERN =
  /^(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d(?:\.\d+)?))?)?)?)?)?$/;

/** Rewrite a quarter, a date with a month name, or YYYYMMDD as year-month-day. */
function normalizeDate(text) {
  const replaceMonthName = (_, dayBefore, monthName, dayAfter, year) => {
    if (dayBefore && dayAfter) return "";
    const monthIndex = FULL_MONTH_NAMES.findIndex((name) =>
      name.toLowerCase().startsWith(monthName.toLowerCase()),
    );
    return `${year}-${monthIndex + 1}-${dayBefore ?? dayAfter ?? 1}`;
  };
  return text
    .replace(/^Q([1-4])[- ]?(\d{4})$/i, "$2Q$1")
    .replace(/^(\d{4})[- ]?Q([1-4])$/i, (_, year, quarter) => `${year}-${3 * quarter - 2}`)
    .replace(/^(?:(\d\d?)[- ])?([a-z]{3,9})[- ](?:(\d\d?),? )?(\d{4})$/i, replaceMonthName)
    .replace(/^(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3");
}

/** Parse a date, or the start of a period, to Unix milliseconds. Return NaN if it is invalid. */
export function parseDate(text) {
  const [, year, ...fields] = normalizeDate(text.trim()).match(ISO_DATE_PATTERN) ?? [];
  const [month, day] = fields.map((field = "1") => field.padStart(2, "0"));
  const [hour, minute, second] = fields.slice(2).map((field = "0") => field.padStart(2, "0"));
  const time = Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}Z`);
  // Date.parse rolls an invalid day, such as 30 February, over into the next month.
  const isValid = !Number.isNaN(time) && formatDate(time).startsWith(`${year}-${month}-${day}`);
  return isValid ? time : NaN;
}
