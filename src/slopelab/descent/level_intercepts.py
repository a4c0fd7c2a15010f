"""The intercept of each level that minimises a GLM's loss, given the rest of η.

Every level with rows must have a finite optimum: `find_separated_levels` lists the others.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.rows import Rows
from slopelab.features.levels import EliminatedTerm
from slopelab.features.response import get_response_and_offset
from slopelab.models.losses.base import LinkLoss
from slopelab.models.losses.glm import SMALLEST_NORMAL, Gamma, Logistic, Poisson

BOUNDARY_TOLERANCE = 1e-12  # subtracting and adding an offset rounds y
MAX_LOGIT = 300  # keeps the product of two odds finite
MAX_LOGIT_STEP = 8
MAX_LOGIT_ITERATIONS = 200
LINEARISATION_STEP = 1e-6  # a smaller step is applied to first order, with an error of 1e-12


class LevelSolution(NamedTuple):
    """The optimal intercepts, and each row's derivatives of the loss at them."""

    intercepts: Array  # of shape (n_levels,)
    total_loss: float  # Σ w·ℓ
    gradients: Array  # ψ
    curvatures: Array  # ψ′


class LevelSolver(ABC):
    """Minimises Σ w·ℓ(s + αₗ, y) over the intercept αₗ of each level, for any scores s."""

    def __init__(self, y: Array, weights: Array | None, codes: Array, level_count: int) -> None:
        self.y, self.weights, self.codes = y, weights, codes
        self.level_count = level_count
        self._weighted_y = self.apply_weights(y)
        self._level_weights = self.sum_by_level(1.0 if weights is None else weights)
        self._level_totals = self.sum_by_level(self._weighted_y)
        # A level without rows has an intercept of 0 if each of its sums is replaced with 1.
        self._is_empty = self._level_weights == 0

    @abstractmethod
    def solve(self, scores: Array, start: Array | None) -> LevelSolution:
        """Return the solution for `scores`, which are η without the intercepts.

        An iterative method begins at the intercepts `start`, if they are given.
        """

    def apply_weights(self, values: Array) -> Array:
        """Multiply per-row `values` by the weights, if there are any."""
        return values if self.weights is None else values * self.weights

    def sum_by_level(self, values: Array | float) -> Array:
        """Return the sum of per-row `values` in each level."""
        sums = np.zeros(self.level_count)
        np.add.at(sums, self.codes, values)
        return sums

    def _sum_weighted(self, values: Array) -> Array:
        return self.sum_by_level(self.apply_weights(values)) + self._is_empty


class PoissonLevelSolver(LevelSolver):
    """The closed form e^α = Σ w·y / Σ w·eˢ."""

    def __init__(self, y: Array, weights: Array | None, codes: Array, level_count: int) -> None:
        super().__init__(y, weights, codes, level_count)
        self._saturated_term = float(self._weighted_y @ np.log(np.maximum(y, SMALLEST_NORMAL)))

    def solve(self, scores: Array, start: Array | None) -> LevelSolution:
        """Return the solution for `scores`."""
        means = np.exp(scores)
        rates = (self._level_totals + self._is_empty) / self._sum_weighted(means)
        means *= rates.take(self.codes)
        intercepts = np.log(rates)
        fitted_term = self._weighted_y @ scores + self._level_totals @ intercepts
        loss = max(self._saturated_term - fitted_term, 0.0)  # Σ w·(y − μ) is 0
        return LevelSolution(intercepts, loss, means - self.y, means)


class GammaLevelSolver(LevelSolver):
    """The closed form e^α = Σ w·y·e⁻ˢ / Σ w."""

    def solve(self, scores: Array, start: Array | None) -> LevelSolution:
        """Return the solution for `scores`."""
        ratios = self.y * np.exp(-scores)
        rates = self._sum_weighted(ratios) / (self._level_weights + self._is_empty)
        ratios /= rates.take(self.codes)
        loss = -self.apply_weights(np.log(ratios)).sum()  # Σ w·(y/μ − 1) is 0
        return LevelSolution(np.log(rates), max(loss, 0.0), 1 - ratios, ratios)


