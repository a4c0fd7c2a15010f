"""The Kaggle source, with kagglehub connected to a local fake server."""

from pathlib import Path

import pytest
from pytest import approx

from tests.fakes import (
    LOGIN_PAGE,
    lock_kaggle_port,
    make_kaggle_files,
    make_zip_archive,
    start_fake_kaggle,
)
from tests.support import find_free_port, run_shell

INVALID_ARCHIVES = {
    **{str(status): status for status in (401, 404, 429, 500)},
    "empty body": b"",
    "truncated": "truncated",
    "html": LOGIN_PAGE,
    "timeout": "timeout",
    "too few rows": make_zip_archive(make_kaggle_files((300, 300))),
    "other columns": make_zip_archive(dict.fromkeys(["train.csv", "test.csv"], b"a,b\n1,2\n3,4\n")),
}


@pytest.mark.slow
def test_kaggle_downloads_pinned_version_once(run_untracked, online, monkeypatch):
    with start_fake_kaggle(503, make_zip_archive(make_kaggle_files())) as request_bodies:
        first, second = run_untracked("dataset=kaggle"), run_untracked("dataset=kaggle")
    assert len(request_bodies) == 2
    assert request_bodies[0]["datasetVersionNumber"] == 2
    assert first.json["dataset"] == "kaggle"
    assert first.json["theta"][1] == approx(2, abs=0.01)
    assert first.json["rows"] == {"train": 699, "test": 300, "dropped": 1}
    monkeypatch.setenv("SLOPELAB_OFFLINE", "1")
    assert first.out == second.out == run_untracked("dataset=kaggle").out


@pytest.mark.slow
@pytest.mark.parametrize("failure", INVALID_ARCHIVES)
def test_kaggle_reports_invalid_response_without_caching_it(
    run_untracked, online, monkeypatch, failure
):
    monkeypatch.setenv("KAGGLE_USERNAME", "someone")
    monkeypatch.setenv("KAGGLE_KEY", "secret-kaggle-key")
    with start_fake_kaggle(INVALID_ARCHIVES[failure]) as request_bodies:
        run = run_untracked(
            "dataset=kaggle", f"dataset.timeout={1.5 if failure == 'timeout' else 20}"
        )
    assert run.json["dataset"] == "simulated"
    assert 1 <= len(request_bodies) <= 3
    assert "Kaggle" in run.err
    assert not failure.isdigit() or f"HTTP {failure}" in run.err
    assert ("KAGGLE_KEY" in run.err) == ("access_token" in run.err) == (failure == "401")
    assert "secret" not in run.err
    assert "Basic" not in run.err
    with start_fake_kaggle(make_zip_archive(make_kaggle_files())):
        assert run_untracked("dataset=kaggle").json["dataset"] == "kaggle"


def test_kaggle_falls_back_to_simulated_data_when_unreachable(run_untracked, run_cli, online):
    with lock_kaggle_port():
        run = run_untracked("dataset=kaggle").json
        assert (
            "dataset.offline is fail"
            in run_untracked("dataset=kaggle", "dataset.offline=fail").error
        )
    assert run["dataset"] == "simulated"
    assert "data/external/kaggle" in run["notes"][0]
    assert run["theta"] == run_untracked("dataset=simulated").json["theta"]
    assert run["theta"][1] == approx(1, abs=0.01)
    assert run["test"]["rmse"] == approx(3, abs=0.3)
    assert "simulated" in run_cli("predict", run["model"], "5").err


def test_kaggle_reports_proxy_error_and_falls_back(run_untracked, online, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{find_free_port()}")
    run = run_untracked("dataset=kaggle")
    assert run.json["dataset"] == "simulated"
    assert "through the proxy" in run.err


@pytest.mark.slow
def test_kaggle_reports_malformed_credentials_without_quoting_them(online):
    Path("kaggle.json").write_text("{secret")
    with lock_kaggle_port():
        output = run_shell(
            "slopelab run dataset=kaggle tracking=none report=false", KAGGLE_CONFIG_DIR="."
        )
    assert "credentials are not valid" in output
    assert "secret" not in output
