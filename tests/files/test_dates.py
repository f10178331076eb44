from datetime import UTC, datetime

import pyarrow as pa
import pytest

from fastreg.files import Role, scan

DAY = datetime(2024, 1, 15)
EVENING = datetime(2024, 1, 15, 19, 5)


def column(*cells):
    return "t;i\n" + "".join(f"{cell};1\n" for cell in cells)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *[(cell, DAY) for cell in ("2024-01-15", "2024/1/15", "15/01/2024", "1/15/2024", "15.01.2024")],
        *[
            (cell, DAY)
            for cell in ("15 Jan 2024", "15-JAN-24", "January 15, 2024", "1/15/24", "2024. 1. 15.")
        ],
        *[(cell, DAY) for cell in ("Mon, 15 Jan 2024", "2024년 1월 15일", "1/15/2024 12:00 AM")],
        *[(cell, EVENING) for cell in ("2024-01-15T19:05", "1/15/2024 7:05 PM", "15.01.2024 19.05.00")],
        ("2024/01/15 19:05:00.25", EVENING.replace(microsecond=250_000)),
        ("2024-01-15T19:05:00Z", EVENING.replace(tzinfo=UTC)),
        ("2024-01-15 19:05:00 UTC", EVENING.replace(tzinfo=UTC)),
        ("2024-01-16T04:05:00+09:00", EVENING.replace(tzinfo=UTC)),
        ("2024/01/15 15:35 -0330", EVENING.replace(tzinfo=UTC)),
        ("1500-01-15", datetime(1500, 1, 15)),
    ],
)
def test_spellings(cell, expected, write, read):
    assert read(write(column(cell, "NA", cell)), "t")["t"] == [expected, None, expected]


@pytest.mark.parametrize("day", ["1970-01-01", "1970/1/1"])
def test_nanoseconds_are_kept(day, write):
    (part,) = scan(write(column(f"{day} 00:00:01.000000001"))).parts({"t": Role.NUMBER})
    assert part.decode()["t"].cast(pa.int64()).to_pylist() == [10**9 + 1]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("last", "month"), [("13/02/2024", 2), ("02/13/2024", 1)])
def test_a_later_file_settles_the_order(last, month, write, read):
    paths = [write(column(*["01/02/2024"] * 200), "a.csv"), write(column(last), "b.csv")]
    assert read(paths, "t")["t"][0] == datetime(2024, month, 3 - month)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3: '01/02/2024'.*dayfirst="),
        (["24/01/15"], "dayfirst="),
        (["13/01/2024", "01/13/2024"], "line 3: '01/13/2024'.*day first"),
        (["2024-02-28", "2024-02-30"], "line 3: '2024-02-30'"),
        (["2024-02-28", "soon"], "line 3: 'soon'.*na_values"),
        (["2024-02-28 25:00"], "date_format="),
        (["2024-01-15 10:00 EST"], "date_format="),
        (["2024-01-15T10:00Z", "2024-01-15T11:00"], "line 3: .*UTC offset"),
    ],
)
def test_refusals(cells, message, write, read):
    with pytest.raises(ValueError, match=message):
        read(write(column(*cells)), "t")


def test_options(write, read):
    path = write(column("01/02/24"))
    assert read(path, "t", dayfirst=True)["t"] == [datetime(2024, 2, 1)]
    assert read(path, "t", dayfirst=False)["t"] == [datetime(2024, 1, 2)]
    assert read(path, "t", date_format="%y/%m/%d")["t"] == [datetime(2001, 2, 24)]


def test_a_format_leaves_other_numbers_alone(write, read):
    path = write("t,pressure\n20240115,101325\n")
    assert read(path, "t", "pressure", date_format="%Y%m%d") == {"t": [DAY], "pressure": [101325]}
