from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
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
    with pytest.raises(ValueError, match="no data rows"):
        read(store({"y": pa.array([], pa.float64())}), "y")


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
    with pytest.raises(ValueError, match="b.parquet: column 'x' is string here and int64"):
        read([path, store({"x": ["1"]}, "b.parquet")], "x")
    with pytest.raises(ValueError, match="did you mean 'x'"):
        read(path, "xx")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="data.parquet: .*truncated"):
        read(path, "x")


def test_codes_by_column(store, read):
    columns = {
        "x": pa.array([-99.9, 1], pa.float32()),
        "y": [-99.9, 1],
        "f": [2**63 - 1, 1],
        "d": [Decimal("-99.9"), 1],
    }
    found = read(store(columns), *columns, na_values={"X": [-99.9], "f": [2**63 - 1], "d": -99.9})
    assert found == {"x": [None, 1], "y": [-99.9, 1], "f": [None, 1], "d": [None, 1]}


def test_spark_times_far_from_today(store, read):
    times = [datetime(1500, 1, 1), datetime(9999, 12, 31)]
    assert read(store({"t": times}, use_deprecated_int96_timestamps=True), "t") == {"t": times}


def test_decimals_beside_integers(store, read):
    paths = [store({"y": [2**62], "g": [1]}, "a.parquet"), store({"y": [Decimal("1.25")], "g": [Decimal(2)]})]
    assert read(paths, "y", "g") == {"y": [2**62, 1.25], "g": [1, 2]}


def test_zones_agree_or_are_refused(store, read):
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    paths = {
        zone: store({"t": pa.array([noon], pa.timestamp("us", zone))}, f"{number}.parquet")
        for number, zone in enumerate(["UTC", "Asia/Seoul", None])
    }
    assert read([paths["UTC"], paths["Asia/Seoul"]], "t") == {"t": [noon, noon]}
    with pytest.raises(ValueError, match="store it as one type"):
        read([paths["UTC"], paths[None]], "t")


def test_integer_categories_share_one_dictionary(tmp_path):
    for name, values in {"a.parquet.gzip": [30, None, 20], "b.parquet.gzip": [10]}.items():
        pd.DataFrame({"c": pd.Categorical(values), "y": 1}).to_parquet(tmp_path / name, compression="gzip")
    source = scan(tmp_path)
    columns = [part.decode()["c"].chunk(0) for part in source.parts({"c": Role.TERM})]
    assert [column.to_pylist() for column in columns] == [[30, None, 20], [10]]
    assert [column.dictionary.to_pylist() for column in columns] == [[10, 20, 30]] * 2
    assert source.numeric_columns() == ["y"]


def test_dates_stored_as_text_or_digits(store, read):
    path = store({"t": ["01/02/2024", "NA"], "n": [20240201, None], "x": [1, 2]})
    expected = [datetime(2024, 2, 1), None]
    assert read(path, "t", "n", dayfirst=True) == {"t": expected, "n": [20240201, None]}
    assert read(path, "n", "x", date_format="%Y%m%d") == {"n": expected, "x": [1, 2]}
    with pytest.raises(ValueError, match="'01/02/2024' in column 't'.*dayfirst="):
        read(path, "t")


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "cp1252"},
        {"decimal": ","},
        {"skip_footer": 0},
        {"names": ["y"]},
        {"dayfirst": False},
        {"date_format": "%Y"},
    ],
)
def test_options_that_cannot_apply(options, store, read):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        read(store({"y": [1.5]}), "y", **options)


def test_what_spark_leaves_behind(tmp_path, store, write, read):
    for number, folder in enumerate(["g=news.md", "g=news.ro", "_temporary/0/g=x"]):
        (tmp_path / folder).mkdir(parents=True)
        store({"y": [number]}, f"{folder}/part.parquet")
    write("", "g=news.ro/unfinished.parquet")
    for pattern in ("", "*", "**", "**/*.parquet"):
        assert read(tmp_path / pattern, "g", "y") == {"g": ["news.md", "news.ro"], "y": [0, 1]}
    assert read(tmp_path / "_temp*/**/*.parquet", "y") == {"y": [2]}
