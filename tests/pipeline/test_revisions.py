"""Reading a project's experiments at a git revision."""

import shutil
from pathlib import Path

import pytest

from slopelab.errors import SlopelabError
from slopelab.pipeline.revisions import load_experiments, load_revision_experiments
from tests.support import REPOSITORY_ROOT, run_shell

pytestmark = pytest.mark.slow

RELEASED_METRICS = REPOSITORY_ROOT / "tests/released/v1/results/aapl/metrics.json"


@pytest.fixture(params=[".", "models/sales [é]"])
def project_root(request, run_cli):
    """A committed project in which only experiment `a` has results, after an empty commit."""
    run_shell("git init -q && git commit -q --allow-empty -m empty")
    assert run_cli("init", request.param).code == 0
    root = Path(request.param).absolute()
    (root / "params.yaml").write_text("experiments: {a: {preset: custom}, b: {degree: 3}}")
    (root / "conf/preset/custom.yaml").write_text("alpha: 0.25")
    (root / "results/a").mkdir(parents=True)
    shutil.copy(RELEASED_METRICS, root / "results/a")
    run_shell("git add -A && git commit -qm project")
    return root


def test_load_revision_experiments_ignores_workspace_edits(project_root):
    expected = load_experiments(project_root)
    (project_root / "conf/preset/custom.yaml").write_text("alpha: 0.5")
    shutil.rmtree(project_root / "results")
    actual = load_revision_experiments(project_root, "HEAD")
    assert actual == expected
    assert actual["a"].settings["alpha"] == 0.25
    assert actual["a"].metrics.status == "converged"
    assert actual["b"].metrics is None


def test_load_revision_experiments_is_empty_before_first_project_commit(project_root):
    assert load_revision_experiments(project_root, "HEAD~1") == {}


def test_load_revision_experiments_reads_revision_with_invalid_pipeline(project_root):
    (project_root / "dvc.yaml").write_text("stages: [")
    run_shell("git commit -qam invalid")
    assert load_revision_experiments(project_root, "HEAD") == load_experiments(project_root)


@pytest.mark.parametrize("project_root", ["."], indirect=True)
def test_load_revision_experiments_resolves_tags_and_experiment_names(project_root):
    commit = run_shell("git rev-parse HEAD").strip()
    run_shell(f"git update-ref refs/exps/{commit[:2]}/{commit[2:]}/curved HEAD")
    run_shell("git tag -a -m release v1")
    for revision in ("curved", "v1", commit[:8]):
        assert list(load_revision_experiments(project_root, revision)) == ["a", "b"]


@pytest.mark.parametrize("project_root", ["."], indirect=True)
def test_load_revision_experiments_prefers_the_experiment_based_on_head(project_root):
    for revision in ("HEAD", "HEAD~1"):
        commit = run_shell(f"git rev-parse {revision}").strip()
        run_shell(f"git update-ref refs/exps/{commit[:2]}/{commit[2:]}/curved {revision}")
    assert list(load_revision_experiments(project_root, "curved")) == ["a", "b"]


@pytest.mark.parametrize("project_root", ["."], indirect=True)
def test_load_revision_experiments_rejects_unknown_revision(project_root):
    for revision in ("missing", "HEAD~9", "--all", "a b", "HEAD:conf", ""):
        with pytest.raises(SlopelabError, match="no revision"):
            load_revision_experiments(project_root, revision)


def test_load_revision_experiments_requires_git_repository():
    with pytest.raises(SlopelabError, match="no git repository"):
        load_revision_experiments(Path.cwd(), "HEAD")
