import random

import pytest

from fastreg.files import scan

CLEAN = {"x": [1.5, 2.0, 3.0], "y": [10.0, 20.25, 30.0]}
ROWS = "1.5,10\n2,20.25\n3,30\n"
PLAIN = "x,y\n" + ROWS
SAVED = {
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'x,y\n"1,5",10\n2,"20,25"\n3,30\n',
    "byte-order mark": "\ufeff" + PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.strip(),
    "titles": "Export of x and y\n\nSerial,123\n\n" + PLAIN,
    "padded title": "Export,\n,\n" + PLAIN,
    "title that is a name": "y\n" + PLAIN,
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "numpy header": "# " + PLAIN,
    "units": "x,y\nµg/m³,[furlongs]\n" + ROWS,
    "dashes for units": "x,y\n-,-\n" + ROWS,
    "logger": '"TOA5","a","b"\n"x","y"\n"hPa","C"\n"Smp","Avg"\n' + ROWS,
    "empty rows": 'x,y\n\n1.5,10\n2,20.25\n   \n3,30\n"",""\n,,,\n',
    "empty columns": ",x,,y,\n,1.5,,10,\n,2,,20.25,\n,3,,30,\n",
    "separator after the header only": "x,y,\n" + ROWS,
    "separator after the rows only": "x,y\n" + ROWS.replace("\n", ",\n"),
    "separator after one row": PLAIN.replace("20.25", "20.25,"),
    "index from pandas": ",x,y\n0,1.5,10\n1,2,20.25\n2,3,30\n",
    "aligned": "  x    y\n  1.5  10 \n  2    20.25\n  3    30\n",
    "aligned, with decimal commas": "  x    y\n  1,5  10\n  2    20,25\n  3    30\n",
    "aligned by numpy": "# " + PLAIN.replace(",", " "),
    "aligned, with a rule": "Site A, 2024\n\nx    y\n---------\n" + ROWS.replace(",", "   "),
    "field formats": "# Gauge 7\nx\ty\n14n\t14n\n" + ROWS.replace(",", "\t"),
    "buoy": "#x   y\n#yr  degT\n" + ROWS.replace(",", "  "),
    "agency comments": '# Means of x, y and "z\n#\n# data_fields: x y\n' + ROWS.replace(",", " "),
    "row names from R": '"x" "y"\n"1" 1.5 10\n"2" 2 20.25\n"3" 3 30\n',
    "words as row names": '"x";"y"\n"Fiat 128";1,5;10\n"Volvo";2;20,25\n"Lotus";3;30\n',
    "header again": PLAIN.replace("2,", "Restart\n\nx,y\n2,").replace("x,y", "Restart\nx,y", 1),
    "spaces": PLAIN.replace(",", " , "),
    "spaces before quotes": '"x", "y"\n"1.5", "10"\n"2", "20.25"\n"3", "30"\n',
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(name, write, read):
    path = write(SAVED[name])
    assert read(path) == CLEAN
    assert read(path, "y") == {"y": CLEAN["y"]}
    assert scan(path).columns(["x"]) == ["x", "y"]
    assert [name.strip("# ") for name in scan(path).numeric_columns()] == ["x", "y"]


def test_columns_aligned_with_spaces(write, read):
    assert read(write("  x    y\n  1.5  10 \n  2    20.25\n  3    30\n"), delimiter=" ") == CLEAN


def test_one_column_with_decimal_commas(write, read):
    assert read(write("y\n1,5\n2,25\n"), "y") == {"y": [1.5, 2.25]}


def test_decimal_commas_are_no_separators(write):
    assert scan(write("x;g;z\n1,5;a;2,5\n3,5;b;4,5\n")).columns() == ["x", "g", "z"]


def test_a_data_row_is_no_header(write):
    path = write("a,1.5,2\nb,3,4\n")
    with pytest.raises(ValueError, match="header_line="):
        scan(path).columns()
    assert scan(path, header_line=1).columns() == ["a", "1.5", "2"]
    assert scan(write("g,2019,2020\na,1,2\n")).numeric_columns() == ["2019", "2020"]


def test_names_keep_the_callers_spelling(write, read):
    path = write("X , Y,Other\n1,2,3\n")
    assert read(path) == {"x": [1], "y": [2]}
    assert scan(path).columns(["y"]) == ["X", "y", "Other"]


def test_an_exact_name_wins(write, read):
    assert read(write("X,x,y\n1,2,3\n")) == {"x": [2], "y": [3]}


def test_numbers_as_names(write, read):
    assert read(write("g,2019,2020\na,1,2\nb,3,4\n"), "g", "2020") == {"g": ["a", "b"], "2020": [2, 4]}


@pytest.mark.parametrize("content", ["x,y\n", "x,y", "x,y\nm,s\n", "x,y\n,\n"])
def test_a_header_alone_is_refused(content, write, read):
    with pytest.raises(ValueError, match="no data rows in .*data.csv"):
        read(write(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y,note\n10,1,\n20,3,\n1,250,2,\n", "line 4: 4 field.*skip_ragged"),
        ("x,y,note\n10,1,\n1,250,2,\n1,300,2,\n", "line 3: 4 field"),
        ("x,y,\n10,1\n1,250,2\n20,3\n", "line 3: 3 field"),
        ("x,y\n1,5,0\n2,6,1\n", "line 2: 3 field.*names=.*header_line=1"),
        ('"x","y"\n"2024-01-01",5,0\n"2024-01-02",6,1\n', "names="),
        ('"x","y"\n"1","5","0"\n"2","6","1"\n', "names="),
        ('"x","y","note"\n"1",5,0,\n"2",6,1,\n', "names="),
        ("x y z\n1 2 3\n4   6\n7 8 9\n", "line 3: 2 field.*spaces"),
        ("x y Wind speed\n1 2 3\n4 5 6\n", "names="),
        ("g,x,y\na,1,2\na\nb,3,4\nExported today\n", "line 5: .*does not look like data"),
        ("x,y,z\n1,2,3\n4,5\n6,7", "line 4: .*cut"),
        ("z,y,x\n1,2,3\n4,5,6\nCount,2\n", "line 4: .*does not look like data"),
        ("x,y\n" + ROWS * 100 + "y,x\n" + ROWS, "line 302: .*another header"),
        ("Title\n\nx,yy\n1,2\n", "unknown column 'y'; did you mean 'yy'"),
        ("", "empty"),
        (ROWS, "no line of column names"),
        ("y,x\n" + PLAIN, "line 1: this or line 2 .* header_line="),
        ("x,y\n1,oops\n" + ROWS, "line 2: 'oops'"),
        ("x,y\nERR,ERR\n" + ROWS, "line 2: 'ERR'.*na_values.*unit_lines="),
        ("g,x,y\na,,m\na,1,2\na,3,4\n", "line 2: 'm'"),
    ],
)
def test_refusals(content, message, write, read):
    with pytest.raises(ValueError, match=message):
        read(write(content))


def test_skip_ragged_is_advised_only_for_a_few_rows(write, read):
    with pytest.raises(ValueError, match="names=") as error:
        read(write("x,y\n" + "1,2\n3,4,5\n" * 20))
    assert "skip_ragged=" not in str(error.value)
    with pytest.raises(ValueError, match="names="):
        read(write("x,y\n1,2\n" + "3,4,5\n" * 20), skip_ragged=True)


def test_rows_may_omit_their_last_fields(write, read):
    path = write("x,y,volts\n1,2\n3,4,12.1\n5,6\n")
    assert read(path, "y", "volts") == {"y": [2, 4, 6], "volts": [None, 12.1, None]}


def test_a_measurement_file_with_segments(write, read):
    segment = "Channels\t2\t\t\nTime\t10:0{0}:00\t10:0{0}:00\t\nEnd\t\t\t\nX_Value\tx\ty\tComment\n"
    rows = "".join(f"\t{i},5\t{i}\n" for i in range(30))
    path = write(
        "Separator\tTab\nDecimal_Separator\t,\n\t\n"
        + segment.format(1)
        + rows
        + segment.format(2)
        + rows[:-1]
    )
    assert read(path) == {"x": [i + 0.5 for i in range(30)] * 2, "y": [*range(30)] * 2}
    assert scan(path).columns() == ["X_Value", "x", "y", "Comment"]


def test_twins_are_numbered_as_by_pandas(write, read):
    path = write("Title\nT,T,T.1,T\n1,2,3,4\n")
    assert scan(path).columns() == ["T", "T.2", "T.1", "T.3"]
    assert read(path, "T.3", "T") == {"T.3": [4], "T": [1]}
    assert read(path, "T.2") == {"T.2": [2]}


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("top", ["", "# made in 2024\n", "Export\n\n", "a,b\n"])
def test_names_for_a_file_without_them(top, delimiter, write, read):
    assert read(write((top + ROWS).replace(",", delimiter)), names=["x", "y"]) == CLEAN


def test_names_keep_a_first_row_of_gaps_and_must_fit(write, read):
    assert read(write("NA,NA\n" + ROWS), names=["x", "y"])["y"] == [None, *CLEAN["y"]]
    assert read(write("a,b\n1,5,0\n2,6,1\n"), names=["", "x", "y"], header_line=1) == {
        "x": [5, 6],
        "y": [0, 1],
    }
    with pytest.raises(ValueError, match="3 names for 2 field"):
        read(write(ROWS), names=["x", "y", "z"])
    with pytest.raises(ValueError, match="3 field"):
        read(write("1,2,3\n4,5,6\n"), names=["x", "y"])


def test_unit_lines_count_blank_lines(write, read):
    assert read(write("x,y\n,\n" + ROWS), unit_lines=1) == CLEAN


def test_options_place_the_header_and_the_data(write, read):
    assert read(write("y,x\n" + PLAIN), header_line=2) == CLEAN
    assert read(write("x,y\nfurlongs,fortnights\n" + ROWS), unit_lines=1) == CLEAN


TITLES = [
    "Report",
    "",
    "x",
    "y vs x",
    "Serial|123",
    "Site|North",
    "y|in metres",
    "a;b,c",
    "2024-01-05",
    '5" pipe',
]


def test_header_finding_is_right_or_refuses(write, read):
    rng = random.Random(0)
    answered = 0
    for _ in range(250):
        delimiter = rng.choice(",;\t|")
        names = rng.sample(["x", "y", "g", "z"], rng.randint(2, 4))
        columns = {name: [rng.randint(-99, 99) / 4 for _ in range(6)] for name in names}
        if "g" in names:
            columns["g"] = rng.choices(["x", "y", "m", "007"], k=6)
        rows = [[str(cell) for cell in row] for row in zip(*columns.values(), strict=True)]
        rows = rows[: rng.randint(2, 6)]
        titles = [title.split("|") for title in rng.sample(TITLES, rng.randint(0, 3))]
        if rng.random() < 0.5:
            titles = [title + [""] * (len(names) - len(title)) for title in titles]
        units = [rng.choices(["m", "ppb", "%", "cubits"], k=len(names)) for _ in range(rng.randint(0, 2))]
        content = rng.choice(["\n", "\r\n"]).join(map(delimiter.join, [*titles, names, *units, *rows]))
        if delimiter != "," and rng.random() < 0.5:
            content = content.replace(".", ",")
        numeric = [name for name in names if name != "g"]
        wanted = rng.sample(numeric, rng.randint(1, len(numeric)))
        try:
            found = read(write(content), *wanted)
        except ValueError:
            continue
        assert found == {name: columns[name][: len(rows)] for name in wanted}, content
        answered += 1
    assert answered > 125
