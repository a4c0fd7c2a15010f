"""The transformation between y and the linear predictor η."""

from dataclasses import dataclass, replace

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import find_first_index, iter_column_blocks, map_blocks
from slopelab.data.rows import Rows
from slopelab.errors import SlopelabError
from slopelab.features.expressions import FUNCTIONS
from slopelab.features.feature_map import FeatureMap
from slopelab.features.links import LINKS, Link
from slopelab.features.terms import DOMAINS

TARGET_TRANSFORMS = "raw", "log", "log1p", "sqrt"
MAX_SCORED_EXPONENT = 300  # keeps the square of a prediction finite


@dataclass(frozen=True)
class ResponseTransform:
    """A transform of y, or the link function of a loss. `name` is one such as log or logit."""

    name: str = "raw"

    @property
    def link(self) -> Link:
        """The function from the scale of y to η, with its inverse and derivative."""
        return LINKS[self.name]

    @property
    def is_identity(self) -> bool:
        """Whether η is on the scale of y."""
        return self.name == "raw"

    def compose_with_link(self, link: str) -> ResponseTransform:
        """Return the transform for a loss's `link`, which applies to the mean of y, not to y."""
        if link in ("raw", "identity"):
            return self
        if not self.is_identity:
            raise SlopelabError(
                f"This loss has a {link} link already, so y cannot be transformed; got "
                f"target={self.name}. Use the untransformed y."
            )
        return ResponseTransform(link)

    def format_label(self, name: str) -> str:
        """Return the label of the transformed column `name`, such as `log(price)`."""
        return name if self.is_identity else f"{self.name}({name})"

    def forward(self, y: Array) -> Array:
        """Transform `y` to the scale of η."""
        return y if self.is_identity else FUNCTIONS[self.name](y, dtype=float)

    @np.errstate(over="ignore")
    def inverse(self, eta: Array) -> Array:
        """Map `eta` to the scale of y.

        For a transform of y this gives the median, not the mean, and preserves interval coverage.
        """
        return self.link.inverse(eta)

    def invert_clipped(self, eta: Array) -> Array:
        """Return a finite `inverse(eta)` for scores and charts. Predictions must not use it."""
        is_exponential = self.name in ("log", "log1p")
        return self.inverse(np.minimum(eta, MAX_SCORED_EXPONENT) if is_exponential else eta)

    def transform_rows(self, rows: Rows, feature_map: FeatureMap | None = None) -> Rows:
        """Return `rows` with y transformed, and with any offset subtracted from y and stored."""
        if not self.is_identity:
            self._check_domain(rows)
            rows = replace(rows, y=map_blocks(self.forward, rows.y))
        if feature_map is None or not feature_map.offset_terms:
            return rows
        offset = map_blocks(lambda *x: np.asarray(feature_map.compute_offset(x), float), *rows.x)
        return replace(rows, y=map_blocks(np.subtract, rows.y, offset), offset=offset)

    def _check_domain(self, rows: Rows) -> None:
        @np.errstate(all="ignore")
        def is_undefined(y: Array) -> Array:
            return np.isfinite(y) & ~np.isfinite(self.forward(y))

        index = find_first_index(is_undefined, rows.y)
        if index is not None:
            name = rows.target_name
            count = sum(np.count_nonzero(is_undefined(y)) for y in iter_column_blocks(rows.y))
            raise SlopelabError(
                f"{self.format_label(name)} needs {DOMAINS[self.name]}, but {count:,} row(s) are "
                f"outside that domain ({rows.describe_row(index)}). Fit {name} itself, or exclude "
                f"them with the `where` condition '{name}>0'."
            )


def get_response_and_offset(rows: Rows, link: str) -> tuple[Array, Array | float]:
    """Return y and the offset to add to η, for in-memory rows from `transform_rows`.

    Subtracting the offset from y is valid only for the identity link; otherwise it is added back.
    """
    offset = rows.offset
    if link == "raw" or offset is None:
        return rows.y.astype(float, copy=False), 0.0
    return rows.y + offset, offset
