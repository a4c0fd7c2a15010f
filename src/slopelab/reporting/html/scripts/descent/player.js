// Playback controls: play, pause, single steps, the step slider and keyboard shortcuts.
import { getElement, setText } from "../dom.js";
import { formatNumber } from "../numbers.js";
import { formatCost } from "./fit_charts.js";
import { isOvershoot } from "./overshoot.js";

const OFFSET_BY_KEY = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };
const OFFSET_BY_BUTTON = { first: -Infinity, back: -1, forward: 1 };
const LINEAR_SLIDER_STEPS = 4; // the slider is nearly linear up to here, and logarithmic beyond

const toSliderScale = (index) => Math.log1p(index / LINEAR_SLIDER_STEPS);

/** Return whether the descent is focused or in view, and no other input consumes the key. */
function isPlayerShortcut({ key, target }) {
  const section = getElement("descent");
  const { top, bottom } = section.getBoundingClientRect();
  const isInView = section.checkVisibility() && top < innerHeight / 2 && bottom > innerHeight / 2;
  const isEditing = target.matches("input:not(#step-slider, [type=checkbox]), select");
  return !isEditing && (section.contains(target) || (isInView && key.startsWith("Arrow")));
}

/** Attach the listeners, which call `seek(frameIndex)`. Return `pause` and `pauseAt`. */
export function setUpPlayer(state, seek) {
  let timer = null;
  function pause() {
    clearTimeout(timer);
    timer = null;
    getElement("play").textContent = "Play";
  }
  // Playback accelerates, because the first steps change θ the most.
  function playFrom(index) {
    seek(index);
    if (index >= state.descent.lastIndex) return pause();
    const delay = Math.max(30, 500 / (1 + index / 5));
    timer = setTimeout(playFrom, delay, index + Math.max(1, Math.floor(index / 30)));
  }
  function pauseAt(index) {
    pause();
    seek(index);
  }
  getElement("play").addEventListener("click", () => {
    if (timer) return pause();
    getElement("play").textContent = "Pause";
    playFrom(state.index < state.descent.lastIndex ? state.index : 0);
  });
  for (const [id, offset] of Object.entries(OFFSET_BY_BUTTON)) {
    getElement(id).addEventListener("click", () => pauseAt(state.index + offset));
  }
  getElement("step").addEventListener("input", ({ target: { valueAsNumber } }) => {
    if (valueAsNumber >= 0) pauseAt(state.descent.findIndex(Math.round(valueAsNumber)));
  });
  getElement("step-slider").addEventListener("input", ({ target: { value } }) => {
    pauseAt(
      Math.round(LINEAR_SLIDER_STEPS * Math.expm1(value * toSliderScale(state.descent.lastIndex))),
    );
  });
  addEventListener("keydown", (event) => {
    if (!(event.key in OFFSET_BY_KEY) || event.altKey || event.metaKey || !isPlayerShortcut(event))
      return;
    event.preventDefault();
    pauseAt(state.index + OFFSET_BY_KEY[event.key]);
  });
  return { pause, pauseAt };
}

export function renderPlayer(state) {
  const { descent, index, frame } = state;
  const [field, slider] = [getElement("step"), getElement("step-slider")];
  const lastStep = descent.checkpoints.at(-1).step;
  const overshootNote = isOvershoot(state, index - 1) ? ", after overshooting" : "";
  const progress = `step ${formatNumber(frame.step, 12)} of ${formatNumber(lastStep, 12)}`;
  const caption = `${progress}, cost ${formatCost(state, frame.cost)}${overshootNote}`;
  // Do not overwrite the user's input: a stored history may omit the step being typed.
  if (field !== document.activeElement) field.value = frame.step;
  field.max = lastStep;
  field.style.width = `${String(lastStep).length + 5}ch`;
  slider.value = toSliderScale(index) / toSliderScale(descent.lastIndex) || 0;
  slider.setAttribute("aria-valuetext", caption);
  setText(getElement("caption"), caption);
}
