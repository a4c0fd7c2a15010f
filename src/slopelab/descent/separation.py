"""Detection of separation, under which J has no minimum and some coefficients diverge.

A row's sign sᵢ is +1 or −1 if its loss decreases without end as η moves that way, and otherwise 0.
A direction d separates if sᵢ·xᵢ·d ≥ 0 for every row, xᵢ·d = 0 where sᵢ = 0, and Xd ≠ 0. A row is
separated if some such d has xᵢ·d ≠ 0. The other rows overlap.

A linear program finds the separated rows. The fit only supplies proofs that skip or shrink it.
"""

import math
from collections.abc import Iterator

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import iter_block_slices
from slopelab.data.memory import check_memory_for_rows
from slopelab.descent.design_blocks import DesignBlock
from slopelab.descent.objective import Objective
from slopelab.descent.profiled_objective import ProfiledObjective
from slopelab.descent.solvers import select_newton_solver
from slopelab.descent.stopping import DEFAULT_TOLERANCE
from slopelab.errors import SlopelabError
from slopelab.models.losses.base import LinkLoss

EXTREME_ETA = 100.0
MAX_PROOF_DISTANCE = 1e-5  # farther from a stationary point, the proofs of overlap tend to fail
GRADIENT_ROUNDING = 1e-13  # relative to the root mean square of ψ
MIN_MULTIPLIER = 1e-6  # a row with a smaller w·|ψ| is left to the linear program
MAX_PROOF_ATTEMPTS = 4
RANK_TOLERANCE = 1e-9  # relative to the largest singular value, or to a row's norm
FEASIBILITY_TOLERANCE = 1e-9  # on sᵢ·xᵢ·d, for ‖xᵢ‖ = 1 and max|d| ≤ 1
MIN_MARGIN = 1e-7  # on the same scale
CONSTRAINTS_PER_ROUND = 200


def can_separate(objective: Objective) -> bool:
    """Return whether separation is possible: the link is nonlinear and there is no penalty."""
    is_penalised = bool(objective.penalty.l1 or objective.penalty.l2)
    return objective.loss.has_nonlinear_link and not is_penalised


@np.errstate(all="ignore")
def find_separated_rows(objective: Objective, theta: Array | None = None) -> Array | None:
    """Return a mask of the separated rows, or None if there is none.

    `theta` is where a descent ended, if one has run. It affects only the running time.
    """
    if not can_separate(objective):
        return None
    is_near_stationary = (
        theta is not None
        and objective.evaluate_iterates(theta[:, None])[1][0] < MAX_PROOF_DISTANCE**2
    )
    if theta is None or not is_near_stationary:
        start = np.zeros(len(objective.design.feature_map.feature_names) + 1)
        theta = select_newton_solver(objective, start).find_minimum(DEFAULT_TOLERANCE)
    if isinstance(objective, ProfiledObjective):  # its levels are too many for a linear program
        return objective.find_separated_rows(theta)
    if _is_full_overlap_proven(objective, theta):
        return None

    def compute_row_terms(block: DesignBlock) -> tuple[Array, Array, Array]:
        signs = _compute_signs(objective.loss, block.y)
        multipliers = block.apply_weights(
            objective.loss.gradient(block.compute_linear_predictor(theta), block.y)
        )
        return signs, multipliers, signs * (block.X @ theta)

    block_results = objective.design_blocks.map_blocks(compute_row_terms)
    signs, multipliers, margins = map(np.concatenate, zip(*block_results, strict=True))
    if margins.min() > 1e-6 * margins.max():  # θ itself separates every row
        return np.ones(len(signs), bool)

    overlaps, null_basis = _find_overlapping_rows(objective, signs, multipliers)
    is_separated = np.zeros(len(signs), bool)
    indices = np.flatnonzero(~overlaps)
    if not (len(indices) and null_basis.size):
        return None
    check_memory_for_rows(len(indices), null_basis.shape[1], "The check for separation")
    constraints = np.zeros((len(indices), null_basis.shape[1]))
    for block_slice, whitened in _iter_whitened_blocks(objective, indices):
        projected = signs[indices[block_slice], None] * (whitened @ null_basis)
        norms = np.linalg.norm(projected, axis=1, keepdims=True)
        is_nonzero = norms > RANK_TOLERANCE * np.linalg.norm(whitened, axis=1, keepdims=True)
        constraints[block_slice] = np.where(is_nonzero, projected / norms, 0.0)
    is_separated[indices] = _find_strict_constraints(constraints)
    return is_separated if is_separated.any() else None


def _compute_signs(loss: LinkLoss, y: Array) -> Array:
    """Return each row's sign sᵢ from ψ at extreme η, which also works for a plug-in loss."""
    y = np.where(np.abs(y - 1) < 1e-12, 1.0, y)  # subtracting and adding an offset rounds y
    eta = np.full(len(y), EXTREME_ETA)
    return 1.0 * (loss.gradient(eta, y) <= 0) - (loss.gradient(-eta, y) >= 0)


