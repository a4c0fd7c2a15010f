"""URLs of the MLflow UI, and the saved views of its runs table."""

import json
from collections.abc import Sequence
from typing import Any

from slopelab.reporting.text.redaction import strip_credentials
from slopelab.storage.project import LOOPBACK_ADDRESS, read_ui_port
from slopelab.storage.provenance import RunMetadata
from slopelab.tracking.store import TrackingStore, translate_tracking_errors

DEFAULT_PARAM_COLUMNS = "dataset", "dataset.formula", "optimizer", "encoding", "alpha"
RESULT_COLUMNS = [
    "tags.`status`",
    *(f"metrics.`{key}`" for key in ("iterations", "backtest_mae", "validation_cost", "test_cost")),
]
# Column widths in pixels. At MLflow's defaults, formulas with a common prefix look the same.
NAME_COLUMN = "attributes.`Run Name`"
NAME_WIDTH = 270
FORMULA_COLUMN = "params.`dataset.formula`"
FORMULA_WIDTH = 400
MAX_FORMULA_WIDTH = 1200
CHARACTER_WIDTH = 7
OVERVIEW_KEY = "all-runs"
SAVED_VIEW_PREFIX = "mlflow.sharedViewState."
CHART_VIEW_STATE = {
    "compareRunSections": [{"uuid": "descent", "name": "Descent", "display": True, "columns": 1}],
    "compareRunCharts": [
        {
            "uuid": key,
            "metricSectionId": "descent",
            "type": "LINE",
            "metricKey": key,
            "xAxisKey": "step",
            "lineSmoothness": 0,
            # The cost decays geometrically, which linear axes cannot resolve.
            "xAxisScaleType": "log",
            "scaleType": "log" if key == "cost" else "linear",
        }
        for key in ("cost", "theta_0", "theta_1")
    ],
}


def get_experiment_url(store: TrackingStore) -> str:
    """Return the URL of the experiment's page."""
    return f"{_get_server_url(store)}/#/experiments/{store.experiment_id}"


def save_overview(store: TrackingStore) -> None:
    """Save the default view of the runs table, which omits the trials of sweeps."""
    # The table loads 100 runs at a time, so one sweep would otherwise fill the first page.
    view = {
        "searchFilter": "tags.kind != 'sweep'",
        **_build_column_state(_list_view_columns(DEFAULT_PARAM_COLUMNS), FORMULA_WIDTH),
    }
    _save_view(store, OVERVIEW_KEY, view)


def get_runs_url(store: TrackingStore) -> str:
    """Return the URL of the runs table, or of the experiment list if there is no experiment."""
    if store.experiment is None or store.experiment.lifecycle_stage == "deleted":
        return f"{_get_server_url(store)}/#/experiments"
    has_overview = SAVED_VIEW_PREFIX + OVERVIEW_KEY in store.experiment.tags
    return get_experiment_url(store) + _format_view_path(OVERVIEW_KEY if has_overview else None)


def save_sweep_view(
    store: TrackingStore, sweep_key: str, swept_keys: Sequence[str], trials: Sequence[RunMetadata]
) -> str:
    """Save a view of the sweep's trials in rank order, and return its URL."""
    rank_column = f"tags.`{get_rank_tag(sweep_key)}`"
    noise_column = f"tags.`{get_noise_tag(sweep_key)}`"
    columns = _list_view_columns(swept_keys or DEFAULT_PARAM_COLUMNS, noise_column)
    formulas = [trial.config.get("dataset", {}).get("formula") or "" for trial in trials]
    formula_width = CHARACTER_WIDTH * (max(map(len, formulas), default=0) + 6)
    view = {
        "searchFilter": f"{rank_column} != ''",
        # The UI collapses child runs under their parent only when it sorts by date.
        "orderByKey": rank_column,
        "orderByAsc": True,
        **_build_column_state(
            [rank_column, *columns, "metrics.`validation_loss`"],
            min(formula_width, MAX_FORMULA_WIDTH),
        ),
    }
    _save_view(store, sweep_key, view)
    return get_experiment_url(store) + _format_view_path(sweep_key)


def get_rank_tag(sweep_key: str) -> str:
    """Return the name of the tag that holds a trial's rank in this sweep."""
    return f"place_in_{sweep_key[:8]}"


def get_noise_tag(sweep_key: str) -> str:
    """Return the name of the tag that says whether a trial is within noise of this winner."""
    return f"within_noise_{sweep_key[:8]}"


def get_sweep_fragment(sweep_key: str, store: TrackingStore) -> str:
    """Return the URL fragment of the sweep's view, which is valid on any host."""
    return f"#/experiments/{store.experiment_id}{_format_view_path(sweep_key)}"


def _get_server_url(store: TrackingStore) -> str:
    if store.is_server:
        return strip_credentials(store.uri).rstrip("/")
    return f"http://{LOOPBACK_ADDRESS}:{read_ui_port(store.root)}"


def _list_view_columns(param_keys: Sequence[str], *tag_columns: str) -> list[str]:
    return [*(f"params.`{key}`" for key in param_keys), *tag_columns, *RESULT_COLUMNS]


def _build_column_state(columns: list[str], formula_width: int) -> dict[str, Any]:
    """Return the view's columns. The UI applies a width only to a column in `columnOrder`."""
    return {
        "selectedColumns": columns,
        "columnOrder": [NAME_COLUMN, *columns],
        "columnWidths": {NAME_COLUMN: NAME_WIDTH, FORMULA_COLUMN: formula_width},
    }


def _save_view(store: TrackingStore, view_key: str, view: dict[str, Any]) -> None:
    """Store `view` as an experiment tag, in the format of the UI's Share button."""
    tag_name = SAVED_VIEW_PREFIX + view_key
    state = json.dumps(view | CHART_VIEW_STATE)
    if store.experiment.tags.get(tag_name) != state:
        with translate_tracking_errors(store.uri):
            store.client.set_experiment_tag(store.experiment_id, tag_name, state)


def _format_view_path(view_key: str | None) -> str:
    # Without workflowType the UI opens its GenAI view.
    path = "/runs?workflowType=machine_learning"
    return f"{path}&viewStateShareKey={view_key}" if view_key else path
