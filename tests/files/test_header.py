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
    "empty rows": 'x,y\n\n1.5,10\n,\n2,20.25\n   \n3,30\n"",""\n,,,\n',
    "empty columns": ",x,,y,\n,1.5,,10,\n,2,,20.25,\n,3,,30,\n",
    "separator after the header only": "x,y,\n" + ROWS,
    "separator after the rows only": "x,y\n" + ROWS.replace("\n", ",\n"),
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
def test_a_header_alone_gives_an_empty_table(content, write, read):
    assert read(write(content)) == {"x": [], "y": []}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,x,y\n1,2,3\n", "'x' matches more than one column"),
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
