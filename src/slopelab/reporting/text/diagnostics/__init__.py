"""Sentences for `Diagnostic` records. Each topic's module registers its formatters on import."""

from slopelab.reporting.text.diagnostics import (  # noqa: F401
    downloads,
    evaluation,
    failures,
    fitting,
    forecasting,
    prediction,
    reading,
)
from slopelab.reporting.text.diagnostics.registry import (
    Interface,
    format_diagnostic,
    format_diagnostics,
)

__all__ = ["Interface", "format_diagnostic", "format_diagnostics"]
