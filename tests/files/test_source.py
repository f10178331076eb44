import gzip
import pickle
import zipfile

import pytest

from fastreg.files import Role, scan
from fastreg.na_values import NaValues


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
    with pytest.raises(ValueError, match="unpack it"):
        scan(write(b"PK", "logs.tar.gz"))
    with pytest.raises(ValueError, match="mix Parquet and text"):
        scan([write("y", "a.csv"), write("", "b.parquet")])


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "klingon"},
        {"delimiter": "::"},
        {"decimal": ";"},
        {"decimal": ",", "thousands": ","},
        {"na_values": {"x": {"y": 1}}},
        {"na_values": "-200,-999"},
        {"names": "x,y"},
        {"names": ["x", "x"]},
        {"filename": True},
        {"sheet": "Data"},
        {"date_format": "yyyy-mm-dd"},
        {"dayfirst": "yes"},
        {"header_line": 0},
    ],
)
def test_bad_options_are_named(options, write):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        scan(write("y\n1\n"), **options)


def test_empty_files_in_a_folder(tmp_path, write, read):
    for name, content in {"0.csv": "", "1.csv": "\n\0\0", "2.csv": "x,y\n", "4.csv": " \n"}.items():
        write(content, name)
    with pytest.raises(ValueError, match="no data rows"):
        read(tmp_path)
    write("x,y\n1,2\n", "3.csv")
    assert read(tmp_path, unread=5) == {"x": [1], "y": [2]}


def test_filename(tmp_path, write, read):
    write(gzip.compress(b"y\n1\n"), "007.csv.gz")
    write("y\n2\n3\n", "old/2.5.TXT")
    assert read(tmp_path, "g", filename="g") == {"g": ["007", "2.5", "2.5"]}
    assert read(tmp_path, "x", "y", filename="x") == {"x": ["007", "2.5", "2.5"], "y": [1, 2, 3]}
    assert scan(tmp_path, filename="g").numeric_columns() == ["y"]
    with pytest.raises(ValueError, match="filename='Y' is a column already"):
        scan(tmp_path, filename="Y").columns()


@pytest.mark.usefixtures("small_blocks")
def test_a_zip_of_text_files(tmp_path, write, read):
    path = tmp_path / "logs.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("logs/s10.csv", "y\n" + "2\n" * 900)
        archive.writestr("logs/s2.csv.gz", gzip.compress(b"y\n1\n"))
        archive.writestr("logs/README.txt", "Notes")
        archive.writestr("__MACOSX/logs/._s10.csv", b"\0\5\xff")
    assert read(path, "g", "y", filename="g") == {"g": ["s2", *["s10"] * 900], "y": [1, *[2] * 900]}
    assert scan(path).paths == [str(path)]
    write("y\n2\n", "logs/s10.csv")
    with pytest.raises(ValueError, match="may hold the same rows"):
        scan(tmp_path)
    with pytest.raises(ValueError, match="truncated"):
        scan(write(path.read_bytes()[:-30], "cut.zip"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    "content", [b"CDF\1\0\0\0\6\0\0\0\n\0", b"\x89HDF\r\n\x1a\n\0\0\x81", b"\x80\4\x95\x81"]
)
def test_binary_files_are_not_told_to_try_an_encoding(content, encoding, write, read):
    with pytest.raises(ValueError, match="xarray") as error:
        read(write(content, "sst.nc"), encoding=encoding)
    assert "encoding=" not in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_the_advised_wide_encoding_works(encoding, write, read):
    path = write("x,y\n1,2\n".encode(encoding))
    with pytest.raises(ValueError, match=f"encoding='{encoding}'"):
        read(path)
    assert read(path, encoding=encoding) == {"x": [1], "y": [2]}


def test_codes_added_to_a_scan(write):
    source = scan(write("X,y\n-1,-2\n-2,-1\n"), na_values={"x": []})
    both = source.with_na_values(NaValues.of({"Y": [-1], "absent": [-2]}))
    (part,) = both.parts({"x": Role.TERM, "y": Role.NUMBER})
    assert part.decode().to_pydict() == {"x": [-1, -2], "y": [-2, None]}
    assert both.na_values_of(["x", "y"]) == NaValues(None, {"x": (), "y": (-1,)})
