"""The public base classes for custom encodings, optimizers, losses and data sources."""

from slopelab.datasets.base import Source
from slopelab.descent.objective import Objective
from slopelab.descent.optimizers.base import Optimizer
from slopelab.features.encodings import Encoded, Encoding
from slopelab.models.losses.base import LinkLoss
from slopelab.models.losses.residual import Loss
from slopelab.readers.frames.training_rows import as_dataset

__all__ = [
    "Encoded",
    "Encoding",
    "LinkLoss",
    "Loss",
    "Objective",
    "Optimizer",
    "Source",
    "as_dataset",
]
