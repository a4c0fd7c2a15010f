"""A run's identity and its reproduction command."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slopelab.config.overrides import parse_grid
from slopelab.config.run_config import format_overrides
from slopelab.storage import documents
from slopelab.storage.provenance import RunMetadata


def read_recorded_arguments(result):
    """Return the arguments after `slopelab run` in the command that run.json records."""
    metadata = documents.load_document(Path(result["model"]).with_name("run.json"), RunMetadata)
    return shlex.split(metadata.command)[2:]


@given(st.text("a1 ,=\\\"'[é", max_size=6))
def test_format_overrides_round_trips_strings(text):
    overrides = {"scalar": text, "sequence": [text, 1]}
    assert parse_grid(format_overrides(overrides), {}).first_point == overrides


def test_run_identity_ignores_encoding_without_dates(run_untracked):
    actual = run_untracked("dataset=toy", "encoding=periodic", "alpha=1").out
    assert actual == run_untracked("dataset=toy", "alpha=1.0").out


def test_reproduction_command_repeats_run(run_untracked):
    Path("my data.csv").write_text('"a, b",007,Größe\n1,5,2\n2,3,4\n3,1,7\n5,2,3\n')
    columns = "--x", "a, b", "--x", "007", "--y", "größe"
    result = run_untracked("my data.csv", *columns, "init=[1,2,3]").json
    assert run_untracked(*read_recorded_arguments(result)).json == result


@pytest.mark.parametrize("name", ["p${x}.csv", "a\\${b}.csv", 'it\'s "x".csv', "b\\", "1e3"])
def test_reproduction_command_escapes_special_characters(run_untracked, name):
    Path(name).write_text("${a},y\n1,2\n2,4\n3,7\n")
    result = run_untracked(name, "--x", "${a}").json
    assert run_untracked(*read_recorded_arguments(result)).json == result
