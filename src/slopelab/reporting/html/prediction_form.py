"""The data from which `scripts/predict/` evaluates a model in the browser."""

import csv
import io
import os
import shlex
from typing import Any

import numpy as np

from slopelab.data.arrays import format_value, is_datetime
from slopelab.data.rows import Rows
from slopelab.data.typical_row import find_typical_row
from slopelab.features.encodings import ENCODINGS
from slopelab.forecasting.forecaster import Forecaster
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.text.effects import describe_response
from slopelab.reporting.text.numbers import format_with_interval
from slopelab.storage.project import find_project_root
from slopelab.storage.run_directory import RunDirectory

MAX_NULL_BASIS_SIZE = 40_000  # matrix entries
MAX_SAMPLE_CELLS = 10**6
MIN_SAMPLE_ROWS = 100
BUILT_IN_ENCODING_TYPES = {type(None), *ENCODINGS.values()}


def build_prediction_form(
    directory: RunDirectory, model: LinearModel, rows: Rows
) -> dict[str, Any]:
    """Return the form's data that is common to all groups."""
    sample = _sample_rows(rows)
    boolean_inputs = []
    for name, column in zip(rows.input_names, sample.x, strict=True):
        values = np.asarray(column)
        if not is_datetime(values) and ((values == 0) | (values == 1)).all():
            boolean_inputs.append(name)
    is_probability = model.response_transform.name == "logit"
    return {
        "responseLabel": describe_response(model) if is_probability else model.target_name,
        "directory": os.path.relpath(directory.path, find_project_root()),
        "booleanInputs": boolean_inputs,
    }


def build_forecaster_card(directory: RunDirectory, forecaster: Forecaster) -> dict[str, Any]:
    """Return the first forecast and its command, which replace the form of a run with a horizon.

    The saved model is then the forecaster, which the browser cannot evaluate.
    """
    fitted, cells = forecaster.fitted, []
    time = forecaster.format_time(fitted.timestamps[0, 0])
    values = [*forecaster.group_codes[0], *(column[0, 0] for column in fitted.regressors)]
    values.insert(forecaster.time_index, np.nan)
    for index, (column, value) in enumerate(zip(forecaster.inputs, values, strict=True)):
        value = np.nan_to_num(value)  # the series ignores a regressor that has no value
        if index == forecaster.time_index:
            cells.append(time)
        elif column.levels:
            cells.append(column.levels[int(value)] if value < len(column.levels) else "")
        else:
            cells.append(format_value(value))
    cells_by_name = dict(zip(forecaster.input_names, cells, strict=True))
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(cells_by_name.values())
    separator = ["--"] if row.getvalue().startswith("-") else []
    location = os.path.relpath(directory.path, find_project_root())
    return {
        "responseLabel": forecaster.target_name,
        "forecast": format_with_interval(
            fitted.forecast[0, 0], fitted.lower[0, 0], fitted.upper[0, 0], "95% interval"
        ),
        "inputs": ", ".join(f"{name} = {cell}" for name, cell in cells_by_name.items()),
        "command": shlex.join(["slopelab", "predict", location, *separator, row.getvalue()]),
    }


def serialize_model_terms(model: LinearModel, train: Rows) -> dict[str, Any]:
    """Return the model, with its design under one key so that groups can store it once.

    The form starts from a typical row of `train`.
    """
    feature_map, uncertainty = model.feature_map, model.uncertainty
    # The browser cannot run a plug-in's encoding, so the form then shows only the command.
    is_supported = all(type(column.encoding) in BUILT_IN_ENCODING_TYPES for column in model.inputs)
    inputs = []
    for column in model.inputs:
        encoding = column.encoding if is_supported else None
        entry: dict[str, Any] = {"name": column.name, "levels": column.levels, "encoding": encoding}
        if column.encoding:
            entry["isDate"] = True
        inputs.append(entry)
    intercept = float(model.scaled_coefficients[0] - model.slopes @ model.scaling.shift)
    # The approximate half-width of a prediction interval for η sets the displayed precision.
    margin = None
    if not uncertainty.predictive_distribution:
        margin = float(f"{2 * uncertainty.residual_variance**0.5:.2g}")
    return {
        "design": {
            "inputs": inputs,
            "terms": feature_map.terms if is_supported else None,
            "offsets": feature_map.offset_terms,
            "link": model.response_transform.name,
        },
        "theta": [intercept, *model.slopes.tolist()],
        "inputRanges": [(bounds.low, bounds.high) for bounds in model.input_ranges],
        "typicalRow": _serialize_typical_row(_sample_rows(train)),
        "nullSpace": _serialize_null_space(model),
        "predictionMargin": margin,
    }


def _sample_rows(rows: Rows) -> Rows:
    row_count = MAX_SAMPLE_CELLS // max(len(rows.input_names), 1)
    return rows.sample_evenly(max(row_count, MIN_SAMPLE_ROWS))


def _serialize_typical_row(rows: Rows) -> list[float]:
    """Return each input's number, level code or Unix time in milliseconds."""
    index = find_typical_row(rows)
    values = [column[index : index + 1] for column in rows.x]
    return [
        (value.astype("M8[ms]").astype(int) if is_datetime(value) else value.astype(float)).item()
        for value in values
    ]


def _serialize_level_null_space(model: LinearModel) -> dict[str, Any] | None:
    """Mark the dummies of unseen levels as constant. Any other dependency has no `basis`."""
    block, term = model.level_block, model.eliminated_term
    assert block and term
    is_unseen = block.find_unseen_levels(term.dummy_codes)
    if not (is_unseen.any() or model.uncertainty.null_space):
        return None
    is_varying = term.merge_features(np.ones(len(block.means.centre) - 1, bool), ~is_unseen)
    return {
        "mean": [0] * len(is_varying),
        "standardDeviation": is_varying.astype(int).tolist(),
        "basis": None if model.uncertainty.null_space else [],
    }


def _serialize_null_space(model: LinearModel) -> dict[str, Any] | None:
    """Return the data for the estimability check. Its `basis` is None if it is too large."""
    null_space = model.uncertainty.null_space
    if model.level_block:
        return _serialize_level_null_space(model)
    if not null_space:
        return None
    # A penalty determines the coefficients in every direction.
    basis = null_space.null_basis[:, :0] if model.is_penalised else null_space.null_basis
    return {
        "mean": null_space.mean.tolist(),
        "standardDeviation": null_space.standard_deviation.tolist(),
        "basis": basis.T.tolist() if basis.size <= MAX_NULL_BASIS_SIZE else None,
    }
