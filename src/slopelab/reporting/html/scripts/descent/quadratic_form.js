// The least-squares cost as a quadratic form: J(θ) = ½‖Fθ − t‖² + minCost.
// F is `factor` and t is `target`. `yOffset` is subtracted from y and θ₀ to avoid cancellation.

export function dot(a, b) {
  let sum = 0;
  for (let j = 0; j < a.length; j++) sum += a[j] * b[j];
  return sum;
}

export const multiply = (matrix, vector) => matrix.map((row) => dot(row, vector));

export const shiftIntercept = (theta, offset) =>
  theta.map((value, j) => (j ? value : value + offset));

/** Return ‖Fθ − t‖², and write ∇J = Fᵀ(Fθ − t) into `gradient`. θ₀ excludes `yOffset`. */
export function evaluateForm({ factor, target }, theta, gradient) {
  let squaredNorm = 0;
  for (let j = 0; j < theta.length; j++) gradient[j] = 0;
  for (let i = 0; i < factor.length; i++) {
    const row = factor[i];
    const residual = dot(row, theta) - target[i];
    squaredNorm += residual * residual;
    for (let j = 0; j < theta.length; j++) gradient[j] += residual * row[j];
  }
  return squaredNorm;
}

export function computeCostAndGradient(form, theta) {
  const gradient = [...theta];
  const squaredNorm = evaluateForm(form, shiftIntercept(theta, -form.yOffset), gradient);
  return { cost: squaredNorm / 2 + form.minCost, gradient };
}

/** Return ‖F(a − b)‖, the RMS difference between the predictions of two θ, in units of y. */
export function computeFitDistance({ factor }, a, b) {
  const difference = a.map((value, j) => value - b[j]);
  return Math.hypot(...multiply(factor, difference));
}

/**
 * Restrict J to the plane through θ along coordinates i and j.
 *
 * J exceeds its minimum in the plane, at `center`, by ½·getRadius(x, y)². A contour of radius r is
 * an ellipse with semi-axes r / maxSingularValue, in direction `angle`, and r / minSingularValue.
 */
export function restrictToPlane(form, theta, [i, j]) {
  const fitted = multiply(form.factor, shiftIntercept(theta, -form.yOffset));
  const residuals = fitted.map((value, k) => value - form.target[k]);
  const [a, b] = [i, j].map((column) => form.factor.map((row) => row[column]));
  // A QR factorization of the two columns stays accurate when FᵀF is too ill-conditioned.
  const r11 = Math.hypot(...a);
  const r12 = dot(a, b) / r11;
  const orthogonal = b.map((value, k) => value - (r12 * a[k]) / r11);
  const isSingular = Math.hypot(...orthogonal) <= 1e-14 * Math.abs(r12);
  const r22 = isSingular ? 1e-14 * Math.abs(r12) : Math.hypot(...orthogonal);
  const dy = isSingular ? 0 : -dot(orthogonal, residuals) / r22 / r22;
  const center = [theta[i] - (dot(a, residuals) / r11 + r12 * dy) / r11, theta[j] + dy];
  const getRadius = (x, y) =>
    Math.hypot(r11 * (x - center[0]) + r12 * (y - center[1]), r22 * (y - center[1]));
  const maxSingularValue = (Math.hypot(r11 + r22, r12) + Math.hypot(r11 - r22, r12)) / 2;
  const minSingularValue = (r11 / maxSingularValue) * r22;
  const angle = Math.atan2(2 * r11 * r12, r11 ** 2 - r12 ** 2 - r22 ** 2) / 2;
  return { center, getRadius, maxSingularValue, minSingularValue, angle };
}
