"""Machine-readable output where stdout is not UTF-8, as when it is redirected on Windows."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slopelab.cli.main import main
from slopelab.reporting.text.terminal import print_json
from slopelab.storage.documents import to_json

COLUMN = "Größe_東京"
RUN_ARGUMENTS = "run", "rows.csv", f"--x={COLUMN}", "--y=y", "report=false"


def capture_stdout(function, argument, encoding="cp1252"):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stream:
        function(argument)
    stream.flush()
    return stream.buffer.getvalue()


@pytest.fixture(autouse=True)
def input_file(tmp_path):
    rows = "".join(f"{1960 + x}-01-01,{x},{2 * x + x % 3}\n" for x in range(60))
    (tmp_path / "rows.csv").write_text(f"{COLUMN}_date,{COLUMN},y\n{rows}", encoding="utf-8")


@pytest.mark.slow
@settings(max_examples=50, derandomize=True)
@given(st.text(), st.sampled_from(["ascii", "cp1252", "cp932", "utf-8"]))
def test_print_json_round_trips_any_string(text, encoding):
    output = capture_stdout(print_json, to_json({text: [text]}), encoding)
    assert json.loads(output.decode("ascii")) == {text: [text]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        [*RUN_ARGUMENTS, "tracking=none"],
        [*RUN_ARGUMENTS, "tracking=none", "-m", "alpha=0.1,0.5"],
        ["forecast", "rows.csv", "tracking=none", f"--x={COLUMN}_date", "--y=y", "--horizon=2"],
    ],
    ids=["run", "sweep", "forecast"],
)
def test_json_keeps_non_ascii_column_names(arguments):
    document = json.loads(capture_stdout(main, [*arguments, "--json"]))
    assert COLUMN in json.dumps(document, ensure_ascii=False)


@pytest.mark.slow
def test_rerun_json_keeps_non_ascii_column_names(run_cli, mlflow_store):
    run_id = run_cli(*RUN_ARGUMENTS, "--json").json["run_id"]
    document = json.loads(capture_stdout(main, ["rerun", run_id, "--json"]))
    assert COLUMN in json.dumps(document, ensure_ascii=False)


def test_predict_writes_csv_as_utf8(run_cli):
    model = Path(run_cli(*RUN_ARGUMENTS, "tracking=none", "--json").json["model"])
    output = capture_stdout(main, ["predict", str(model), "--input=rows.csv"])
    assert output.decode().startswith(f"{COLUMN}_date,{COLUMN},y,prediction")
