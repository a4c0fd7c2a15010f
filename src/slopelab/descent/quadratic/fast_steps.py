"""Vectorised and compiled iterations of the built-in optimizers on a quadratic objective."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import count, islice
from typing import Any

import numpy as np

from slopelab.data.arrays import Array, RowSelection
from slopelab.data.batch import as_column
from slopelab.data.blocks import get_block_length, iter_slices
from slopelab.descent.objective import STEP_BLOCK_SIZE
from slopelab.descent.optimizers.adam import Adam
from slopelab.descent.optimizers.base import Optimizer, iter_step_blocks
from slopelab.descent.optimizers.batch import BatchGradientDescent
from slopelab.descent.optimizers.momentum import Momentum
from slopelab.descent.optimizers.sgd import StochasticGradientDescent
from slopelab.descent.quadratic.objective import QuadraticForm, QuadraticObjective
from slopelab.descent.quadratic.recurrence import compute_slowest_decay, unroll_recurrence

MAX_UNROLLED_COEFFICIENTS = 300  # above this, squaring the matrix costs more than it saves
MAX_INTERPRETED_STEPS = 2000  # a descent that ends within this many does not import Numba
MAX_CACHED_CELLS = 2**23  # for a larger design matrix, SGD builds only the current batches


def select_fast_steps(
    optimizer: Optimizer, objective: QuadraticObjective, start: Array, alpha: float, seed: int
) -> Iterator[Array] | None:
    """Return an iterator of blocks of shape (n_coefficients, n_steps), or None if none applies.

    Dispatch is on the exact type of `optimizer`, because a subclass may override `steps`.
    """
    quadratic = objective.quadratic_form
    if quadratic is None or start.shape[-1] > MAX_UNROLLED_COEFFICIENTS:
        return None
    if type(optimizer) is BatchGradientDescent:
        return _iter_batch_steps(quadratic, start, alpha)
    if type(optimizer) is Momentum:
        return _iter_momentum_steps(quadratic, start, alpha, optimizer.beta)
    if type(optimizer) is StochasticGradientDescent:
        return _iter_sgd_steps(objective, start, alpha, optimizer, seed)
    if type(optimizer) is Adam:
        return _iter_adam_steps(objective, start, alpha, optimizer)
    return None


def compute_decay_rate(
    optimizer: Optimizer, objective: QuadraticObjective, alpha: float
) -> float | None:
    """Return r such that the slowest error mode decays as e^(−r·steps), or None if unknown."""
    if type(optimizer) not in (BatchGradientDescent, Momentum):
        return None
    return compute_slowest_decay(objective, alpha, getattr(optimizer, "beta", 0.0))


@cache
def _load_kernels() -> Any:
    """Import the Numba kernels. Return None if Numba is missing or incompatible with NumPy."""
    try:
        return import_module("slopelab.descent.quadratic.compiled")
    except ImportError, OSError:
        return None


def _iter_batch_steps(quadratic: QuadraticForm, start: Array, alpha: float) -> Iterator[Array]:
    matrix = np.eye(start.shape[-1]) - as_column(alpha, 2) * quadratic.hessian()
    multiplier = as_column(-alpha)
    return unroll_recurrence(start, matrix, lambda theta: multiplier * quadratic.gradient(theta))


def _iter_momentum_steps(
    quadratic: QuadraticForm, start: Array, alpha: float, beta: float
) -> Iterator[Array]:
    size = len(start)
    identity, gradient_step = np.eye(size), -alpha * quadratic.hessian()
    matrix = np.block(
        [[identity + gradient_step, beta * identity], [gradient_step, beta * identity]]
    )

    def compute_increment(state: Array) -> Array:
        theta, v = state[:size], state[size:]
        next_v = beta * v - alpha * quadratic.gradient(theta)
        return np.concatenate([next_v, next_v - v])

    initial_state = np.concatenate([start, np.zeros(size)])
    return (states[:size] for states in unroll_recurrence(initial_state, matrix, compute_increment))


def _iter_adam_steps(
    objective: QuadraticObjective, start: Array, alpha: float, adam: Adam
) -> Iterator[Array]:
    state = np.stack([start, np.zeros(len(start)), np.zeros(len(start))])
    interpreted_steps = adam.iter_steps_from_state(objective, state, alpha)
    yield from iter_step_blocks(islice(interpreted_steps, MAX_INTERPRETED_STEPS), STEP_BLOCK_SIZE)
    if (kernels := _load_kernels()) is None:
        yield from iter_step_blocks(interpreted_steps, STEP_BLOCK_SIZE)
    hyperparameters = tuple(map(float, (alpha, adam.beta1, adam.beta2, adam.epsilon)))
    assert objective.quadratic_form
    factor, target = map(np.ascontiguousarray, objective.quadratic_form[:2])
    for completed_steps in count(MAX_INTERPRETED_STEPS, MAX_INTERPRETED_STEPS):
        iterates = np.empty((len(start), MAX_INTERPRETED_STEPS))
        kernels.run_adam_steps(iterates, state, completed_steps, hyperparameters, factor, target)
        yield iterates


def _iter_sgd_steps(
    objective: QuadraticObjective,
    theta: Array,
    alpha: float,
    sgd: StochasticGradientDescent,
    seed: int,
) -> Iterator[Array]:
    row_count, coefficient_count = len(objective.rows), len(theta)
    ridge = objective.penalty.compute_ridge_hessian()
    if not objective.penalty.l2:
        ridge = ridge[:0]
    step_count = 0
    cached_rows = None
    for batches in sgd.iter_epochs(row_count, seed):
        step_count += len(batches)
        kernels = _load_kernels() if step_count > MAX_INTERPRETED_STEPS else None
        if kernels is None:
            steps = sgd.iter_epoch_steps(batches, objective, theta, alpha)
            for iterates in iter_step_blocks(steps, STEP_BLOCK_SIZE):
                theta = iterates[:, -1].copy()
                yield iterates
            continue
        if cached_rows is None and row_count * coefficient_count <= MAX_CACHED_CELLS:
            cached_rows = _build_weighted_rows(objective, slice(None))
        batches_per_block = max(1, get_block_length(2 * coefficient_count) // batches.shape[1])
        for block_slice in iter_slices(len(batches), batches_per_block):
            indices = batches[block_slice].ravel()
            if cached_rows is None:
                batch_rows = _build_weighted_rows(objective, indices)
            else:
                batch_rows = cached_rows.take(indices, axis=0)
            iterates = np.empty((coefficient_count, block_slice.stop - block_slice.start))
            kernels.run_sgd_steps(iterates, theta, alpha, batch_rows, ridge)
            yield iterates
    assert objective.quadratic_form
    yield from _iter_batch_steps(objective.quadratic_form, theta, alpha)


def _build_weighted_rows(objective: QuadraticObjective, selection: RowSelection) -> Array:
    """Return the C-contiguous matrix √w·[X, y] of the rows in `selection`."""
    X, y, weights, _ = objective.design_blocks.take(selection)
    weighted_rows = np.ascontiguousarray(np.column_stack([X, y]))
    return weighted_rows if weights is None else weighted_rows * np.sqrt(weights)[:, None]
