"""Plug-in source hashes, which models store, on every supported Python version."""

import importlib
import sys

import pytest

from slopelab.settings.components import compute_source_hash, matches_source_hash

# Stored by slopelab 3.0.0.
PYTHON_314_HASH, PYTHON_315_HASH = "c758ff1aa443210f", "e863127a92a8167f"


@pytest.fixture
def plugin_class(tmp_path, monkeypatch):
    (tmp_path / "hashed").mkdir()
    (tmp_path / "hashed/plugin.py").write_text("import math\nfrom os import sep\nclass K: pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("hashed.plugin").K
    del sys.modules["hashed.plugin"], sys.modules["hashed"]


def test_source_hash_is_independent_of_the_python_version(plugin_class):
    assert compute_source_hash(plugin_class) == PYTHON_314_HASH


@pytest.mark.parametrize("stored_hash", [PYTHON_314_HASH, PYTHON_315_HASH])
def test_matches_source_hash_accepts_released_hashes(plugin_class, stored_hash):
    assert matches_source_hash(plugin_class, stored_hash)
