// The input fields and sliders for α, β, the scaling and the initial θ.
import { getElement } from "../dom.js";
import { formatNumber, parseNumber, roundToDigits } from "../numbers.js";
import { computeStableAlpha } from "./descents.js";
import { convertInit, roundInitialTheta } from "./initial_theta.js";
import { multiply } from "./quadratic_form.js";

const SLIDER_DECADES = [-4, 0.6]; // relative to the stability limit of batch descent
const MIN_ALPHA_FRACTION = 1e-3; // of the stability limit; a smaller α converges too slowly

const getInitFields = () => [...getElement("start").querySelectorAll("input")];

/** Return the field's number, or NaN if it is invalid, and update `aria-invalid`. */
function readField(field, isAllowed) {
  const value = parseNumber(field.value);
  const isValid = !Number.isNaN(value) && isAllowed(value);
  field.setAttribute("aria-invalid", !isValid);
  return isValid ? value : NaN;
}

/** Keep a stable α's fraction of the limit. Keep an unstable α only if it suits `newForm`. */
function rescaleAlpha({ alpha, beta }, form, newForm) {
  const isStable = alpha / computeStableAlpha(form, beta) < 1;
  if (isStable) return roundToDigits((alpha / form.stableAlpha) * newForm.stableAlpha, 3);
  const newFraction = alpha / computeStableAlpha(newForm, beta);
  if (newFraction < 1 && newFraction > MIN_ALPHA_FRACTION) return alpha;
  return roundToDigits(newForm.stableAlpha / 4, 3);
}

/** Return the settings under `scaling`. An initial θ that the user set keeps its predictions. */
function rescaleSettings({ data, form, settings }, scaling) {
  const newForm = data.quadraticForms[scaling];
  const alpha = rescaleAlpha(settings, form, newForm);
  if (!settings.init) return { scaling, alpha, initialTheta: newForm.initialTheta };
  if (settings.isReproducible) return { scaling, alpha, ...convertInit(newForm, settings.init) };
  const theta = multiply(newForm.fromStandard, multiply(form.toStandard, settings.initialTheta));
  return { scaling, alpha, ...roundInitialTheta(newForm, theta) };
}

/** Call `updateSettings(changes, frameIndex)` on valid input. `frameIndex` is optional. */
export function addControlListeners(state, updateSettings) {
  const onInput = (id, handler) =>
    getElement(id).addEventListener("input", ({ target }) => handler(target));
  const validators = { alpha: (value) => value > 0, beta: (value) => value >= 0 && value < 1 };
  for (const [key, isAllowed] of Object.entries(validators)) {
    onInput(key, (field) => {
      const value = readField(field, isAllowed);
      if (!Number.isNaN(value)) updateSettings({ [key]: value });
    });
  }
  onInput("alpha-slider", ({ value }) => updateSettings({ alpha: roundToDigits(10 ** value, 3) }));
  onInput("beta-slider", ({ value }) => updateSettings({ beta: Number(value) }));
  onInput("scaling", ({ value }) => updateSettings(rescaleSettings(state, value)));
  onInput("start", () => {
    const init = getInitFields().map((field) =>
      readField(field, (value) => Math.abs(value) < 1e100),
    );
    if (!init.some(Number.isNaN)) updateSettings(convertInit(state.form, init), 0);
  });
}

/** Return α, rounded if it is the run's, since `alpha=auto` yields full-precision values. */
export const getDisplayAlpha = ({ settings, isModified }) =>
  isModified ? settings.alpha : roundToDigits(settings.alpha, 6);

function setFieldValue(field, value) {
  // Do not reformat the text that the user is typing.
  if (field !== document.activeElement || parseNumber(field.value) !== value) field.value = value;
  field.removeAttribute("aria-invalid");
  field.style.setProperty("--character-count", field.value.length);
}

export function renderControls(state) {
  const { form, settings } = state;
  const { alpha, beta, scaling, initialTheta } = settings;
  setFieldValue(getElement("alpha"), getDisplayAlpha(state));
  setFieldValue(getElement("beta"), beta);
  const init =
    settings.init ??
    multiply(form.toOriginal, initialTheta).map((value) => roundToDigits(value, 12));
  for (const [j, field] of getInitFields().entries()) setFieldValue(field, init[j]);
  getElement("scaling").value = scaling;
  getElement("beta-slider").value = beta;

  const slider = getElement("alpha-slider");
  const limit = computeStableAlpha(form, beta);
  const limitText = `stable below ${formatNumber(limit, 3)}`;
  const [min, max] = SLIDER_DECADES.map((offset) =>
    Number((Math.log10(form.stableAlpha) + offset).toFixed(2)),
  );
  Object.assign(slider, { min, max, value: Math.log10(alpha) });
  slider.setAttribute("aria-valuetext", `${formatNumber(alpha, 3)}; ${limitText}`);
  getElement("limit").textContent = limitText;
  getElement("limit").style.setProperty("--position", (Math.log10(limit) - min) / (max - min));
}
