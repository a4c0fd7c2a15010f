"""`slopelab init`."""

from pathlib import Path


def test_upgrade_backs_up_each_distinct_pipeline(run_cli):
    for pipeline in ("first", "second", "third", "second"):
        Path("dvc.yaml").write_text(pipeline)
        assert run_cli("init", ".", "--upgrade").code == 0
    backups = sorted(Path().glob("dvc.yaml.old*"))
    assert [path.read_text() for path in backups] == ["first", "second", "third"]
