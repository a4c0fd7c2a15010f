"""Tests for delimited text files."""

import pytest
from pytest import approx

from tests.readers.support import (
    EQUIVALENT_FILES,
    EXPECTED_THETA,
    get_dropped_lines,
    read_metadata,
    write_file,
)


@pytest.mark.slow
@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_run_on_a_format_variant_matches_the_clean_file(run_untracked, variant):
    run = run_untracked(write_file(EQUIVALENT_FILES[variant])).json
    assert run["theta"] == approx(EXPECTED_THETA)
    assert run["rows"] == {"train": 6, "test": 0, "dropped": 0}


def test_reader_pads_short_rows_and_preserves_line_numbers(run_untracked):
    content = 'x,y,note\n1,2,"two\nlines"\n2,4\n3\n,,only a note\n4,8,c\n'
    run = run_untracked(write_file(content), "--x", "X", "--y", "2").json
    assert run["rows"] == {"train": 3, "test": 0, "dropped": 2}
    assert get_dropped_lines(read_metadata("prices.csv", x="X", y="2")) == [5, 6]
    regular = run_untracked(
        write_file("x,y,note\n1,2,a\n,,b\n,,\n4,8,c\n"), "--x", "x", "--y", "y"
    ).json
    assert regular["rows"]["dropped"] == 1
    assert get_dropped_lines(read_metadata("prices.csv", x="x", y="y")) == [3]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Größe", "Größen"])  # to end the first block on either parity
def test_run_decodes_utf8_across_block_boundaries(run_untracked, name):
    rows = "".join(f"{10_000 + i},{10_000 + i}.5 €\n" for i in range(50_000))
    assert run_untracked(write_file(f"{name},y\n{rows}"), "--x", name).json["theta"] == approx(
        [0.5, 1]
    )


def test_run_accepts_pipes_in_cells_and_commas_in_sentinels(run_untracked):
    file = write_file('x,y,n\n1,9.999,a|1\n2,"9,999",b|2\n3,11.999,c|3\n')
    assert run_untracked(file, "--x", "x", "--y", "y", "--missing=9,999").json["theta"] == approx(
        [8.999, 1]
    )
