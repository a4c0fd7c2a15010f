"""The pyfunc model. MLflow copies this file into each model and runs it; nothing is pickled."""

import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

if "slopelab" not in sys.modules:  # MLflow's entry points import an installed slopelab
    sys.path.insert(0, str(Path(__file__).with_name("code") / "slopelab.zip"))

import slopelab

# MLflow parses the level NA, a blank cell and JSON's null alike, so guessing would mispredict.
MISSING_VALUE_HINT = (
    " If this was sent as CSV, note that MLflow reads NA, None, null and the like as missing, "
    "even in quotes. Send a level with such a name as JSON."
)


DEFAULT_LEVEL = 0.95


class InvalidInputError(MlflowException, slopelab.SlopelabError):
    """An invalid request. The scoring server returns only an `MlflowException`'s message."""


class SlopelabPythonModel(PythonModel):
    """An MLflow model that predicts from a model.json artifact."""

    def load_context(self, context: Any) -> None:
        """Load model.json with the plug-in modules that were logged beside it."""
        model_path = Path(context.artifacts["model"])
        with _isolate_plugin_modules(model_path.parents[1] / "code"):
            plugins = map(pkgutil.resolve_name, context.model_config["plugins"])
            self.model = slopelab.load_model(model_path, plugins)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Return the columns prediction, lower and upper, with the index of `model_input`."""
        level = (params or {}).get("level")
        if level is None:  # MLflow does not replace JSON's null with the default
            level = DEFAULT_LEVEL
        try:
            rows = _convert_to_frame(model_input)
            prediction, lower, upper = self.model.predict_with_interval(rows, level)
        except (ValueError, TypeError) as error:
            has_missing = _has_missing_values(model_input, self.model.model.input_names)
            hint = MISSING_VALUE_HINT if has_missing else ""
            raise InvalidInputError.invalid_parameter_value(f"{error}{hint}") from None
        # For a model of several inputs, a Series is one row, and its index holds column names.
        has_index = isinstance(rows, pd.DataFrame | pd.Series) and len(rows) == len(prediction)
        columns = {"prediction": prediction, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=rows.index if has_index else None, copy=False)


@contextmanager
def _isolate_plugin_modules(code_directory: Path) -> Iterator[None]:
    """Hide already imported modules that have the same names as those in `code_directory`.

    They may belong to another model or to the project. MLflow has put `code_directory` first on
    `sys.path`, so imports within the block load this model's copies.
    """
    package_names = {path.name.partition(".")[0] for path in code_directory.iterdir()}
    package_names.discard("slopelab")

    def pop_modules() -> dict[str, Any]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in package_names]
        return {name: sys.modules.pop(name) for name in names}

    hidden_modules = pop_modules()
    try:
        yield
    finally:
        pop_modules()
        sys.modules.update(hidden_modules)


def _has_missing_values(model_input: Any, input_names: list[str]) -> bool:
    if not isinstance(model_input, pd.DataFrame):
        return False
    return bool(model_input.loc[:, model_input.columns.isin(input_names)].isna().any(axis=None))


def _convert_to_frame(model_input: Any) -> Any:
    """Convert records or a dict of columns, which MLflow passes on despite the type hint."""
    if isinstance(model_input, dict):
        columns = _unwrap_scalars(model_input)
        is_single_record = not any(np.ndim(value) for value in columns.values())
        return pd.DataFrame([columns] if is_single_record else columns)
    if isinstance(model_input, list) and model_input and isinstance(model_input[0], dict):
        return pd.DataFrame(map(_unwrap_scalars, model_input))
    return model_input


def _unwrap_scalars(record: dict[str, Any]) -> dict[str, Any]:
    """Replace the zero-dimensional arrays that the scoring server creates with scalars."""
    return {
        key: value[()] if isinstance(value, np.ndarray) else value for key, value in record.items()
    }


set_model(SlopelabPythonModel())
