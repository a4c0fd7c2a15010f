"""Linear regression by gradient descent, with convergence diagnostics and inference."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slopelab.errors import SlopelabError

if TYPE_CHECKING:
    from slopelab.api.evaluation import evaluate
    from slopelab.api.fitting import fit
    from slopelab.api.forecasting import backtest, forecast
    from slopelab.api.grouped_result import GroupedResult
    from slopelab.api.predictor import Predictor, load_model
    from slopelab.api.result import Result

__version__ = "4.0.0"
__all__ = [
    "GroupedResult",
    "Predictor",
    "Result",
    "SlopelabError",
    "backtest",
    "evaluate",
    "fit",
    "forecast",
    "load_model",
]

# These are imported on first use, so that `slopelab --help` does not import NumPy.
_LAZY_ATTRIBUTE_MODULES = {
    "GroupedResult": "slopelab.api.grouped_result",
    "Predictor": "slopelab.api.predictor",
    "Result": "slopelab.api.result",
    "backtest": "slopelab.api.forecasting",
    "evaluate": "slopelab.api.evaluation",
    "fit": "slopelab.api.fitting",
    "forecast": "slopelab.api.forecasting",
    "load_model": "slopelab.api.predictor",
}

if not TYPE_CHECKING:  # a visible __getattr__ would make type checkers accept any attribute

    def __getattr__(name: str) -> Any:
        if name not in _LAZY_ATTRIBUTE_MODULES:
            raise AttributeError(f"module 'slopelab' has no attribute {name!r}")
        value = getattr(import_module(_LAZY_ATTRIBUTE_MODULES[name]), name)
        globals()[name] = value
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
