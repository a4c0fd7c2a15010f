// Two sources of frames, {step, theta, cost, gradient}: a live descent and a stored history.
// Both have `checkpoints` for drawing paths, and `getFrame(index)` for 0 ≤ index ≤ `lastIndex`.
import { computeCostAndGradient, evaluateForm, shiftIntercept } from "./quadratic_form.js";

const CHECKPOINTS_PER_DOUBLING = 256;
const MAX_CHECKPOINT_WORK = 1e6; // multiplications between checkpoints; bounds getFrame's latency

/** Apply v ← βv − α∇J and θ ← θ + v in place. With β = 0 this is batch descent: θ ← θ − α∇J. */
function applyUpdate({ theta, velocity, gradient }, alpha, beta) {
  for (let j = 0; j < theta.length; j++) {
    velocity[j] = beta * velocity[j] - alpha * gradient[j];
    theta[j] += velocity[j];
  }
}

/** Return the stability limit of α for heavy-ball momentum `beta`. */
export const computeStableAlpha = (form, beta) => form.stableAlpha * (1 + beta);

/** Return the index of the last checkpoint at or before `step`, by binary search. */
function findCheckpointIndex(checkpoints, step) {
  let [low, high] = [0, checkpoints.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (checkpoints[middle].step <= step) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** A descent that is computed incrementally in the browser. A frame's index is its step. */
export class LiveDescent {
  /** Stop by `stopRules` or, to replay the run, after exactly `fixedStepCount` steps. */
  constructor(form, { alpha, beta, initialTheta }, stopRules, fixedStepCount) {
    Object.assign(this, { form, alpha, beta, lastIndex: 0, isDone: false });
    this.isReplay = fixedStepCount !== undefined;
    this.isDivergent = alpha >= computeStableAlpha(form, beta) * (1 - 1e-12);
    this.maxSteps =
      fixedStepCount ?? (this.isDivergent ? stopRules.maxUnstableSteps : stopRules.maxIterations);
    this.squaredTolerance = this.isDivergent ? 0 : (stopRules.tolerance * form.yScale) ** 2;
    this.iterate = this.#restoreIterate({
      step: 0,
      shiftedTheta: shiftIntercept(initialTheta, -form.yOffset),
      velocity: initialTheta.map(() => 0),
    });
    this.checkpoints = [this.#buildFrame(this.iterate)];
    const referenceCost = Math.max(this.checkpoints[0].cost, form.yScale ** 2 / 2);
    this.maxCost = this.isReplay ? Infinity : stopRules.divergenceRatio * referenceCost;
  }

  /** Take steps for about `milliseconds`, so that a long descent does not block the page. */
  advance(milliseconds) {
    const { iterate } = this;
    const deadline = performance.now() + milliseconds;
    while (!this.isDone) {
      this.hasConverged = iterate.squaredNorm < this.squaredTolerance;
      if (this.hasConverged) this.convergenceStep ??= iterate.step;
      const hasDiverged = !(iterate.squaredNorm / 2 + this.form.minCost < this.maxCost);
      this.isDone =
        (this.hasConverged && !this.isReplay) || hasDiverged || iterate.step >= this.maxSteps;
      const interval = Math.min(
        this.lastIndex / CHECKPOINTS_PER_DOUBLING,
        MAX_CHECKPOINT_WORK / iterate.theta.length ** 2,
      );
      const needsCheckpoint = this.isDone || iterate.step >= this.lastIndex + interval;
      if (
        needsCheckpoint &&
        iterate.step > this.lastIndex &&
        Number.isFinite(iterate.squaredNorm)
      ) {
        this.checkpoints.push(this.#buildFrame(iterate));
        this.lastIndex = iterate.step;
        if (performance.now() > deadline) return;
      }
      if (!this.isDone) this.#takeStep(iterate);
    }
  }

  /** Recompute the frame at `step` from the preceding checkpoint. */
  getFrame(step) {
    const iterate = this.#restoreIterate(
      this.checkpoints[findCheckpointIndex(this.checkpoints, step)],
    );
    while (iterate.step < step) this.#takeStep(iterate);
    return this.#buildFrame(iterate);
  }

  /** Return the following frame. It exists for the last frame too, to show the next update. */
  getNextFrame(step) {
    return this.getFrame(step + 1);
  }

  findIndex(step) {
    return step;
  }

  #takeStep(iterate) {
    applyUpdate(iterate, this.alpha, this.beta);
    iterate.squaredNorm = evaluateForm(this.form, iterate.theta, iterate.gradient);
    iterate.step++;
  }

  #restoreIterate({ step, shiftedTheta, velocity }) {
    const theta = Float64Array.from(shiftedTheta);
    const gradient = new Float64Array(theta.length);
    const squaredNorm = evaluateForm(this.form, theta, gradient);
    return { step, theta, velocity: Float64Array.from(velocity), gradient, squaredNorm };
  }

  #buildFrame({ step, theta, velocity, gradient, squaredNorm }) {
    const shiftedTheta = Array.from(theta);
    return {
      step,
      shiftedTheta,
      theta: shiftIntercept(shiftedTheta, this.form.yOffset),
      velocity: Array.from(velocity),
      gradient: Array.from(gradient),
      cost: squaredNorm / 2 + this.form.minCost,
    };
  }
}

/** The run's recorded history, which may omit steps. `form` is undefined unless J is quadratic. */
export class StoredDescent {
  constructor(form, { steps, costs, thetas, gradients }, isDivergent) {
    this.checkpoints = steps.map((step, i) => ({ step, cost: costs[i], theta: thetas[i] }));
    Object.assign(this, {
      form,
      gradients,
      isDivergent,
      lastIndex: steps.length - 1,
      isDone: true,
    });
  }

  getFrame(index) {
    const frame = this.checkpoints[index];
    const gradient = this.form
      ? computeCostAndGradient(this.form, frame.theta).gradient
      : this.gradients?.[index];
    return { ...frame, gradient };
  }

  getNextFrame(index) {
    return this.checkpoints[index + 1];
  }

  findIndex(step) {
    return findCheckpointIndex(this.checkpoints, step);
  }
}
