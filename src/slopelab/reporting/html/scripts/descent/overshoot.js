// Detection of steps that pass the minimum of J along their direction.
import { dot } from "./quadratic_form.js";

/** Return whether the directional derivative turns from negative to positive over step `index`. */
export function isOvershoot({ data, descent }, index) {
  if (index < 0 || index >= descent.lastIndex) return false;
  const [start, end] = [descent.getFrame(index), descent.getFrame(index + 1)];
  if (!start.gradient || end.step !== start.step + 1) return false;
  const direction = end.theta.map((value, j) => value - start.theta[j]);
  const [startSlope, endSlope] = [start, end].map(({ gradient }) => dot(direction, gradient));
  const tolerance = Math.max((100 * data.roundingError) ** 2, 1e-24 * start.cost);
  return endSlope > Math.max(-0.01 * startSlope, tolerance) && startSlope < 0;
}