class LogisticLevelSolver(LevelSolver):
    """Newton's method on the logit of each level's mean probability, safeguarded by bisection."""

    def __init__(self, y: Array, weights: Array | None, codes: Array, level_count: int) -> None:
        super().__init__(y, weights, codes, level_count)
        self._level_weights = self._level_weights + 2 * self._is_empty
        self._observed_logits = self._compute_logits(self._level_totals + self._is_empty)

    def solve(self, scores: Array, start: Array | None) -> LevelSolution:
        """Return the solution for `scores`."""
        if not max(scores.max(), -scores.min()) < MAX_LOGIT:
            scores = scores.clip(-MAX_LOGIT, MAX_LOGIT)
        intercepts = self._observed_logits if start is None else start.clip(-MAX_LOGIT, MAX_LOGIT)
        inverse_odds = np.negative(scores)
        np.exp(inverse_odds, out=inverse_odds)
        probabilities, curvatures = np.empty((2, len(scores)))
        lower, upper = np.full((2, self.level_count), [[-MAX_LOGIT], [MAX_LOGIT]], float)
        for _ in range(MAX_LOGIT_ITERATIONS):
            np.exp(-intercepts).take(self.codes, out=curvatures, mode="clip")
            curvatures *= inverse_odds  # now (1 − p)/p
            np.reciprocal(np.add(curvatures, 1, out=probabilities), out=probabilities)
            curvatures *= probabilities
            curvatures *= probabilities
            steps = self._compute_steps(probabilities, curvatures)
            if not np.abs(steps).max() > LINEARISATION_STEP:
                break
            lower = np.where(steps > 0, intercepts, lower)
            upper = np.where(steps < 0, intercepts, upper)
            proposed = intercepts + steps
            is_inside = ((proposed > lower) & (proposed < upper)) | (proposed == intercepts)
            intercepts = np.where(is_inside, proposed, (lower + upper) / 2)
        # ℓ = −log p + (1 − y)·η. It is stationary in the intercepts, so `steps` does not change it.
        complements = self._level_weights - self._level_totals - 2 * self._is_empty
        loss = (
            self.apply_weights(scores).sum() - self._weighted_y @ scores + complements @ intercepts
        )
        loss -= self.apply_weights(np.log(probabilities, out=inverse_odds)).sum()
        changes = steps.take(self.codes, out=inverse_odds, mode="clip")
        probabilities += np.multiply(changes, curvatures, out=changes)
        gradients = np.subtract(probabilities, self.y, out=probabilities)
        return LevelSolution(intercepts + steps, max(loss, 0.0), gradients, curvatures)

    def _compute_logits(self, totals: Array) -> Array:
        complements = np.maximum(self._level_weights - totals, SMALLEST_NORMAL)
        return np.log(np.maximum(totals, SMALLEST_NORMAL)) - np.log(complements)

    def _compute_steps(self, probabilities: Array, curvatures: Array) -> Array:
        totals, weights = self._sum_weighted(probabilities), self._level_weights
        slopes = self._sum_weighted(curvatures) * weights / (totals * (weights - totals))
        slopes = np.where(slopes > 0, slopes.clip(max=1), 1.0)
        steps = (self._observed_logits - self._compute_logits(totals)) / slopes
        return steps.clip(-MAX_LOGIT_STEP, MAX_LOGIT_STEP)


LEVEL_SOLVERS: dict[type[LinkLoss], type[LevelSolver]] = {
    Poisson: PoissonLevelSolver,
    Gamma: GammaLevelSolver,
    Logistic: LogisticLevelSolver,
}


def find_separated_levels(term: EliminatedTerm, rows: Rows, loss: LinkLoss) -> Array:
    """Return −1 or 1 for each level whose optimal intercept is −∞ or ∞, and 0 for the others."""
    level_count = len(term.input.levels)
    if not isinstance(loss, Poisson | Logistic):
        return np.zeros(level_count, np.int8)
    row_counts, zero_counts, one_counts = np.zeros((3, level_count))
    for block in rows.iter_blocks():
        codes = np.asarray(block.x[term.input_index]).astype(np.intp)
        y, offset = get_response_and_offset(block, loss.link)
        np.add.at(row_counts, codes, 1.0)
        np.add.at(zero_counts, codes, 1.0 * (y <= BOUNDARY_TOLERANCE * np.abs(offset)))
        if isinstance(loss, Logistic):
            np.add.at(one_counts, codes, 1.0 * (y >= 1 - BOUNDARY_TOLERANCE))
    return (one_counts == row_counts).astype(np.int8) * (row_counts > 0) - (
        (zero_counts == row_counts) & (row_counts > 0)
    )
