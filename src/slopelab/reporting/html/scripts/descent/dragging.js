// Drag gestures on the charts, which set the current step or the initial θ.
import { getPointerPosition } from "../charts/chart.js";
import { createHtml } from "../dom.js";
import { clamp } from "../numbers.js";
import { computePredictions } from "./fit_charts.js";
import { roundInitialTheta, shiftPrediction } from "./initial_theta.js";

const TOUCH_DRAG_THRESHOLD = 10; // pixels

/**
 * Call `onDragStart` with the pressed point, in data coordinates. It returns the handler of each
 * later point. The axes are locked during the drag, or they would move under the pointer.
 */
function addDragHandler(panel, render, onDragStart) {
  const { container } = panel;
  const dragArea = container.appendChild(createHtml("div", { class: "drag-area" }));
  let onDragMove = null;
  let downEvent = null;
  function getDataPoint(event) {
    const [x, y] = getPointerPosition(container, event);
    const { left, right, top, bottom, ...scales } = panel.lockedPlot;
    return [scales.x.inverse(clamp(x, left, right)), scales.y.inverse(clamp(y, top, bottom))];
  }
  function handleDrag(event) {
    if (!onDragMove) {
      panel.lockedPlot = panel.plot;
      onDragMove = onDragStart(getDataPoint(downEvent));
    }
    onDragMove(getDataPoint(event));
  }
  // The browser cancels a vertical touch in order to scroll. A touch therefore has no effect
  // until it moves horizontally or ends as a tap.
  dragArea.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    dragArea.setPointerCapture(event.pointerId);
    downEvent = event;
    if (event.pointerType !== "touch") handleDrag(event);
  });
  dragArea.addEventListener("pointermove", (event) => {
    if (!downEvent) return;
    const [dx, dy] = [Math.abs(event.x - downEvent.x), Math.abs(event.y - downEvent.y)];
    if (onDragMove || dx > Math.max(TOUCH_DRAG_THRESHOLD, dy)) handleDrag(event);
  });
  dragArea.addEventListener("pointerup", (event) => {
    if (downEvent) handleDrag(event);
  });
  dragArea.addEventListener("lostpointercapture", () => {
    onDragMove = null;
    downEvent = null;
    panel.lockedPlot = null;
    render();
  });
}

export function addDragListeners(state, panels, { updateSettings, pauseAt, render }) {
  const { data } = state;
  const setInitialTheta = (theta) => updateSettings(roundInitialTheta(state.form, theta), 0);
  addDragHandler(panels.cost, render, () => ([step]) => {
    pauseAt(state.descent.findIndex(Math.max(0, Math.round(step))));
  });
  if (!data.liveSettings) return;
  if (panels.contours) {
    addDragHandler(panels.contours, render, () => ([x, y]) => {
      const [i, j] = data.planeIndices;
      setInitialTheta(state.settings.initialTheta.with(i, x).with(j, y));
    });
  }
  const { curve } = data.fitPlot;
  if (curve) {
    addDragHandler(panels.line, render, ([x]) => {
      const distances = curve.x.map((value) => Math.abs(value - x));
      const index = distances.indexOf(Math.min(...distances));
      // If the current curve is entirely outside the plot, drag the optimal curve instead.
      const [low, high] = panels.line.plot.y.range;
      const isVisible = computePredictions(state, curve).some((y) => y > low && y < high);
      const theta = isVisible ? state.frame.theta : state.form.optimum;
      const prediction = computePredictions(state, curve, theta)[index];
      return ([, y]) =>
        setInitialTheta(shiftPrediction(state.form, theta, curve.matrix[index], y - prediction));
    });
  }
}
