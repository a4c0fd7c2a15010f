"""The per-group fit data that `scripts/groups/fit_view.js` renders."""

import math
from itertools import islice
from typing import Any

import numpy as np

from slopelab.data.arrays import is_datetime
from slopelab.data.rows import ensure_row_count
from slopelab.data.split import TrainTestSplit
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment import GroupedRun
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.html.payload import quantize, quantize_by_exponents
from slopelab.reporting.html.prediction_form import serialize_model_terms
from slopelab.reporting.plots.fit_view import select_plotted_rows
from slopelab.reporting.text.diagnostics import format_diagnostic, format_diagnostics
from slopelab.reporting.text.group_slopes import GroupSlopes, iter_group_table_rows
from slopelab.reporting.text.numbers import (
    Estimate,
    compute_decimal_exponents,
    format_with_intervals,
)

MAX_GROUPS_WITH_INTERVALS = 1000  # per-row intervals take about a millisecond per group
MAX_LISTED_FEATURES = 60


class GroupFitPanel:
    """The `GroupPanel` of a grouped run's fits."""

    def __init__(self, run: GroupedRun, slopes: list[GroupSlopes]) -> None:
        headers, *rows = iter_group_table_rows(run, slopes)
        self.headers = headers[1:]
        self._run = run
        self._labels = run.prepared_data.dataset.metadata.group_labels
        self._cells = {label: cells for label, *cells in rows}
        self._slope_title = slopes[0].title
        labels = list(run.runs)
        ranked_labels = [labels[index] for index in slopes[0].descending_order]
        self._ranks = {label: rank for rank, label in enumerate(ranked_labels, 1)}
        self._metrics = {metrics.group: metrics for metrics in run.metrics.groups or []}
        self._has_intervals = len(run.runs) <= MAX_GROUPS_WITH_INTERVALS
        # One vectorized call is much faster than one call per group.
        estimates = {label: _list_estimates(metrics) for label, metrics in self._metrics.items()}
        texts = format_with_intervals([value for values in estimates.values() for value in values])
        self._estimate_texts = {
            label: list(islice(texts, len(values))) for label, values in estimates.items()
        }

    def format_cells(self, code: int) -> list[str]:
        """Return the group's table cells, or placeholders if its fit failed."""
        placeholders = ["-"] * (len(self.headers) - 1)
        return self._cells.get(self._labels[code]) or [*placeholders, "not fitted"]

    def build_details(self, code: int, max_rows: int) -> dict[str, Any]:
        """Return the group's model, fitted values and coefficients, or its error."""
        label = self._labels[code]
        if label not in self._run.runs:
            return {"fitError": format_diagnostic(self._run.failures[label])}
        model, metrics = self._run.models[label], self._metrics[label]
        split = self._run.get_split(code)
        assert metrics.train
        next_prediction, *coefficients = self._estimate_texts[label]
        return {
            **serialize_model_terms(model, split.train),
            **self._serialize_fitted_values(model, split, max_rows, margin=2 * metrics.train.rmse),
            "slopeTitle": self._slope_title,
            "slope": self._cells[label][:2],
            "rank": self._ranks.get(label),
            "rankedCount": len(self._ranks),
            "featureNames": [
                "intercept",
                *model.feature_map.feature_names[:MAX_LISTED_FEATURES],
            ],
            "coefficients": coefficients,
            "nextX": metrics.forecast.x if metrics.forecast else None,
            "nextPrediction": next_prediction,
            "notes": format_diagnostics(metrics.diagnostics),
        }

    def list_omissions(self, max_rows: int) -> list[str]:
        """Return a phrase for each thing that the details omit under `max_rows`."""
        row_counts = [metrics.row_counts for metrics in self._metrics.values()]
        omissions = []
        if any(max(counts.train, counts.test) > max_rows for counts in row_counts):
            omissions.append(f"all but a sample of up to {max_rows:,} of each group's rows")
        if not self._has_intervals:
            omissions.append("the interval at each row")
        return omissions

    def _serialize_fitted_values(
        self, model: LinearModel, split: TrainTestSplit, max_rows: int, margin: float
    ) -> dict[str, Any]:
        """Return the plotted rows and their fit. Without intervals, `margin` sets the precision."""
        splits = [select_plotted_rows(rows, None, max_rows) for rows in split if rows]
        train = splits[0]
        x = train.x
        if len(splits) > 1:
            x = [np.append(*columns) for columns in zip(train.x, splits[1].x, strict=True)]
        y = np.concatenate([rows.y for rows in splits])
        x = ensure_row_count(x, len(y))
        if self._has_intervals:
            fitted = np.array(model.predict_with_interval(x))
            exponents = compute_decimal_exponents(*fitted)
        else:
            fitted = model.predict(x)[None]
            margin = max(margin, 1e-5 * abs(float(train.y[0]))) or 1
            exponents = np.full(fitted.shape[1], math.floor(math.log10(margin)) - 1)
        # Rows are identified by their date input or, without one, by their first input.
        input_index = next((j for j, column in enumerate(x) if is_datetime(column)), 0)
        x_values = np.asarray(x[input_index]) if len(x) else np.arange(1.0, len(y) + 1)
        return {
            "xInputIndex": input_index,
            "x": quantize(x_values, max_rows),
            "y": quantize(y, max_rows),
            "trainCount": len(train),
            "fitted": quantize_by_exponents(fitted, exponents),
            "fittedExponents": exponents.tolist(),
        }


def _list_estimates(metrics: Metrics) -> list[Estimate]:
    """Return the model's point forecast, followed by the listed coefficients."""
    forecast = metrics.forecast
    coefficients = (metrics.coefficients or [])[: MAX_LISTED_FEATURES + 1]
    return [
        (forecast.value, forecast.lower, forecast.upper) if forecast else (None, None, None),
        *((row.estimate, row.lower, row.upper) for row in coefficients),
    ]
