"""Tests for strict decoding of text files and the reporting of non-Unicode charsets."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from slopelab.datasets.file import FileSource
from slopelab.diagnostics import Diagnostic
from slopelab.errors import SlopelabError
from slopelab.readers.formats import delimited
from slopelab.settings.serialization import to_config

ALPHABETS = {
    "windows-1252": "äöüé€",
    "windows-1251": "абвгдя",
    "shift_jis": "東京大阪表能",
    "utf-16-le": "äя東京",
    "utf-8": "äя東京",
}


def write_towns(labels, charset, ascii_row_count=0, path="a.csv"):
    rows = ["plain,1"] * ascii_row_count
    rows += [f"{label},{index}" for index, label in enumerate(labels * 3)]
    Path(path).write_bytes("\n".join(["town,y", *rows, ""]).encode(charset))


def read_towns(path="a.csv", **options):
    return FileSource(path=path, x="town", y="y", **options).read_dataset(Path())


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(list(ALPHABETS)), st.data())
def test_charset_option_preserves_labels(charset, data):
    label = st.text(ALPHABETS[charset], min_size=1, max_size=5)
    labels = data.draw(st.lists(label, min_size=2, max_size=4, unique=True))
    write_towns(labels, charset)
    assert set(read_towns(charset=charset).rows.column_formats[0].levels) == set(labels)


@pytest.mark.slow
def test_reader_decodes_windows_1252_after_a_long_ascii_prefix():
    write_towns(["Hängen", "Höngen"], "cp1252", ascii_row_count=70_000)
    assert read_towns().rows.column_formats[0].levels == ("Hängen", "Höngen", "plain")


def test_reader_rejects_an_invalid_byte_beyond_the_charset_sample(monkeypatch):
    monkeypatch.setattr(delimited, "CHARSET_SAMPLE_BYTES", 1000)
    write_towns(["Hängen", "Höngen"], "cp1252", ascii_row_count=3000)
    with pytest.raises(SlopelabError, match=r"line 3002 is not valid utf-8 .* --charset"):
        read_towns()


@pytest.mark.parametrize(
    ("charset", "expected_count"), [("cp1252", 1), ("utf-8", 0), ("utf-8-sig", 0), ("utf-16", 0)]
)
def test_reader_reports_only_non_unicode_charsets(charset, expected_count):
    write_towns(["Hängen", "Höngen"], charset)
    codes = [diagnostic.code for diagnostic in read_towns().metadata.diagnostics]
    assert codes.count("charset_detected") == expected_count


def test_reader_reports_the_charset_of_any_file_in_a_directory():
    Path("parts").mkdir()
    write_towns(["Hängen", "Höngen"], "utf-8", path="parts/a.csv")
    write_towns(["Hängen", "Höngen"], "cp1252", path="parts/b.csv")
    expected = Diagnostic("charset_detected", {"file": "parts", "charset": "windows-1252"})
    assert expected in read_towns("parts").metadata.diagnostics


@pytest.mark.parametrize(
    ("charset", "expected"),
    [
        ("klingon", "Unknown charset 'klingon'"),
        ("base64", "Unknown charset 'base64'"),
        ("utf-8", "line 2 is not valid utf-8"),
        ("ascii", "line 2 is not valid ascii"),
        ("utf-16", "--charset"),
    ],
)
def test_run_rejects_an_unknown_or_wrong_charset(run_untracked, charset, expected):
    write_towns(["Hängen", "Höngen"], "cp1252")
    assert expected in run_untracked("a.csv", "--x=town", "--y=y", "--charset", charset).error


def test_predict_accepts_a_charset(run_untracked, run_cli):
    write_towns(["Москва", "Казань"], "cp1251")
    run = run_untracked("a.csv", "--x=town", "--y=y", "--test=a.csv", "--charset=cp1251").json
    assert "Казань" in run_cli("predict", run["model"], "--input=a.csv", "--charset=cp1251").out


def test_file_config_omits_the_default_charset():
    assert "charset" not in to_config(FileSource(path="a.csv"))


def test_file_config_round_trips_a_charset():
    source = FileSource(path="a.csv", charset="cp1251")
    assert FileSource(**to_config(source)) == source
