from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from fastreg.files import Role, dates_from_text, looks_like_dates, scan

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
        *[(cell, DAY) for cell in ("2024-01-14 24:00", "2024-01-14T24:00:00", "14.01.2024 24:00")],
        *[(cell, datetime(2024, 2, 1)) for cell in ("2024-02", "2024/02", "02/2024", "Feb 2024")],
        *[(cell, EVENING) for cell in ("20240115T1905", "20240115 19:05:00")],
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


@pytest.mark.parametrize(
    ("cell", "date_format", "expected"),
    [
        ("202401", "%Y%m", datetime(2024, 1, 1)),
        ("20240115", "%Y%m%d", DAY),
        ("20240115.0", "%Y%m%d.0", DAY),
        ("2024011424", "%Y%m%d%H", DAY),
        ("202401142400", "%Y%m%d%H%M", DAY),
        ("20240115190500", "%Y%m%d%H%M%S", EVENING),
    ],
)
def test_digits_are_dates_or_numbers_as_the_user_says(cell, date_format, expected, write, read):
    path = write(column(cell))
    with pytest.raises(ValueError, match=f"line 2: .*date_format='{date_format}'.*date_format=''"):
        read(path, "t")
    assert read(path, "t", date_format=date_format)["t"] == [expected]
    assert read(path, "t", date_format="")["t"] == [float(cell)]


def test_numbers_that_are_seldom_dates_stay_numbers(write, read):
    assert read(write(column(20240115, 20240190, 20245555)), "t")["t"] == [20240115, 20240190, 20245555]


def test_a_format_must_match_a_column(write, read):
    path = write(column("15.01.2024"))
    assert read(path, "i", date_format="%d.%m.%Y") == {"i": [1]}
    with pytest.raises(ValueError, match="no column matches date_format"):
        read(path, "t", date_format="%Y%m%d")


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["0:00", "10:30", "24:00"], {}),
        (["00:00:00.0", "10:30:00", "24:00:00"], {}),
        (["00.00.00", "10.30.00", "24.00.00"], {}),
        (["12 AM", "10:30 a.m.", "24:00"], {}),
        (["0000", "1030", "2400"], {"date_format": "%H%M"}),
    ],
)
def test_times_of_day_are_durations(cells, options, write, read):
    assert read(write(column(*cells)), "t", **options)["t"] == [timedelta(hours=h) for h in (0, 10.5, 24)]


def test_dotted_dates_are_no_times(write, read):
    assert read(write(column("10.03.04")), "t", dayfirst=True)["t"] == [datetime(2004, 3, 10)]
    with pytest.raises(ValueError, match="line 3: '10:75'.*time of day"):
        read(write(column("10:15", "10:75")), "t")


@pytest.mark.parametrize("order", [1, -1])
def test_zoned_and_zoneless_files_do_not_mix(order, write, read):
    paths = [
        write(column(*["2024-01-15 10:00Z"] * 20), "a.csv"),
        write(column(*["2024-01-15 11:00"] * 20), "b.csv"),
    ]
    with pytest.raises(ValueError, match="UTC offset"):
        read(paths[::order], "t")


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_text_in_memory(kind):
    text = pa.array(["15/01/2024 19:05", "NA", None, " 01/02/2024 00:00"], kind)
    assert looks_like_dates(text)
    assert dates_from_text(text, "t").to_pylist() == [EVENING, None, None, datetime(2024, 2, 1)]
    assert dates_from_text(pa.array(["2024-01-16T04:05+09"], kind), "t")[0].as_py() == EVENING.replace(
        tzinfo=UTC
    )
    for other in (["north", "south", "2024-01-15"], ["NA"], [], ["1.5"]):
        assert not looks_like_dates(pa.array(other, kind))


@pytest.mark.parametrize("cells", [["2024-01-15", "soon"], ["01/01/2024", "01/02/2024"], ["20240115"]])
def test_text_in_memory_is_refused_with_a_cure_for_frames(cells):
    with pytest.raises(ValueError, match=f"'{cells[-1]}' in column 'when'.*pd.to_datetime"):
        dates_from_text(pa.array(cells), "when")
