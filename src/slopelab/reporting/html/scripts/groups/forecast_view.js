// The selected series' forecast: fan chart, table, backtest and effects.
// reporting/html/group_forecasts.py builds the details.
import { computeTimeStep } from "../charts/aggregation.js";
import { createChartRenderer } from "../charts/figure.js";
import {
  createHtml,
  createListItems,
  createTextNodes,
  createWarnings,
  getElement,
  readEmbeddedJson,
} from "../dom.js";
import {
  createDateFormatter,
  DAY,
  formatDate,
  formatRounded,
  formatWeekday,
  makeArray,
} from "../numbers.js";
import { renderTable } from "../tables.js";
import { dequantize, dequantizeByExponents } from "./payload.js";

const SCORE_COLUMN_COUNT = 6; // in the table of groups, starting at "backtest"

/** Return a line series or, for a single date, a point. */
function buildTimeSeries(x, y, name, color, options) {
  if (x.length <= 1) return { kind: "points", x, y, name, color, size: 9, ...options };
  return { kind: "line", x, y, name, color, size: x.length > 100 ? 1.5 : 2.5, ...options };
}

/** Return a band series or, for a single date, an error bar. */
export function buildIntervalSeries(x, lower, upper, name, color) {
  if (x.length > 1) return { kind: "band", x, y: lower, upper, name, color, opacity: 0.18 };
  return { kind: "line", x: [...x, ...x], y: [...lower, ...upper], name, color, hoverable: false };
}

/** Return the label of each forecast period, and the names of the holidays in it. */
function describePeriods(times, historyTimes, { isYearIndex, holidays }) {
  const allTimes = [...historyTimes.slice(-10), ...times];
  const step = computeTimeStep(allTimes);
  const formatTime = createDateFormatter(allTimes);
  const dayCount = step <= 7 * DAY ? Math.ceil(step / DAY) : 0; // most months have a holiday
  return times.map((time) => {
    const date = isYearIndex ? formatDate(time).slice(0, 4) : formatTime(time);
    const days = makeArray(dayCount, (k) => formatDate(time + k * DAY).slice(0, 10));
    return {
      label: dayCount ? `${date} ${formatWeekday(time)}` : date,
      holiday: days.flatMap((day) => holidays[day] ?? []).join(", "),
    };
  });
}

function createPeriodCell({ label, holiday }) {
  const holidayName = holiday && createHtml("small", { class: "holiday" }, ` ${holiday}`);
  return createHtml("span", { class: "period" }, ...createTextNodes(label), holidayName);
}

function buildBacktestChart({ backtestDates, backtest }, history, buildFanSeries) {
  const [x, values] = [backtestDates, backtest].map(dequantize);
  // `values` concatenates the actual values, the forecasts, the lower and the upper bounds.
  const [actual, ...forecastWithBounds] = makeArray(4, (k) =>
    values.slice(k * x.length, (k + 1) * x.length),
  );
  const end = history.x.findLastIndex((date) => date < x[0]) + 1;
  const start = Math.max(0, end - Math.max(30, 3 * x.length));
  const series = [];
  if (end) {
    const gaps = history.gaps.map((index) => index - start);
    const [dates, y] = [history.x.slice(start, end), history.y.slice(start, end)];
    series.push(buildTimeSeries(dates, y, "history", "train", { gaps }));
  }
  const size = x.length < 60 ? 7 : 3;
  series.push(...buildFanSeries(x, forecastWithBounds));
  series.push({ kind: "points", x, y: actual, name: "what happened", color: "test", size });
  const alt = `A forecast made from the rows before ${formatDate(x[0])}, beside what then happened.`;
  return { alt, series, origin: x[0] };
}

/** Return "header: value" for each backtest score in a group's table row. */
function readBacktestScores(row) {
  const headers = [...row.closest("table").tHead.rows[0].cells].map((cell) => cell.textContent);
  const start = headers.indexOf("backtest");
  return makeArray(
    SCORE_COLUMN_COUNT,
    (k) => `${headers[start + k]}: ${row.cells[start + k].textContent.trim()}`,
  );
}

function renderEffects({ mainEffects, otherEffects }) {
  const section = getElement("effects");
  section.hidden = !mainEffects.length;
  const [mainList, disclosure] = section.querySelectorAll(".notes");
  mainList.replaceChildren(...createListItems(mainEffects));
  disclosure.hidden = !otherEffects.length;
  disclosure.firstChild.textContent = `${otherEffects.length} smaller or less certain`;
  disclosure.lastChild.replaceChildren(...createListItems(otherEffects));
}

/** Return a function that renders one series' forecast. */
export function createForecastView() {
  const section = getElement("forecast-section");
  const { xLabel, yLabel, levelPercent, ...calendar } = readEmbeddedJson(section);
  const renderFan = createChartRenderer(getElement("fan"));
  const renderBacktest = createChartRenderer(getElement("backtest"));
  const baseChart = { x: { label: xLabel, scale: "date" }, y: { label: yLabel }, aggregable: true };
  const buildFanSeries = (x, [forecast, lower, upper], tooltips) => [
    buildIntervalSeries(x, lower, upper, `${levelPercent}% interval`, "forecast"),
    buildTimeSeries(x, forecast, "forecast", "forecast", { tooltips }),
  ];
  return (details, _groupKey, row) => {
    const { forecastError, exponents, gaps, warnings = [] } = details;
    const messages = forecastError ? [`It is not forecast. ${forecastError}`] : warnings;
    getElement("group-warnings")?.replaceChildren(...createWarnings(messages));
    section.hidden = Boolean(forecastError);
    if (forecastError) return;
    const x = dequantize(details.forecastDates);
    const forecastWithBounds = details.forecast.map((values) =>
      dequantizeByExponents(values, exponents),
    );
    const predictions =
      details.modelPredictions && dequantizeByExponents(details.modelPredictions, exponents);
    const formatValues = (values) => values?.map((value, i) => formatRounded(value, exponents[i]));
    const [historyDates, y] = [details.historyDates, details.history].map(dequantize);
    const periods = describePeriods(x, historyDates, calendar);
    const [forecast, lower, upper] = forecastWithBounds.map(formatValues);
    const tooltips = periods.map(
      ({ label, holiday }, i) =>
        `${label}${holiday && `, ${holiday}`}: ${forecast[i]} (${lower[i]} to ${upper[i]})`,
    );
    const history = buildTimeSeries(historyDates, y, "history", "train", { gaps });
    const series = [history];
    if (predictions)
      series.push(buildTimeSeries(x, predictions, "the line", "fit", { dashed: true }));
    series.push(...buildFanSeries(x, forecastWithBounds, tooltips));
    const alt = `The forecast ends at ${tooltips.at(-1)}.`;
    renderFan({ ...baseChart, alt, series, origin: x[0] });
    renderTable(getElement("forecasts"), [
      [xLabel, periods.map(createPeriodCell)],
      ["forecast", forecast],
      ["lower", lower],
      ["upper", upper],
      ["the line", formatValues(predictions)],
    ]);
    getElement("backtest").hidden = !details.backtestDates;
    if (details.backtestDates)
      renderBacktest({ ...baseChart, ...buildBacktestChart(details, history, buildFanSeries) });
    if (row)
      getElement("group-scores").replaceChildren(...createListItems(readBacktestScores(row)));
    renderEffects(details);
  };
}
