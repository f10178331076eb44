import math

import pytest

from fastreg.files import scan


def column(*cells, name="x", delimiter=","):
    return f"{name}{delimiter}i\n" + "".join(f"{cell}{delimiter}{i}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize("padding", ["", " "])
def test_missing_words_and_infinity(padding, write, read):
    cells = ["1", "NA", "NaN", "NAN", "N/A", "null", "#N/A", "", "Inf", "-inf", "+1e3"]
    path = write(column(*(padding + cell for cell in cells)))
    assert read(path, "x")["x"] == [1, *[None] * 7, math.inf, -math.inf, 1000]


def test_na_values_are_numbers_or_words(write, read):
    path = write(column("-200", "-200,00", "2,5", "off", "-2e2", delimiter=";"))
    assert read(path, "x", na_values=[-200, "off"])["x"] == [None, None, 2.5, None, None]
    assert read(write(column("-9.90", "1")), "x", na_values="-9.9")["x"] == [None, 1]


def test_keys_stay_text(write, read):
    path = write(column("007", "7", " 7 ", "", "NA", "1.0", name="g"))
    assert read(path, "g")["g"] == ["007", "7", "7", None, "NA", "1.0"]
    assert read(path, "g", na_values=["NA", "007", 1])["g"] == [None, "7", "7", None, None, None]
    assert read(write(column("007", "", "NA", name="f")), "f")["f"] == ["007", None, None]


def test_labels_that_look_alike_are_one_label(write, read):
    path = write(column("São Paulo", "Sa\u0303o Paulo", "São\xa0Paulo", "", name="g"))
    assert read(path, "g")["g"] == [*["São Paulo"] * 3, None]


def test_predictors_can_be_text_or_boolean(write, read):
    assert read(write(column("N", " S", "NA", "4WD")), "x")["x"] == ["N", "S", None, "4WD"]
    assert read(write(column("TRUE", "false", "", "True")), "x")["x"] == [True, False, None, True]
    assert read(write(column("TRUE", "false", name="y")), "y")["y"] == [1.0, 0.0]


def test_large_integers_keep_their_digits(write, read):
    stamp = 1_700_000_000_000_000_001
    for padding in ("", " "):
        path = write(column(stamp, padding + "NA", stamp + 1, -1))
        assert read(path, "x", na_values=[-1])["x"] == [stamp, None, stamp + 1, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column(1, 2, "oops", 4), r"data.csv, line 4: 'oops' in column 'x' .*na_values=\['oops'\]"),
        (column(1, "-", "-", "-", "-", 2), "line 3: '-'"),
        (column("true", "false", "maybe"), "line 4: 'maybe'"),
        (column("5%", "6%"), "line 2: '5%'"),
        (column('"1,234.5"', 2), "thousands=','"),
        (column('"1,234"', 2), "thousands=','.*decimal=','"),
        (column("1.234", "987", delimiter=";"), "line 2: '1.234'.*decimal= or thousands="),
        (column("1,234", "987", delimiter="\t"), "line 2: '1,234'.*decimal= or thousands="),
        (column("1,5", "1.234", delimiter=";"), "line 3: '1.234'.*thousands='.'"),
        (column("1,5", "2,5", "3.5", delimiter=";"), "line 4: '3.5'.*decimal="),
    ],
)
def test_refusals(content, message, write, read):
    with pytest.raises(ValueError, match=message):
        read(write(content), "x")


def test_a_response_cannot_be_text(write, read):
    with pytest.raises(ValueError, match="line 2: 'low' in column 'y' is not a number"):
        read(write(column("low", "high", name="y")), "y")


def test_options_settle_the_marks(write, read):
    path = write(column("1.234", "987", delimiter=";"))
    assert read(path, "x", decimal=".")["x"] == [1.234, 987]
    assert read(path, "x", thousands=".")["x"] == [1234, 987]
    assert read(write(column("1 234,5", "−2", delimiter=";")), "x", thousands=" ")["x"] == [1234.5, -2]


def test_another_column_settles_the_mark(write, read):
    assert read(write("x;z\n1,234;0,5\n"), "x")["x"] == [1.234]


@pytest.mark.usefixtures("small_blocks")
class TestLateRows:
    def test_a_late_fraction_settles_earlier_ones(self, write, read):
        path = write(column(*[1] * 300, "1,234", *[1] * 300, "2,5", delimiter=";"))
        assert read(path, "x")["x"] == [*[1] * 300, 1.234, *[1] * 300, 2.5]

    @pytest.mark.parametrize(("cell", "value"), [("1.5", 1.5), ("north", "north"), ("true", True)])
    def test_a_column_that_starts_empty(self, cell, value, write, read):
        assert read(write(column(*[""] * 500, cell)), "x")["x"] == [*[None] * 500, value]

    @pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
    def test_a_late_word_is_placed(self, line_end, write, read):
        content = "Title\n\n" + column(*range(700), "oops", 1)
        with pytest.raises(ValueError, match="line 704: 'oops'"):
            read(write(content.replace("\n", line_end)), "x")

    def test_early_words_do_not_make_a_factor(self, write, read):
        with pytest.raises(ValueError, match="na_values="):
            read(write(column(*["warming"] * 300, *range(300))), "x")


def test_numeric_columns(write):
    path = write("g,day,a,stray,empty,ok\nu,2024-01-01,1,2,,true\nv,2024-01-02,2,?,,false\nw,,3,4,,true\n")
    assert scan(path).numeric_columns() == ["a", "stray"]


def test_codes_by_column(write, read):
    path = write("MM,mm,g,y\n9,9,9,9.0\n1,off,off,2\n")
    found = read(path, "MM", "mm", "g", "y", na_values={"mm": [9, "off"], " G": "off", "Y": [9]})
    assert found == {"MM": [9, 1], "mm": [None, None], "g": ["9", None], "y": [None, 2]}
    with pytest.raises(ValueError, match="'off' in column 'mm'"):
        read(path, "mm", "y", na_values={"y": ["off"]})
    with pytest.raises(ValueError, match="na_values has an unknown column 'yy'; did you mean 'y'"):
        read(path, "y", na_values={"yy": [9]})


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("<0.5", "a limit"),
        ("12.5 ppm", "a unit"),
        ("7 ug/m3", "a unit"),
        ("$5", "symbol"),
        ("1,234", "thousands="),
        ("2024-01-05", "a date"),
        ("5 Jan 2024", "a date"),
    ],
)
def test_readings_are_not_said_to_be_missing(cell, problem, write, read):
    with pytest.raises(ValueError, match=problem) as error:
        read(write(column(1.5, 2.5, cell, 4.5, delimiter=";")), "x")
    assert "na_values" not in str(error.value)
