// Evaluation of a serialized model. It must match the terms, expressions, splines and encodings in
// features/.
import { makeArray, parseDate } from "../numbers.js";

const MILLISECONDS_PER_DAY = 86_400_000;
const CYCLE_DAYS = { yearly: 365.2425, weekly: 7, daily: 1 };

/** Return the sine and cosine of a phase that is measured in cycles. */
function computeFourierPair(phase) {
  const angle = 2 * Math.PI * (phase % 1);
  return [Math.sin(angle), Math.cos(angle)].map((value) => Number(value.toFixed(14)));
}

function getMonthDayYear(time) {
  const date = new Date(time);
  return [date.getUTCMonth() + 1, date.getUTCDate(), date.getUTCFullYear()];
}

/** Functions from Unix milliseconds to the trend components, followed by the periodic ones. */
const ENCODINGS = {
  timestamp: (time) => [time],
  elapsed: (time, { origin }) => [(time - parseDate(origin)) / MILLISECONDS_PER_DAY],
  extraction: getMonthDayYear,
  ordinal(time) {
    const [month, day, year] = getMonthDayYear(time);
    return [month * 1e6 + day * 1e4 + year];
  },
  periodic(time) {
    const [, , year] = getMonthDayYear(time);
    const [start, end] = [year, year + 1].map((value) => new Date(0).setUTCFullYear(value));
    const dayOfYear = Math.floor((time - start) / MILLISECONDS_PER_DAY) + 1;
    return computeFourierPair((dayOfYear * MILLISECONDS_PER_DAY) / (end - start));
  },
  seasonal(time, encoding) {
    const period = Math.round(CYCLE_DAYS[encoding.cycle] * 86_400) * 1000;
    const phase = (((time % period) + period) % period) / period;
    const harmonics = makeArray(encoding.harmonics, (k) => computeFourierPair((k + 1) * phase));
    return [...ENCODINGS.elapsed(time, encoding), ...harmonics.flat()];
  },
};

export const INVERSE_LINKS = {
  raw: (eta) => eta,
  log: (eta) => Math.exp(eta),
  log1p: (eta) => Math.expm1(eta),
  sqrt: (eta) => Math.max(eta, 0) ** 2,
  logit: (eta) => 1 / (1 + Math.exp(-eta)),
};

/** Wrap a comparison so that it returns 0 or 1, and propagates NaN. */
const makeComparison = (compare) => (a, b) =>
  Number.isNaN(a) || Number.isNaN(b) ? Number.NaN : Number(compare(a, b));

const BINARY_OPERATIONS = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "^": (a, b) => a ** b,
  "<": makeComparison((a, b) => a < b),
  "<=": makeComparison((a, b) => a <= b),
  ">": makeComparison((a, b) => a > b),
  ">=": makeComparison((a, b) => a >= b),
  "==": makeComparison((a, b) => a === b),
  "!=": makeComparison((a, b) => a !== b),
};

/** Run an expression's postfix instructions. */
function evaluateExpression({ instructions, input_indices: inputIndices }, components) {
  const operands = inputIndices.map((j) => components[j][0]);
  const stack = [];
  for (const { operation, value } of instructions) {
    if (operation === "input") stack.push(operands.shift());
    else if (operation === "number") stack.push(value);
    else if (operation === "negative") stack.push(-stack.pop());
    else if (operation in BINARY_OPERATIONS) {
      stack.push(BINARY_OPERATIONS[operation](...stack.splice(-2)));
    } else stack.push(Math[operation](stack.pop()));
  }
  return stack[0];
}

/** Evaluate a cubic Hermite spline that is linear outside its knots. */
function evaluateSpline({ knots, values, slopes }, x) {
  const upper = knots.findIndex((knot) => x < knot);
  if (upper <= 0) return values.at(upper) + slopes.at(upper) * (x - knots.at(upper));
  const lower = upper - 1;
  const width = knots[upper] - knots[lower];
  const t = (x - knots[lower]) / width;
  const rise = values[upper] - values[lower];
  const bend = (1 - t) * (width * slopes[lower] - rise) - t * (width * slopes[upper] - rise);
  return values[lower] + t * rise + t * (1 - t) * bend;
}

/** Return a term's features: the Kronecker product of its factors' values or dummies. */
function evaluateTerm({ factors }, inputs, components) {
  const evaluateFactor = (factor) => {
    const { input_index: inputIndex, component_index: componentIndex } = factor;
    const { function: functionName, power, centre, radius, reference, expression, spline } = factor;
    const value = expression
      ? evaluateExpression(expression, components)
      : components[inputIndex][componentIndex];
    const codes = [...inputs[inputIndex].levels.keys()];
    if (codes.length) {
      return codes.filter((code) => code !== reference).map((code) => Number(code === value));
    }
    const transformed = functionName ? Math[functionName](value) : value;
    const powered = ((transformed - centre) / radius) ** power;
    return [spline ? evaluateSpline(spline, powered) : powered];
  };
  return factors
    .map(evaluateFactor)
    .reduce((products, values) => products.flatMap((a) => values.map((b) => a * b)));
}

/** Return whether `features` has no unseen level and no component in the design's null space. */
function isEstimable({ mean, standardDeviation, basis }, features, isDummy) {
  const hasUnseenLevel = features.some(
    (value, j) => isDummy[j] && !standardDeviation[j] && value !== mean[j],
  );
  if (hasUnseenLevel) return false;
  const z = features.map((value, j) =>
    standardDeviation[j] ? (value - mean[j]) / standardDeviation[j] : 0,
  );
  const computeNorm = (values) => Math.sqrt(values.reduce((sum, value) => sum + value * value, 0));
  const projection = basis.map((vector) => vector.reduce((sum, value, j) => sum + value * z[j], 0));
  // Negated, so that NaN counts as estimable and the caller reports it as a domain error.
  return !(computeNorm(projection) > 1e-3 + 1e-6 * computeNorm(z));
}

/** Return η for one value of each input, or null if it is not estimable. */
export function computeLinearPredictor({ design, theta, nullSpace }, values) {
  const { inputs, terms, offsets } = design;
  const components = inputs.map(({ encoding }, j) =>
    encoding ? ENCODINGS[encoding.name](values[j], encoding) : [values[j]],
  );
  const featuresByTerm = terms.map((term) => evaluateTerm(term, inputs, components));
  const features = featuresByTerm.flat();
  const isDummy = terms.flatMap(({ factors }, k) => {
    const isCategorical = factors.some((factor) => inputs[factor.input_index].levels.length);
    return featuresByTerm[k].map(() => isCategorical);
  });
  if (nullSpace && !isEstimable(nullSpace, features, isDummy)) return null;
  const offset = offsets.reduce((sum, term) => sum + evaluateTerm(term, inputs, components)[0], 0);
  return features.reduce((sum, value, j) => sum + theta[j + 1] * value, theta[0] + offset);
}
