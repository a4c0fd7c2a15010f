"""The result of `slopelab.fit` with `by`."""

# String annotations let inspect.signature work without the imports under TYPE_CHECKING.
from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopelab.api.effects import build_effect_frame
from slopelab.api.result import BaseResult, Result
from slopelab.data.arrays import Array, take_rows
from slopelab.data.batch import as_column, is_batched
from slopelab.data.lazy_mapping import LazyMapping
from slopelab.data.progress import track_progress
from slopelab.errors import SlopelabError
from slopelab.experiment import (
    GroupedRun,
    TrainedGroups,
    TrainedRun,
    build_predictor,
    build_training_record,
    evaluate_run,
)
from slopelab.experiment.groups import add_group_models
from slopelab.inference.coefficients import Coefficient, compute_coefficient_statistics
from slopelab.models.grouped_model import GroupedModel, iter_group_indices
from slopelab.models.linear_model import LinearModel, unscale_theta
from slopelab.reporting.text.convergence import explain_training
from slopelab.reporting.text.diagnostics import format_diagnostic

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class GroupedResult(BaseResult):
    """A separate model for each group, with pooled scores. `fit` returns one if ``by`` is given.

    The prediction methods need the ``by`` columns as well as the inputs.

    Attributes
    ----------
    status : {"converged", "stopped_early", "max_iterations", "diverged"}
        The worst status among the fitted groups.
    feature_names : tuple of str
        The names of the features.
    failures : dict of str to str
        The reason for each group that has no fit, by label.

    Examples
    --------
    >>> import slopelab
    >>> data = {"shop": list("aaabbb"), "x": [1, 2, 3, 1, 2, 3], "y": [2, 4, 6, 3, 6, 9]}
    >>> result = slopelab.fit("y ~ x", data=data, by="shop")
    >>> result.theta["x"].round(6).to_dict()
    {'a': 2.0, 'b': 3.0}
    >>> result.groups["a"].status
    'converged'
    """

    def __init__(self, run: TrainedGroups, index: Any) -> None:
        self._trained_run = run
        self._index = index
        self._metadata = run.prepared_data.dataset.metadata
        self._predictor: LinearModel | GroupedModel | None = None
        self.feature_names = run.prepared_data.design.feature_map.feature_names
        self.status = run.trace.status
        self.failures = {
            label: format_diagnostic(cause, "python") for label, cause in run.failures.items()
        }

    @property
    def trained_run(self) -> TrainedGroups:
        """Each group's descent with its rows."""
        return self._trained_run

    @cached_property
    def run(self) -> GroupedRun:
        """The evaluated run. The first access scores and cross-validates every group."""
        run = evaluate_run(self._trained_run, self._predictor)
        assert isinstance(run, GroupedRun)
        self._predictor = run.predictor
        return run

    @property
    def model(self) -> GroupedModel:
        """The underlying model. Access raises `SlopelabError` if there is none."""
        if self._predictor is None:
            self._predictor = build_predictor(self._get_modelled_run())
        if not isinstance(self._predictor, GroupedModel):
            raise self._make_no_model_error()
        return self._predictor

    @cached_property
    def groups(self) -> Mapping[str, Result]:
        """The `Result` of each fitted group, by label. Each is built on first access."""
        runs = self._trained_run.runs
        return LazyMapping({label: label for label in runs}, partial(_build_result, runs))

    @cached_property
    def theta(self) -> pd.DataFrame:
        """A DataFrame of θ with a row for each group. A group without a fit has NaN."""
        import pandas as pd

        batches = sorted(self._trained_run.batches, key=lambda batch: np.min(batch.codes))
        names = ["intercept", *self.feature_names]
        names += [name for _, fit in batches for name in fit.run.design.feature_map.feature_names]
        columns = {name: index for index, name in enumerate(dict.fromkeys(names))}
        values = np.full((len(self._metadata.group_labels), len(columns)), np.nan)
        for codes, (run, _) in batches:
            feature_map = run.design.feature_map
            indices = [0, *(columns[name] for name in feature_map.feature_names)]
            theta = unscale_theta(feature_map, run.design.scaling, run.scaled_theta)
            values[as_column(codes), indices] = theta
        return pd.DataFrame(values, self._build_group_index(), list(columns))

    @property
    def coefficients(self) -> pd.DataFrame:
        """The table of `Result.coefficients`, indexed by group and name."""
        import pandas as pd

        if not self._trained_run.batches:
            raise self._make_no_model_error()
        name_codes: dict[str, int] = {}
        blocks, index_blocks = [], []
        for codes, (_, model) in self._get_modelled_run().batches:
            assert model
            names = "intercept", *model.feature_map.feature_names
            indices = [name_codes.setdefault(name, len(name_codes)) for name in names]
            statistics = compute_coefficient_statistics(model)
            blocks.append(statistics.reshape(len(statistics), -1))
            index_blocks.append([np.repeat(codes, len(names)), np.tile(indices, np.size(codes))])
        index_codes = np.concatenate(index_blocks, axis=1)
        order = np.argsort(index_codes[0], kind="stable")
        group_codes, row_name_codes = index_codes[:, order]
        index = pd.MultiIndex.from_arrays(
            [
                pd.Index(self._metadata.group_labels).take(group_codes),
                pd.Index(list(name_codes)).take(row_name_codes),
            ],
            names=["group", "name"],
        )
        columns = [field.name for field in fields(Coefficient)[1:]]
        return pd.DataFrame(np.concatenate(blocks, axis=1)[:, order].T, index, columns)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The table of `Result.effects`, indexed by group and name."""
        import pandas as pd

        runs = zip(self._trained_run.runs.items(), self.model.models, strict=True)
        frames = {}
        with track_progress("estimating effects", len(self.model.models), "group") as advance:
            for (label, run), model in runs:
                frames[label] = build_effect_frame(run, model)
                advance(1)
        return pd.concat(frames, names=["group"])

    def plot(self, kind: str = "fit") -> Figure:
        """Plot the first groups as small multiples.

        Parameters
        ----------
        kind : {"fit", "cost", "residuals", "effects", "roc", "confusion", "boundary"}
            The chart to draw for each group, as in `Result.plot`. The default is "fit".

        Returns
        -------
        matplotlib.figure.Figure
        """
        from slopelab.reporting.plots.matplotlib_renderer import render_figure
        from slopelab.reporting.plots.result_charts import build_group_charts

        return render_figure(build_group_charts(self._trained_run, kind))

    def _get_modelled_run(self) -> TrainedGroups:
        self._trained_run = add_group_models(self._trained_run)
        return self._trained_run

    def _make_no_model_error(self) -> SlopelabError:
        explanation = explain_training(build_training_record(self._trained_run), "python")
        return SlopelabError(f"There is no model to predict from. {explanation}")

    def _build_group_index(self) -> pd.Index:
        import pandas as pd

        levels = [pd.Index(values, name=name) for name, values in self._metadata.group_keys.items()]
        return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)

    def _compute_fitted_values(self) -> Array:
        rows = self._trained_run.prepared_data.dataset.rows
        if self._predictor or any(is_batched(codes) for codes, _ in self._trained_run.batches):
            models = dict(zip(self._trained_run.runs, self.model.models, strict=True))
        else:  # point models are cheaper, since they have no standard errors
            models = {label: result.model for label, result in self.groups.items()}
        fitted = np.full(len(rows), np.nan)
        for code, indices in iter_group_indices(rows.get_group_codes()):
            if model := models.get(self._metadata.group_labels[code]):
                fitted[indices] = model.predict_unmasked(take_rows(rows.x, indices))
        return fitted

    def __repr__(self) -> str:
        return f"<GroupedResult of {len(self._metadata.group_labels):,} groups>\n{self.theta}"


def _build_result(runs: Mapping[str, TrainedRun], label: str) -> Result:
    return Result(runs[label])
