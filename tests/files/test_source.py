import pickle

import pytest

from fastreg.files import scan


def test_globs_folders_and_lists(tmp_path, write, read):
    first = write("x,y\n1.5,1\n", "logs [2]/day2.csv")
    write("Export\nY;z;X\n2;0;2,5\n", "logs [2]/day10.csv")
    write("y\tx\n3\t3.5\n", "logs [2]/old/day1.DAT")
    write("Notes", "logs [2]/README.md")
    write(b"\xff", "logs [2]/.DS_Store")
    assert read(first.parent) == {"x": [1.5, 2.5, 3.5], "y": [1, 2, 3]}
    assert read(first.parent / "*.csv")["y"] == [1, 2]
    assert read(tmp_path / "**/day*")["y"] == [1, 2, 3]
    assert read([first.parent / "old", first, first.parent / "*.csv"])["y"] == [3, 1, 2]


def test_only_folders_below_the_source_are_partitions(tmp_path, write, read):
    paths = [write("y\n1\n", "run=1/g=007/a.csv"), write("y\n2\n", "run=1/g=7/a.csv")]
    for source in (paths, tmp_path / "run=1", tmp_path / "run=1/*/*.csv"):
        assert scan(source).columns() == ["y", "g"]
        assert read(source, "g", "y") == {"g": ["007", "7"], "y": [1, 2]}
    assert scan(paths[0]).columns() == ["y"]


def test_a_file_without_the_column_is_named(write, read):
    with pytest.raises(ValueError, match="b.csv: unknown column 'y'"):
        read([write("x,y\n1,2\n", "a.csv"), write("x,z\n1,2\n", "b.csv")])


def test_fingerprint_follows_the_files_and_not_the_working_folder(tmp_path, write, monkeypatch):
    write("y\n1\n")
    monkeypatch.chdir(tmp_path)
    source = scan("data.csv")
    before = source.fingerprint()
    monkeypatch.chdir(tmp_path.parent)
    assert pickle.loads(pickle.dumps(source)).fingerprint() == before
    write("y\n1\n2\n")
    assert source.fingerprint() != before


@pytest.mark.parametrize("name", ["absent.csv", "*.csv", "absent/*", "."])
def test_no_match(name, tmp_path):
    with pytest.raises(FileNotFoundError, match="no file matches"):
        scan(tmp_path / name)


def test_other_formats_are_named(write):
    with pytest.raises(ValueError, match="as CSV"):
        scan(write(b"PK", "book.xlsx"))
    with pytest.raises(ValueError, match="mix Parquet and text"):
        scan([write("", "a.csv"), write("", "b.parquet")])


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "klingon"},
        {"delimiter": "::"},
        {"decimal": ";"},
        {"decimal": ",", "thousands": ","},
        {"na_values": {"x": [1]}},
        {"date_format": "yyyy-mm-dd"},
        {"dayfirst": "yes"},
        {"header_line": 0},
    ],
)
def test_bad_options_are_named(options, write):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        scan(write("y\n1\n"), **options)
