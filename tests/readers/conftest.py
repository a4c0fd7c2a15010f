"""Fixtures for the reader tests."""

import pytest

from slopelab.data import rows, spool
from slopelab.readers import cells
from slopelab.readers.formats import delimited


@pytest.fixture
def use_small_blocks(monkeypatch):
    """Return a function that lowers the size limits, so that small files are read in blocks."""

    def apply_limits():
        monkeypatch.setattr(spool, "MAX_BUFFERED_BYTES", 100)
        monkeypatch.setattr(spool, "MAX_READ_ROWS", 64)
        monkeypatch.setattr(rows, "SORT_RUN_CELLS", 400)
        monkeypatch.setattr(cells, "READ_BLOCK_CELLS", 150)
        monkeypatch.setattr(delimited, "READ_BLOCK_BYTES", 900)

    return apply_limits
