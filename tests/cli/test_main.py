"""Argument parsing and dispatch."""

import pkgutil

import pytest

from slopelab.cli.parser import build_parser
from tests.support import REPOSITORY_ROOT, run_shell

_, SUBPARSERS = build_parser()


@pytest.mark.slow
@pytest.mark.parametrize("command", SUBPARSERS)
def test_handler_resolves_to_function(command):
    assert callable(pkgutil.resolve_name(SUBPARSERS[command].get_default("handler")))


def test_help_imports_no_heavy_library():
    output = run_shell("python -X importtime -m slopelab --help")
    assert "predict" in output
    assert "numpy" not in output
    assert "hydra" not in output


def test_single_value_option_rejects_second_value(run_untracked, capsys):
    arguments = REPOSITORY_ROOT / "docs/homes.csv", "--y=price", "--x=size"
    with pytest.raises(SystemExit, match="2"):
        run_untracked(*arguments, "--weights=area", "--weights=garden")
    assert "--weights is given twice" in capsys.readouterr().err
