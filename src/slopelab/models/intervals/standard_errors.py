"""Standard errors of coefficients, with the name of the method that estimated them."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array

SERIAL_CORRELATION_METHOD = "allowing for correlation over time"


@dataclass(frozen=True)
class StandardErrors:
    """The standard error of each coefficient, and the degrees of freedom of its t distribution.

    A coefficient with 0 degrees of freedom has no standard error.
    """

    method: str
    values: Array
    degrees_of_freedom: Array

    @staticmethod
    def make_unavailable(reason: str, batch_shape: tuple[int, ...] = ()) -> StandardErrors:
        """Return an empty instance whose `method` states `reason`."""
        return StandardErrors(
            f"none, {reason}", np.empty((*batch_shape, 0)), np.ones((*batch_shape, 1))
        )

    @property
    def is_available(self) -> bool:
        """Whether the standard errors could be estimated."""
        return bool(self.values.size)

    def mask_missing(self, count: int) -> Array:
        """Return the `count` standard errors, with NaN where there is none."""
        if not self.is_available:
            return np.full(count, np.nan)
        return np.where(self.degrees_of_freedom > 0, self.values, np.nan)

    def drop(self, mask: Array) -> StandardErrors:
        """Remove the standard errors of the coefficients where `mask` is true."""
        values = np.where(mask, 0.0, self.values)
        return StandardErrors(self.method, values, np.where(mask, 0.0, self.degrees_of_freedom))
