"""Commands overwrite only files that slopelab generated."""

import shutil
from pathlib import Path

import pytest

from slopelab.errors import SlopelabError
from slopelab.storage.run_directory import RunDirectory
from tests.support import REPOSITORY_ROOT

ANNOTATED_FORECAST_CSV = "Month,my_comment,forecast,lower,upper\n2024-01-01,keep,2,1,3\n"
SERIES_CSV = "Month,Units\n" + "".join(f"{2000 + k}-01-01,{k + k % 3}\n" for k in range(20))


@pytest.mark.slow
def test_run_rejects_user_file_among_generated_results(run_cli, run_untracked):
    Path("a.csv").write_text(SERIES_CSV)
    assert run_cli("run", "a.csv", "horizon=2", "tracking=none", "hydra.run.dir=out").code == 0
    arguments = "a.csv", "hydra.run.dir=out"
    user_contents = {".csv": ANNOTATED_FORECAST_CSV, ".json": '{\n  "format_version": 2\n}'}
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    for path in files:
        generated_content = path.read_bytes()
        user_content = user_contents.get(path.suffix, "<!doctype html><p>User content")
        path.write_text(user_content)
        assert path.name in run_untracked(*arguments).error
        assert path.read_text() == user_content
        path.write_bytes(generated_content)
    assert len(files) == 9
    assert run_untracked(*arguments).code == 0
    assert not Path("out/report.html").exists()


@pytest.mark.slow
def test_run_overwrites_incomplete_result_directory(run_untracked):
    Path("a.csv").write_text(SERIES_CSV)
    arguments = "a.csv", "horizon=2", "hydra.run.dir=out"
    assert run_untracked(*arguments).code == 0
    files = list(filter(Path.exists, RunDirectory(Path("out")).list_files()))
    for written_count in range(1, len(files)):
        for path in files[written_count:]:
            path.unlink()
        assert run_untracked(*arguments).code == 0
        assert all(map(Path.exists, files))


@pytest.mark.parametrize("name", ["v1/results/aapl", "v2/project/results/homes", "v2/groups"])
def test_check_overwritable_accepts_released_results_except_inputs(name):
    directory = RunDirectory(
        Path(shutil.copytree(REPOSITORY_ROOT / "tests/released" / name, "out"))
    )
    directory.check_overwritable(None)
    with pytest.raises(SlopelabError, match=r"model\.json"):
        directory.check_overwritable(None, inputs=[directory.model_file])


@pytest.mark.slow
def test_sweep_reuses_directory_unless_ranking_is_edited(run_cli, run_untracked):
    shutil.copytree(REPOSITORY_ROOT / "tests/released/v2/project/runs/toy-sweep-75424d97", "out")
    arguments = "-m", "dataset=toy", "degree=1,2", "hydra.sweep.dir=out"
    assert run_cli("run", "tracking=none", *arguments).code == 0
    assert run_untracked(*arguments).code == 0
    ranking = Path("out/ranking.csv")
    user_content = ranking.read_text().replace("rank,", "rank,my_comment,")
    ranking.write_text(user_content)
    assert "ranking.csv" in run_untracked(*arguments).error
    assert ranking.read_text() == user_content


@pytest.mark.slow
def test_forecast_overwrites_only_csv_with_matching_header(run_cli):
    Path("a.csv").write_text(SERIES_CSV)
    arguments = "forecast", "a.csv", "tracking=none", "--horizon=2", "--output=out.csv"
    Path("out.csv").write_text(ANNOTATED_FORECAST_CSV)
    assert "--force" in run_cli(*arguments).error
    assert Path("out.csv").read_text() == ANNOTATED_FORECAST_CSV
    assert run_cli(*arguments, "--force").code == 0
    assert run_cli(*arguments).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["forecast.csv", "report.html", "scores.json", "figures/fit.png"])
def test_custom_directory_with_conflicting_user_file_is_rejected(run_untracked, name):
    user_file = Path(name)
    user_file.parent.mkdir(exist_ok=True)
    user_file.write_text("x,y\n1,2\n2,5\n")
    assert "not an earlier result" in run_untracked("dataset=toy", "hydra.run.dir=.").error
    if name == "report.html":
        assert (
            "not an earlier result" in run_untracked("-m", "alpha=0.1,1", "hydra.sweep.dir=.").error
        )
    assert user_file.read_text() == "x,y\n1,2\n2,5\n"


@pytest.mark.slow
def test_custom_directory_reuse_replaces_only_generated_files(run_untracked):
    user_file = Path("figures/user.png")
    user_file.parent.mkdir()
    user_file.write_text("user content")
    assert run_untracked("dataset=book", "horizon=2", "hydra.run.dir=.").code == 0
    assert run_untracked("dataset=toy", "hydra.run.dir=.").code == 0
    assert user_file.exists()
    assert not Path("forecast.csv").exists()
    assert (
        "curve.csv" in run_untracked("curve.csv", "--x=step", "--y=cost", "hydra.run.dir=.").error
    )
    Path("forecast.csv").write_text("x,y\n1,2\n")
    assert "forecast.csv" in run_untracked("dataset=toy", "hydra.run.dir=.").error
