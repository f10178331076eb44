from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastreg.files import Role, parquet, scan


@pytest.fixture
def store(tmp_path):
    def store(columns, name="data.parquet", **options):
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return tmp_path / name

    return store


@pytest.mark.parametrize(("group_rows", "part_rows"), [(30, [90] * 10 + [100]), (1000, [100] * 10)])
def test_parts_have_a_bounded_size(group_rows, part_rows, store, read, monkeypatch):
    monkeypatch.setattr(parquet, "PART_ROWS", 100)
    columns = {"g": [f"s{i % 7}" for i in range(1000)], "y": list(range(1000))}
    path = store(columns, row_group_size=group_rows)
    assert [part.decode().num_rows for part in scan(path).parts({"y": Role.NUMBER})] == part_rows
    assert read(path, "g", "y") == columns


def test_types_are_kept(store):
    levels = pa.DictionaryArray.from_arrays([1], ["low", "high"], ordered=True)
    table = pa.table({"PM2.5": pa.array([1], pa.int16()), "day": [date(2024, 1, 1)], "s": ["a"], "f": levels})
    source = scan(store(table))
    (part,) = source.parts(dict.fromkeys(table.column_names, Role.TERM))
    assert part.decode().to_pydict() == table.to_pydict()
    assert part.decode().schema.types[:3] == table.schema.types[:3]
    assert part.decode()["f"].chunk(0).dictionary.to_pylist() == ["low", "high"]
    assert source.numeric_columns() == ["PM2.5"]


def test_na_values(store, read):
    columns = {
        "x": pa.array([-99.9, 1], pa.float32()),
        "y": pa.array([-200, 1], pa.int16()),
        "small": pa.array([200, 1], pa.uint8()),
        "money": [Decimal("-200.00"), Decimal("1.00")],
        "g": ["?", "a"],
        "s": ["?", "a"],
    }
    found = read(store(columns), *columns, na_values=[-200, -99.9, "?"])
    assert list(found.values()) == [[None, 1], [None, 1], [200, 1], [None, 1], [None, "a"], [None, "a"]]


def test_files_share_their_widest_type(store, read):
    paths = [
        store({"x": [1], "y": [None], "g": [None]}, "a.parquet"),
        store({"g": ["k"], "Y": [2], "x": [1.5]}, "b.PARQUET"),
        store({"g": pa.array(["m"]).dictionary_encode(), "y": [3], "x": [None]}, "c"),
    ]
    assert read(paths, "x", "y", "g") == {"x": [1, 1.5, None], "y": [None, 2, 3], "g": [None, "k", "m"]}


def test_no_rows(store, read):
    assert read(store({"y": pa.array([], pa.float64())}), "y") == {"y": []}


def test_partitioned_folder(tmp_path, read):
    table = pa.table({"g": ["007", "7", "a/b", None], "x": [2023, 2023, 2024, 2024], "y": [1, 2, 3, 4]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["x", "g"])
    (tmp_path / "_SUCCESS").touch()
    found = read(tmp_path, "y", "g", "x")
    assert sorted(zip(*found.values(), strict=True)) == [
        (1, "007", 2023),
        (2, "7", 2023),
        (3, "a/b", 2024),
        (4, None, 2024),
    ]
    assert read(tmp_path, "x")["x"] == [2023, 2023, 2024, 2024]
    assert scan(tmp_path).columns() == ["y", "x", "g"]


def test_refusals(store, read):
    path = store({"x": [1], "y": ["high"]})
    with pytest.raises(ValueError, match="column 'y' is stored as text"):
        read(path)
    with pytest.raises(ValueError, match="b.parquet: column 'x' is string here and int64"):
        read([path, store({"x": ["1"]}, "b.parquet")], "x")
    with pytest.raises(ValueError, match="did you mean 'x'"):
        read(path, "xx")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="data.parquet: .*truncated"):
        read(path, "x")