def _is_full_overlap_proven(objective: Objective, theta: Array) -> bool:
    """Return whether ∇J is too small for any direction to separate, in one pass over the rows.

    Along a separating d of unit whitened norm every row's loss decreases, so ‖∇J‖ ≥ τ·√((1 − L)/m),
    where L is the largest eigenvalue of ZᵀWZ/m over the rows that have √w·|ψ| < τ.
    """
    whitening, row_count = objective.design.gradient_whitening, len(objective.rows)
    mean_loss = objective.compute_mean_loss(theta)
    gradient_norm = np.linalg.norm(whitening @ mean_loss.gradient)
    gradient_norm += GRADIENT_ROUNDING * mean_loss.rms_psi
    threshold = 20 * math.sqrt(row_count) * gradient_norm
    if not 0 < threshold < math.inf:
        return False

    def compute_gram(block: DesignBlock) -> Array | float:
        sqrt_weights = np.sqrt(block.apply_weights(np.ones(len(block.y))))
        psi = objective.loss.gradient(block.compute_linear_predictor(theta), block.y)
        is_small = sqrt_weights * np.abs(psi) < threshold
        if not is_small.any():
            return 0.0
        weighted = block.X[is_small] @ whitening.T * sqrt_weights[is_small, None]
        return weighted.T @ weighted / row_count

    gram = np.atleast_2d(sum(objective.design_blocks.map_blocks(compute_gram)))
    return bool(np.linalg.eigvalsh(gram)[-1] < 0.99)


def _find_overlapping_rows(
    objective: Objective, signs: Array, multipliers: Array
) -> tuple[Array, Array]:
    """Return a mask of rows that provably overlap, and a basis of their whitened null space.

    By Stiemke's lemma, rows overlap if Σ λᵢ·zᵢ = 0 for some λ with sᵢ·λᵢ < 0 wherever sᵢ ≠ 0. The
    `multipliers` w·ψ nearly are such a λ, and weighted least squares supplies the correction.
    """
    is_bounded = signs == 0
    multipliers = np.where(np.isfinite(multipliers), multipliers, 0.0)
    weights = np.where(is_bounded, 1.0, np.minimum(np.abs(multipliers), 1.0))
    overlaps = is_bounded | (-signs * multipliers > MIN_MULTIPLIER)
    for _ in range(MAX_PROOF_ATTEMPTS):
        indices = np.flatnonzero(overlaps)
        correction, null_basis = _solve_correction(objective, indices, weights, multipliers)
        for block_slice, whitened in _iter_whitened_blocks(objective, indices):
            overlaps[indices[block_slice]] = np.abs(whitened @ correction) < 0.5
        overlaps |= is_bounded
        if overlaps[indices].all():
            return overlaps, null_basis
    indices = np.flatnonzero(is_bounded)
    return is_bounded, _solve_correction(objective, indices, weights, multipliers)[1]


def _solve_correction(
    objective: Objective, indices: Array, weights: Array, multipliers: Array
) -> tuple[Array, Array]:
    """Solve ZᵀWZ·δ = Zᵀλ on the rows at `indices`. Return δ and a basis of Z's null space."""
    coefficient_count = len(objective.design.gradient_whitening)
    factor, gradient = np.zeros((coefficient_count, coefficient_count)), np.zeros(coefficient_count)
    for block_slice, whitened in _iter_whitened_blocks(objective, indices):
        weighted = whitened * np.sqrt(weights[indices[block_slice], None])
        factor = np.linalg.qr(np.vstack([factor, weighted]), mode="r")
        gradient += multipliers[indices[block_slice]] @ whitened
    _, singular_values, right_vectors = np.linalg.svd(factor)
    is_spanned = singular_values > RANK_TOLERANCE * singular_values[0]
    correction = (
        right_vectors[is_spanned]
        @ gradient
        / singular_values[is_spanned] ** 2
        @ right_vectors[is_spanned]
    )
    return correction, right_vectors[~is_spanned].T


def _iter_whitened_blocks(objective: Objective, indices: Array) -> Iterator[tuple[slice, Array]]:
    """Yield each slice of `indices` with the whitened features of its rows."""
    whitening = objective.design.gradient_whitening
    for block_slice in iter_block_slices(len(indices), whitening.shape[1]):
        yield block_slice, objective.design_blocks.take(indices[block_slice]).X @ whitening.T


def _find_strict_constraints(constraints: Array) -> Array:
    """Return a mask of the rows a of A for which some d has A·d ≥ 0 and a·d > 0.

    A row that one d makes strict constrains no later d, since a multiple of the first can be added.
    """
    is_strict = np.zeros(len(constraints), bool)
    indices = np.flatnonzero(constraints.any(axis=1))
    while len(indices):
        is_positive = _maximise_margins(constraints[indices]) > MIN_MARGIN
        if not is_positive.any():
            break
        is_strict[indices[is_positive]] = True
        indices = indices[~is_positive]
    return is_strict


def _maximise_margins(constraints: Array) -> Array:
    """Return A·d for the d that maximises Σ A·d, subject to A·d ≥ 0 and max|d| ≤ 1.

    Constraints are added as they are violated, so that the program stays small on many rows.
    """
    from scipy.optimize import linprog

    costs = -constraints.sum(axis=0)
    is_active = np.zeros(len(constraints), bool)
    while True:
        solution = linprog(
            costs,
            A_ub=-constraints[is_active],
            b_ub=np.zeros(is_active.sum()),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": FEASIBILITY_TOLERANCE, "presolve": False},
        )
        if not solution.success:
            raise SlopelabError(
                f"The linear program that checks for separation failed ({solution.message}). "
                "Use penalty=ridge with a number for penalty.strength."
            )
        margins = constraints @ solution.x
        violated = np.flatnonzero((margins < -FEASIBILITY_TOLERANCE) & ~is_active)
        if not len(violated):
            return margins
        is_active[violated[np.argsort(margins[violated])[:CONSTRAINTS_PER_ROUND]]] = True
