"""Dense and low-rank representations of the Hessian H for Newton solvers."""

from abc import ABC, abstractmethod

import numpy as np

from slopelab.data.arrays import Array

DAMPING = 1e-12  # relative to H's diagonal; keeps a step finite for collinear features
LOW_RANK_DAMPING = 1e-7
MIN_SPARSE_PRODUCT_CELLS = 2**14  # below this, finding the zeros costs more than it saves
MAX_SPARSE_DENSITY = 0.3


def multiply_sparse(vectors: Array, matrix: Array) -> Array:
    """Return `vectors @ matrix`. For one sparse vector, read only the rows that it selects."""
    if vectors.ndim == 1 and matrix.size >= MIN_SPARSE_PRODUCT_CELLS:
        (indices,) = vectors.nonzero()
        if len(indices) <= MAX_SPARSE_DENSITY * len(vectors):
            return vectors[indices] @ matrix[indices]
    return vectors @ matrix


class Hessian(ABC):
    """A symmetric positive semidefinite matrix H."""

    @abstractmethod
    def multiply(self, vectors: Array) -> Array:
        """Return Hv for `vectors` of shape (n,) or (n_vectors, n)."""

    @abstractmethod
    def take_submatrix(self, indices: Array) -> Hessian:
        """Return the principal submatrix of H at `indices`."""

    @abstractmethod
    def solve(self, vector: Array) -> Array:
        """Return H⁻¹v, with damping so that it is finite for a singular H."""


class DenseHessian(Hessian):
    """A Hessian stored as a square matrix."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix

    def multiply(self, vectors: Array) -> Array:
        """Return Hv for each vector."""
        return multiply_sparse(vectors, self._matrix)

    def take_submatrix(self, indices: Array) -> Hessian:
        """Return the principal submatrix at `indices`."""
        return DenseHessian(self._matrix.take(indices, 0).take(indices, 1))

    def solve(self, vector: Array) -> Array:
        """Return H⁻¹v, after scaling H to a unit diagonal (Jacobi preconditioning)."""
        scales = np.sqrt(self._matrix.diagonal())
        scales[scales == 0] = 1.0
        inverse_scales = 1 / scales
        scaled = self._matrix * inverse_scales
        scaled *= inverse_scales[:, None]
        scaled.flat[:: len(scales) + 1] += DAMPING
        # The transpose is the same matrix, in LAPACK's column-major order.
        return np.linalg.solve(scaled.T, vector * inverse_scales) * inverse_scales


class LowRankHessian(Hessian):
    """H = BᵀB + diag(ridge), where B has fewer rows than columns. H is never formed.

    `factor` is Bᵀ, of shape (n_coefficients, n_rows).
    """

    def __init__(self, factor: Array, ridge: Array) -> None:
        self._factor = factor
        self._ridge = ridge

    def multiply(self, vectors: Array) -> Array:
        """Return Hv for each vector."""
        return multiply_sparse(vectors, self._factor) @ self._factor.T + self._ridge * vectors

    def take_submatrix(self, indices: Array) -> Hessian:
        """Return the principal submatrix at `indices`, as a DenseHessian if it is small."""
        factor, ridge = self._factor.take(indices, 0), self._ridge.take(indices)
        if len(indices) > 2 * factor.shape[1]:
            return LowRankHessian(factor, ridge)
        matrix = factor @ factor.T
        matrix.flat[:: len(indices) + 1] += ridge
        return DenseHessian(matrix)

    def solve(self, vector: Array) -> Array:
        """Apply the Woodbury identity (D + BᵀB)⁻¹ = D⁻¹ − D⁻¹Bᵀ(I + BD⁻¹Bᵀ)⁻¹BD⁻¹."""
        factor = self._factor
        diagonal = np.maximum(self._ridge, LOW_RANK_DAMPING * np.vecdot(factor, factor))
        diagonal[diagonal == 0] = 1.0
        scaled = factor / diagonal[:, None]
        capacitance = np.eye(factor.shape[1]) + factor.T @ scaled
        return vector / diagonal - scaled @ np.linalg.solve(capacitance, vector @ scaled)
