// A figure element: a chart with a legend, tooltips and zoom, redrawn when it is resized.
import { createHtml } from "../dom.js";
import { drawChart, getContainerWidth, observeSize } from "./chart.js";
import { addTooltip } from "./tooltips.js";
import { addZoom } from "./zoom.js";

const AXIS_MARGIN = 66; // typical pixels beside the plot area

/** Return one legend entry per distinct series name, or none if there are fewer than two. */
function createLegendEntries({ series, legend = true }) {
  const names = series.map(({ name }) => name);
  const namedSeries = series.filter(({ name }, index) => name && names.indexOf(name) === index);
  if (!legend || namedSeries.length < 2) return [];
  return namedSeries.map(({ name, kind, shape = "circle", dashed, color }) => {
    const className = `${kind === "points" ? shape : kind}${dashed ? " dashed" : ""}`;
    const swatch = createHtml("i", { class: className, style: `color: var(--${color})` });
    return createHtml("li", {}, swatch, name);
  });
}

/** Return `render(chart)`, which replaces the chart in `figure`. */
export function createChartRenderer(figure) {
  const container = figure.querySelector(".chart");
  const state = { chart: null, visibleChart: null, plot: null };
  const hideTooltip = addTooltip(container, state);
  const { resetZoom, getVisibleChart } = addZoom(figure, state, draw);
  function draw() {
    if (!state.chart) return;
    hideTooltip();
    state.visibleChart = getVisibleChart(getContainerWidth(container) - AXIS_MARGIN);
    state.plot = drawChart(container, state.visibleChart);
  }
  observeSize(container, draw);
  return (chart) => {
    state.chart = chart;
    figure.querySelector(".legend").replaceChildren(...createLegendEntries(chart));
    resetZoom();
    draw();
  };
}
