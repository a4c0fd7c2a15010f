"""Feature scaling, which defines the coordinates of the descent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.rows import Rows
from slopelab.features.feature_map import FeatureMap
from slopelab.features.principal_axes import PrincipalAxes, invert_nonzero

SCALINGS = ("auto", "standard", "minmax", "whiten", "none")


@dataclass(frozen=True)
class Scaling:
    """The affine map (x − shift)·T, where T divides by `scale` and then applies `whitening`."""

    name: str
    shift: Array
    scale: Array  # zero for a constant feature
    whitening: Array | None = None  # of shape (n_features, n_features)

    def scale_features(self, centred: Array, out: Array | None = None) -> Array:
        """Return centred·T along the last axis, where `centred` is x − shift."""
        is_vector = centred.ndim == self.scale.ndim
        if self.whitening is not None:
            return (np.vecmat if is_vector else np.matmul)(centred, self._transform_matrix, out=out)
        inverse_scale = self._inverse_scale if is_vector else self._inverse_scale[..., None, :]
        return np.multiply(centred, inverse_scale, out=out)

    def unscale_slopes(self, coefficients: Array) -> Array:
        """Return the unscaled slopes T·θ along the last axis. `coefficients` includes θ₀."""
        slopes = coefficients[..., 1:]
        if self.whitening is None:
            return slopes * self._inverse_scale
        if slopes.ndim == self.scale.ndim:
            return np.matvec(self._transform_matrix, slopes)
        return slopes @ self._transform_matrix.mT

    def unscale_coefficients(self, coefficients: Array) -> Array:
        """Convert scaled θ to the coefficients of [1, x], along the last axis."""
        slopes = self.unscale_slopes(coefficients)
        intercepts = coefficients[..., :1] - np.vecdot(slopes, self.shift)[..., None]
        return np.concatenate([intercepts, slopes], -1)

    @cached_property
    def _inverse_scale(self) -> Array:
        return invert_nonzero(self.scale)

    @cached_property
    def _transform_matrix(self) -> Array:
        return self._inverse_scale[..., None] * self.whitening


def build_standard_scaling(axes: PrincipalAxes) -> Scaling:
    """Return the scaling to zero mean and unit variance."""
    return Scaling("standard", axes.mean, axes.standard_deviation)


def build_whitening_scaling(axes: PrincipalAxes, ridge: float = 0.0) -> Scaling:
    """Return ZCA whitening. `ridge` is the curvature that a penalty adds in every direction."""
    # Unlike PCA whitening, ZCA keeps each coordinate close to its original feature.
    deviations = np.hypot(axes.singular_values, ridge**0.5)
    matrix = axes.directions / deviations[..., None, :] @ axes.directions.mT
    return Scaling("whiten", axes.mean, axes.standard_deviation, matrix if matrix.size else None)


def fit_scaling(name: str, axes: PrincipalAxes, feature_map: FeatureMap, rows: Rows) -> Scaling:
    """Return the scaling `name`. `auto` standardises here; training may later whiten instead."""
    if name == "whiten":
        return build_whitening_scaling(axes)
    if name == "none":
        return Scaling(name, np.zeros_like(axes.mean), 1.0 - axes.is_constant)
    if name == "minmax":
        minimum, maximum = _compute_feature_ranges(feature_map, rows)
        if axes.has_intercept:
            return Scaling(name, minimum, maximum - minimum)
        return Scaling(name, np.zeros_like(minimum), np.maximum(-minimum, maximum))
    return build_standard_scaling(axes)


def _compute_feature_ranges(feature_map: FeatureMap, rows: Rows) -> tuple[Array, Array]:
    minimum = np.full(len(feature_map.feature_names), np.inf)
    maximum = -minimum
    for block in rows.iter_blocks(len(feature_map.feature_names)):
        values = feature_map.transform(block.x)
        minimum = np.minimum(minimum, values.min(axis=-1))
        maximum = np.maximum(maximum, values.max(axis=-1))
    return minimum, maximum
