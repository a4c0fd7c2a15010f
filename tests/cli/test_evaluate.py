"""`slopelab evaluate`: its output, its gate and its page."""

from pathlib import Path

import pandas as pd
import pytest

from tests.support import REPOSITORY_ROOT

V3 = REPOSITORY_ROOT / "tests/released/v3"
HOMES = REPOSITORY_ROOT / "docs/homes.csv"


@pytest.fixture
def model_paths(run_untracked):
    """A weak and a strong model of the first 60 homes. new.csv has the others."""
    homes = pd.read_csv(HOMES).rename(columns={"size": "<i>size"})
    homes[:60].to_csv("old.csv", index=False)
    homes[60:].to_csv("new.csv", index=False)
    return [
        run_untracked("old.csv", "--y", "price", "--x", column).json["model"]
        for column in ("age", "<i>size")
    ]


@pytest.mark.parametrize(("indices", "expected_code"), [((0, 1), 0), ((1, 0), 1), ((0, 1, 0), 1)])
def test_require_better_gates_on_the_last_model(run_cli, model_paths, indices, expected_code):
    paths = [model_paths[index] for index in indices]
    output = run_cli("evaluate", *paths, "--input", "new.csv", "--json", "--require-better")
    assert output.code == expected_code
    assert [record["model"] for record in output.json] == paths


def test_evaluate_writes_an_escaped_page(run_cli, model_paths):
    output = run_cli("evaluate", *model_paths, "--input", "new.csv", "--where", "floor>1")
    page = Path(output.out.split("report: ")[1].strip()).read_text()
    assert "(validation)" in output.out
    assert "is better than" in page
    assert "&lt;i&gt;size" in page
    assert "<i>size" not in page


def test_require_better_rejects_a_single_model(run_cli):
    output = run_cli("evaluate", V3 / "groups", "--input", HOMES, "--require-better")
    assert "needs two models" in output.error


def test_evaluate_names_a_missing_target(run_cli):
    pd.read_csv(HOMES).drop(columns="price").to_csv("new.csv", index=False)
    assert "no column 'price'" in run_cli("evaluate", V3 / "groups", "--input", "new.csv").error
