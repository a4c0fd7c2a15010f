// The prediction form. reporting/html/prediction_form.py serializes its model.
import { createHtml, getElement, readEmbeddedJson, setText } from "../dom.js";
import {
  clamp,
  createDateFormatter,
  formatDate,
  formatNumber,
  formatRounded,
  parseDate,
  parseNumber,
  roundToDigits,
} from "../numbers.js";
import { computeLinearPredictor, INVERSE_LINKS } from "./terms.js";

const MAX_EXPANDED_FIELDS = 6;
const MAX_LISTED_CHOICES = 2001; // with more, a level is typed
const MIN_PREDICTION_DIGITS = 3;
const INPUT_DIGITS = 6; // of the training range, which keeps collinear inputs estimable

const quoteShellArgument = (text) =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;

const quoteCsvField = (text) => (/[,"]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

const getExponent = (value) => Math.floor(Math.log10(Math.abs(value)));

/** Format a number or date from a training row. Rounding keeps it in the training range. */
function formatTrainingValue({ isDate }, value, [low, high]) {
  if (isDate) return createDateFormatter([low, high].map(parseDate))(value);
  if (Number.isInteger(value)) return `${value}`;
  const extraDigits = Math.max(getExponent(value / (high - low)) + 1, 0);
  return `${clamp(roundToDigits(value, INPUT_DIGITS + extraDigits), low, high)}`;
}

/** Return one field per column. A column that is both numeric and categorical is categorical. */
function buildFields({ design, inputRanges, typicalRow }, booleanInputs) {
  const fields = new Map();
  for (const [j, input] of design.inputs.entries()) {
    const { name, levels } = input;
    if (fields.has(name) && !levels.length) continue;
    let choices = levels.length > MAX_LISTED_CHOICES ? [] : levels;
    if (!levels.length && booleanInputs.includes(name)) choices = ["False", "True"];
    const value = typicalRow[j];
    const defaultText =
      levels[value] ?? choices[value] ?? formatTrainingValue(input, value, inputRanges[j]);
    fields.set(name, { ...input, choices, defaultText });
  }
  return [...fields.values()];
}

/** Parse a field's text to a level code, Unix milliseconds or a number. */
function parseInput({ levels, isDate }, text) {
  if (levels.length) return levels.includes(text) ? levels.indexOf(text) : Number.NaN;
  return isDate ? parseDate(text) : parseNumber(text);
}

/** Format the command from the parsed values, so that no raw user input can reach a shell. */
function formatPredictCommand(directory, groupKey, fields, textsByName) {
  const cells = fields.map((field) => {
    const value = parseInput(field, textsByName.get(field.name));
    return field.levels[value] ?? (field.isDate ? formatDate(value).replace(" ", "T") : `${value}`);
  });
  const values = [...groupKey, ...cells];
  const command = `slopelab predict ${quoteShellArgument(directory)}`;
  if (!values.length) return command;
  const row = values.length > 1 ? values.map(quoteCsvField).join() : values[0];
  return `${command} ${row.startsWith("-") ? "-- " : ""}${quoteShellArgument(row)}`;
}

/** Format the prediction to two digits of its margin of error, and at least three of its own. */
function formatPrediction({ design, predictionMargin }, eta) {
  const inverseLink = INVERSE_LINKS[design.link];
  const value = inverseLink(eta);
  if (predictionMargin === null) {
    return formatNumber(value, value > 0.999 && value < 1 ? 6 : MIN_PREDICTION_DIGITS);
  }
  const margin = inverseLink(eta + predictionMargin) - value;
  if (!(margin > 1e-13 * Math.abs(value))) return formatNumber(Math.abs(value) < 1e-12 ? 0 : value);
  const ownExponent = getExponent(value) + 1 - MIN_PREDICTION_DIGITS;
  return value ? formatRounded(value, Math.min(getExponent(margin) - 1, ownExponent)) : "0";
}

/** Return the linear predictor `eta`, or null if it is unavailable, and a message for the user. */
function evaluateModel(model, textsByName) {
  const { inputs, terms, link } = model.design;
  const reject = (message) => ({ eta: null, message });
  if (!terms || model.nullSpace?.basis === null) return reject("For the prediction, run this:");
  const values = inputs.map((input) => parseInput(input, textsByName.get(input.name)));
  const eta = computeLinearPredictor(model, values);
  if (eta === null) return reject("The training rows cannot determine a prediction here.");
  if (!Number.isFinite(eta)) return reject("A function in the formula has no value here.");
  if (!Number.isFinite(INVERSE_LINKS[link](eta))) {
    return reject("The prediction overflows float64 at these inputs.");
  }
  const extrapolatedInput = inputs.find(({ isDate, levels }, j) => {
    const [low, high] = model.inputRanges[j].map(isDate ? parseDate : Number);
    return !levels.length && (values[j] < low || values[j] > high);
  });
  const warning = extrapolatedInput
    ? `${extrapolatedInput.name} is outside the training range. `
    : "";
  return { eta, message: `${warning}For its interval, and every digit:` };
}

/** Attach the form's listeners, and return `setModel(model, groupKey)`. */
export function setUpPredictionForm() {
  const form = getElement("predictor");
  if (!form) return () => {}; // a run with a horizon saves the forecaster, and has no form
  const { directory, booleanInputs } = readEmbeddedJson(form);
  const enteredTexts = new Map(); // preserved when the selected group changes
  let model = null;
  let groupKey = [];
  let fields = [];

  function updatePrediction() {
    const textsByName = new Map(fields.map(({ name, control }) => [name, control.value]));
    const invalidFields = fields.filter((field) =>
      Number.isNaN(parseInput(field, field.control.value)),
    );
    for (const field of fields)
      field.control.setAttribute("aria-invalid", invalidFields.includes(field));
    const [invalidField] = invalidFields;
    const { eta, message } = invalidField
      ? {
          eta: null,
          message: `${invalidField.name} needs a value such as ${invalidField.defaultText}.`,
        }
      : evaluateModel(model, textsByName);
    const output = getElement("prediction");
    output.textContent = eta === null ? "" : formatPrediction(model, eta);
    output.dataset.value = eta === null ? "" : INVERSE_LINKS[model.design.link](eta);
    setText(getElement("prediction-note"), message);
    const command = invalidField
      ? ""
      : formatPredictCommand(directory, groupKey, fields, textsByName);
    setText(getElement("predict-command"), command);
  }

  function createControl({ name, choices, defaultText }) {
    const options = choices.map((choice) => createHtml("option", { value: choice }, choice));
    const control = createHtml(
      choices.length ? "select" : "input",
      { autocomplete: "off" },
      ...options,
    );
    const enteredText = enteredTexts.get(name);
    const isAllowed = !choices.length || choices.includes(enteredText);
    control.value = enteredTexts.has(name) && isAllowed ? enteredText : defaultText;
    control.addEventListener("input", () => enteredTexts.set(name, control.value));
    return control;
  }

  form.addEventListener("input", updatePrediction);
  form.addEventListener("submit", (event) => event.preventDefault());
  return (newModel, newGroupKey) => {
    model = newModel;
    groupKey = newGroupKey;
    fields = buildFields(model, booleanInputs).map((field) => ({
      ...field,
      control: createControl(field),
    }));
    const labels = fields.map(({ name, control }) => createHtml("label", {}, name, control));
    form.querySelector(".fields").replaceChildren(...labels);
    const summary = form.querySelector("summary");
    summary.textContent = `Set the ${formatNumber(fields.length)} inputs`;
    summary.hidden = fields.length <= MAX_EXPANDED_FIELDS;
    summary.parentNode.open ||= summary.hidden;
    updatePrediction();
  };
}
