"""Project-relative artifact URIs."""

import shutil

import pytest

from tests.support import (
    run_shell,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_artifact_uris_resolve_after_project_is_relocated(
    run_cli, empty_store, tmp_path, monkeypatch, relocate
):
    old_root, new_root = tmp_path / "old", tmp_path / "néw place 100% a%20b ?#"
    (old_root / "sub").mkdir(parents=True)
    shutil.copy(empty_store, old_root)
    monkeypatch.chdir(old_root)
    first = run_cli("run", "--json", "report=false").json["run_id"]
    relocate(old_root, new_root)
    old_paths = sorted(old_root.rglob("*"))
    monkeypatch.chdir(new_root / "sub")
    second = run_cli("run", "--json", "report=false", "alpha=1").json["run_id"]
    assert sorted(old_root.rglob("*")) == old_paths
    assert not list((new_root / "sub").iterdir())
    shutil.rmtree(old_root, ignore_errors=True)
    model = f"mlflow.pyfunc.load_model('runs:/{first}/model')"
    code = f"import mlflow; print({model}.predict({{'Date': '2023-06-26'}}))"
    assert "187.606" in run_shell(
        f'with-mlflow "{code}"', new_root, MLFLOW_TRACKING_URI="sqlite:///mlflow.db"
    )
    assert (new_root / "mlartifacts/runs" / second / "artifacts/model.json").exists()
