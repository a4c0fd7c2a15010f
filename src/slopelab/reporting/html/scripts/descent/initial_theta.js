// The initial θ that the user selects, and the command that reproduces the resulting descent.
// `init` is in the data's original units, and `initialTheta` is the same θ in scaled coordinates.
// `isReproducible` is whether the setting `init=` can represent it.
import { roundToDigits } from "../numbers.js";
import { computeFitDistance, dot, multiply } from "./quadratic_form.js";

const ROUND_TRIP_TOLERANCE = 1e-7;

const computeErrorScale = (form, theta) =>
  form.yScale + computeFitDistance(form, theta, form.optimum);

/** Return whether θ converts to original units and back. A polynomial in dates may not. */
function isRoundTripAccurate(form, theta) {
  const converted = multiply(form.fromOriginal, multiply(form.toOriginal, theta));
  return (
    computeFitDistance(form, theta, converted) <=
    ROUND_TRIP_TOLERANCE * computeErrorScale(form, theta)
  );
}

/** Return the settings for a θ that is given in original units. */
export function convertInit(form, init) {
  const initialTheta = multiply(form.fromOriginal, init);
  return { initialTheta, init, isReproducible: isRoundTripAccurate(form, initialTheta) };
}

/** Return the settings for a θ near the scaled `theta` whose `init` has the fewest digits. */
export function roundInitialTheta(form, theta) {
  const exactInit = multiply(form.toOriginal, theta);
  const tolerance = 1e-3 * Math.min(computeErrorScale(form, theta), 3 * form.yScale);
  for (let digits = 3; digits <= 17; digits++) {
    const init = exactInit.map((value) => roundToDigits(value, digits));
    const candidate = convertInit(form, init);
    if (
      candidate.isReproducible &&
      computeFitDistance(form, candidate.initialTheta, theta) < tolerance
    ) {
      return candidate;
    }
  }
  return { initialTheta: theta, init: exactInit, isReproducible: false };
}

/** Return θ after the minimum-norm change that adds `shift` to the prediction at `features`. */
export function shiftPrediction(form, theta, features, shift) {
  const standardDelta = features.map((value) => (value * shift) / (dot(features, features) || 1));
  return multiply(form.fromStandard, standardDelta).map((delta, j) => theta[j] + delta);
}

export function formatRunCommand(liveSettings, { alpha, beta, scaling, init, isReproducible }) {
  if (init && !isReproducible) {
    return "# No command can give this start: in the data's units its terms cancel to rounding.";
  }
  const args = [liveSettings.command, `alpha=${alpha} scaling=${scaling}`];
  if (beta > 0 || liveSettings.optimizer === "momentum")
    args.push(`optimizer=momentum optimizer.beta=${beta}`);
  args.push(init ? `'init=[${init}]'` : liveSettings.initArgument);
  return args.filter(Boolean).join(" ");
}
