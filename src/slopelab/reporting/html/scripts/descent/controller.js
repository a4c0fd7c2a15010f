// The interactive descent. The controls update one state object, and every panel renders it:
//   data              the output of reporting/html/live_descent.py
//   settings          alpha, beta, scaling, and the fields that initial_theta.js describes
//   isModified        whether the settings differ from the run's
//   form              the quadratic form under the current scaling, if J is quadratic
//   descent           a LiveDescent or a StoredDescent
//   index, frame, nextFrame, isZoomed, azimuth    the current view
import { drawChart, observeSize } from "../charts/chart.js";
import { getElement, setText } from "../dom.js";
import { clamp } from "../numbers.js";
import { addControlListeners, getDisplayAlpha, renderControls } from "./controls.js";
import { LiveDescent, StoredDescent } from "./descents.js";
import { addDragListeners } from "./dragging.js";
import { buildCostChart, buildFitChart } from "./fit_charts.js";
import { formatRunCommand } from "./initial_theta.js";
import { buildContourChart, buildSliceChart, buildSurfaceChart } from "./objective_charts.js";
import { renderPlayer, setUpPlayer } from "./player.js";
import { describeOutcome, renderCostTable, renderUpdateTable } from "./step_details.js";

const CHART_BUILDERS = {
  line: buildFitChart,
  contours: buildContourChart,
  cost: buildCostChart,
  slice: buildSliceChart,
  surface: buildSurfaceChart,
};
const TIME_SLICE_MILLISECONDS = 8; // of computation between renders

function drawPanel(state, panel) {
  const { container, lockedPlot, buildChart } = panel;
  const chart = buildChart({ ...state, lockedPlot }, container);
  if (lockedPlot) chart.y = { ...chart.y, range: lockedPlot.y.range };
  panel.plot = drawChart(container, chart);
}

/** Let two select elements choose the plotted coordinates. Selecting a duplicate swaps them. */
function addPlaneListeners(data, render) {
  const selects = [...document.querySelectorAll("#plane select")];
  for (const [k, select] of selects.entries()) {
    select.addEventListener("input", () => {
      if (select.value === selects[1 - k].value) selects[1 - k].value = data.planeIndices[k];
      data.planeIndices = selects.map(({ value }) => Number(value));
      render();
    });
  }
}

export function setUpDescent(data) {
  const { run, liveSettings, quadraticForms } = data;
  const state = { data };
  const panels = {};
  let requestedIndex = Infinity; // Infinity tracks the last frame
  let timer = null;

  function render() {
    const { descent } = state;
    state.index = Math.min(requestedIndex, descent.lastIndex);
    state.frame = descent.getFrame(state.index);
    state.nextFrame = descent.getNextFrame(state.index);
    state.isZoomed = getElement("zoom")?.checked;
    state.azimuth = (getElement("azimuth")?.value * Math.PI) / 180;
    for (const panel of Object.values(panels)) drawPanel(state, panel);
    renderPlayer(state);
    renderUpdateTable(state);
    if (data.hasCostTable) renderCostTable(state);
    const { status, message } = describeOutcome(state);
    const outcome = getElement("outcome");
    outcome.setAttribute("aria-busy", !descent.isDone);
    outcome.className = `verdict ${status}`;
    setText(outcome, message);
  }

  function advanceDescent() {
    clearTimeout(timer);
    if (!state.descent.isDone) state.descent.advance(TIME_SLICE_MILLISECONDS);
    if (!state.descent.isDone) timer = setTimeout(advanceDescent);
    render();
  }

  function startDescent(settings, isModified) {
    const form = quadraticForms[settings.scaling];
    const descent =
      data.history && !isModified
        ? new StoredDescent(form, data.history, run.status === "diverged")
        : new LiveDescent(form, settings, liveSettings, isModified ? undefined : run.stepCount);
    Object.assign(state, { form, settings, descent, isModified });
    setText(
      getElement("command"),
      isModified ? formatRunCommand(liveSettings, settings) : run.command,
    );
    if (liveSettings) renderControls(state);
    advanceDescent();
  }

  function resetSettings() {
    const { alpha, beta, scaling } = run;
    requestedIndex = Infinity;
    startDescent(
      { alpha, beta, scaling, initialTheta: quadraticForms[scaling]?.initialTheta },
      false,
    );
  }

  function seek(index) {
    const { lastIndex } = state.descent;
    requestedIndex = index >= lastIndex ? Infinity : clamp(index, 0, lastIndex);
    render();
  }

  const { pause, pauseAt } = setUpPlayer(state, seek);

  function updateSettings(changes, frameIndex = requestedIndex) {
    pause();
    requestedIndex = frameIndex;
    startDescent({ ...state.settings, alpha: getDisplayAlpha(state), ...changes }, true);
  }

  for (const [id, buildChart] of Object.entries(CHART_BUILDERS)) {
    const container = getElement(id)?.querySelector(".chart");
    if (!container) continue;
    panels[id] = { container, buildChart };
    observeSize(container, () => drawPanel(state, panels[id]));
  }
  addDragListeners(state, panels, { updateSettings, pauseAt, render });
  if (liveSettings) addControlListeners(state, updateSettings);
  for (const id of ["zoom", "azimuth"]) getElement(id)?.addEventListener("input", render);
  addPlaneListeners(data, render);
  getElement("reset")?.addEventListener("click", () => {
    pause();
    resetSettings();
  });
  resetSettings();
}
