"""`_target_` plug-ins from docs/extending.md. Commands run in subprocesses, to isolate imports."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize

from slopelab.datasets.aapl import load_bundled_closes
from tests.config.helpers import EXTENDING_PAGE, write_example_plugins
from tests.support import parse_executed_stages, run_shell

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]

UNTRACKED_OVERRIDES = "tracking=none report=false"


def run_json(arguments):
    run_shell(f"slopelab run --json {arguments} > out.json")
    return json.loads(Path("out.json").read_text())


def test_documented_plugins_fit_and_report_errors():
    write_example_plugins()
    single_arguments, sweep_arguments = re.findall("(?m)^slopelab run (.*)", EXTENDING_PAGE)
    result = run_json(f"{single_arguments} tracking=none")
    rows = load_bundled_closes().take(slice(15))
    days = (rows.x[0] - np.datetime64("2023-01-02")) / np.timedelta64(1, "D")
    X = np.column_stack([np.ones(15), days - 160, days % 7])
    expected_theta = minimize(
        lambda theta: np.log(np.cosh(X @ theta - rows.y)).sum(), [180, 0, 0], tol=1e-10
    ).x
    assert result["status"] == "converged"
    assert result["theta"][1:] == approx(expected_theta[1:], rel=1e-4)

    trials = run_json(f"{sweep_arguments} {UNTRACKED_OVERRIDES} hydra/launcher=joblib")
    assert [trial["theta"] for trial in trials] == [approx([-57, 19])] * 3
    assert "Did you mean optimizer.half_life" in run_shell(
        "slopelab run optimizer=slowing optimizer.halflife=1", should_fail=True
    )
    Path("lab.py").write_text(Path("lab.py").read_text().replace("np.tanh", "np.tahn"))
    assert re.search(
        r"lab.py, line \d+: Attr", run_shell("slopelab run loss=logcosh", should_fail=True)
    )


def test_saved_model_imports_only_declared_unmodified_plugins(mlflow_store):
    write_example_plugins()
    result = run_json("encoding=weekday report=false")
    model = Path(result["model"])
    value = result["forecast"]["value"]
    assert f"{value:.9g}" in run_shell(f"slopelab predict '{model}' 2023-06-26")

    Path("untrusted.py").write_text("open('ran', 'w')\nclass Weekday: ...")
    Path("untrusted.json").write_text(model.read_text().replace("lab.Weekday", "untrusted.Weekday"))
    assert "do not name" in run_shell(
        "slopelab predict untrusted.json 2023-06-26", should_fail=True
    )
    assert not Path("ran").exists()

    Path("lab.py").write_text(Path("lab.py").read_text().replace("% 7", "% 5"))
    assert "has been edited" in run_shell(
        f"slopelab predict '{model}' 2023-06-26", should_fail=True
    )
    assert run_json(f"encoding=weekday {UNTRACKED_OVERRIDES}")["model"] != str(model)
    rerun_output = run_shell(f"slopelab rerun {result['run_id']} --json 2>err", should_fail=True)
    assert not json.loads(rerun_output)["matches"]
    Path("lab.py").unlink()
    load_expression = f"mlflow.pyfunc.load_model('runs:/{result['run_id']}/model')"
    code = f"import mlflow; print({load_expression}.predict({{'Date': '2023-06-26'}}).iloc[0, 0])"
    assert float(
        run_shell(f'with-mlflow "{code}"', MLFLOW_TRACKING_URI=mlflow_store.uri).split()[-1]
    ) == approx(value)


def test_dvc_reruns_stages_after_plugin_or_data_file_changes(initialized_project):
    write_example_plugins()
    Path("lab.py").write_text(
        Path("lab.py").read_text().replace("% 7", "% WEEK") + "from units import WEEK\n"
    )
    Path("units.py").write_text("WEEK = 7\n")
    Path("sales.csv").write_text("day,y\n" + "".join(f"2024-01-{d},{d}\n" for d in range(10, 30)))
    entry = (
        "dataset: file, dataset.path: sales.csv, encoding: weekday, tracking: none, report: false"
    )
    Path("params.yaml").write_text(f"experiments:\n  sales: {{{entry}}}\n")
    run_shell("dvc repro features@sales")

    def reproduce_features():
        return parse_executed_stages(run_shell("dvc repro features@sales")) - {
            "version",
            "watch@files",
        }

    Path("units.py").write_text("WEEK = 5\n")
    assert reproduce_features() == {"configure", "features@sales"}
    assert reproduce_features() == set()
    Path("sales.csv").write_text(Path("sales.csv").read_text() + "2024-01-30,1\n")
    assert reproduce_features() == {"configure", "fetch@sales", "features@sales"}
    run_shell("dvc repro")
    metrics = json.loads(Path("results/sales/metrics.json").read_text())
    assert [row["name"] for row in metrics["coefficients"]] == ["intercept", "days", "weekday"]


def test_namespace_package_plugin_is_hashed_and_served(mlflow_store):
    write_example_plugins()
    Path("plugins/dates").mkdir(parents=True)
    source = Path("lab.py").read_text().replace("% 7", "% WEEK") + "from ..units import WEEK\n"
    Path("plugins/dates/lab.py").write_text(source)
    Path("plugins/units.py").write_text("WEEK = 7\n")
    config = Path("conf/encoding/weekday.yaml")
    config.write_text(config.read_text().replace("lab.Weekday", "plugins.dates.lab.Weekday"))
    result = run_json("encoding=weekday report=false")

    Path("plugins/units.py").write_text("WEEK = 5\n")
    assert "has been edited" in run_shell(
        f"slopelab predict '{result['model']}' 2023-06-26", should_fail=True
    )
    model = f"mlflow.pyfunc.load_model('runs:/{result['run_id']}/model')"
    code = f"import mlflow; print({model}.predict({{'Date': '2023-06-26'}}).iloc[0, 0])"
    output = run_shell(f'with-mlflow "{code}"', MLFLOW_TRACKING_URI=mlflow_store.uri)
    assert float(output.split()[-1]) == approx(result["forecast"]["value"])
