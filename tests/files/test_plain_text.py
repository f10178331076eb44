"""The kernel for plain delimited text, against Python's `float` and the general route."""

import numpy as np
import pytest

import fastreg as fr
from fastreg import thresholds
from fastreg.engine.text import split_plain
from fastreg.files import MISSING_WORDS

pytestmark = pytest.mark.usefixtures("tiny_thresholds")


def split(text, width=1, numbers=(0,), texts=(), delimiter=",", decimal=".", missing=MISSING_WORDS):
    fields = split_plain(memoryview(text.encode()), width, numbers, texts, delimiter, decimal, missing)
    return fields and [fields[position].to_pylist() for position in sorted(fields)]


def test_numbers_are_correctly_rounded():
    random = np.random.default_rng(0)
    values = random.normal(size=20_000) * 10.0 ** random.integers(-220, 220, 20_000)
    cells = [*map(repr, values[np.abs(np.log10(np.abs(values)) - 18) > 8].tolist())]
    cells += [f"{value:.{places}f}" for value in random.normal(size=2000) for places in (0, 1, 4, 9, 17)]
    cells += ["-0", "0e0", ".5", "5.", "1E+3", "0.000000000000000000000123", "000000000000000000000007"]
    (found,) = split("\n".join(cells) + "\n")
    assert np.array(found).tobytes() == np.array([*map(float, cells)]).tobytes()


def test_numbers_beside_a_tie_are_right_or_left_alone():
    cells = [str(2**power + 2 ** (power - 53) + step) for power in range(53, 59) for step in (-1, 0, 1)]
    cells += ["1e23", "4503599627370497.5", "4503599627370496.51", "2.2250738585072011e-308"]
    found = {cell: split(cell + "\n") for cell in cells}
    assert all(value in (None, [[float(cell)]]) for cell, value in found.items())
    assert found[str(2**53 + 1)] is None and found[str(2**58 + 33)] == [[2.0**58 + 64]]


def test_text_gaps_and_marks():
    text = 'a b;1,5;x;NA\r\n"c;d";;"y";-2\r\n;"NA";;3e1\n'
    labels, first, second = split(text, 4, [1, 3], [0], ";", ",")
    assert labels == ["a b", "c;d", ""]
    np.testing.assert_array_equal([first, second], [[1.5, np.nan, np.nan], [np.nan, -2, 30]])


@pytest.mark.parametrize(
    "line",
    [
        "1", "1,a,2", "", "1 ,a", "+1,a", "-,a", ".,a", "1e,a", "1e999,a", "1.2.3,a", "inf,a", "NAb,a",
        '"1",a', '1,a"b', '1,"a""b"', '1,"a\nb"', '1,"a', "1,a\r2,b", "1234567890123456789,a",
        "\0NA,a",
    ],
)  # fmt: skip
def test_anything_unusual_is_left_to_the_general_route(line):
    assert split("1.25,a\n" * 9, 2, [0], [1])
    assert split("1.25,a\n" * 9 + line + "\n", 2, [0], [1]) is None


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("codes", [None, [-9], ["void"]])
def test_both_routes_give_one_fit(write, monkeypatch, codes):
    random = np.random.default_rng(0)
    cells = random.normal(size=(400, 2)).astype(str)
    cells[random.integers(0, 400, 12), 1] = ["", "NA", " 3", str(codes[0]) if codes else "4"] * 3
    keys = random.choice(["a", '"b"', " a", "é", "", "a long name of a sensor"], 400)
    path = write("g,x,y\n" + "\n".join(map(",".join, np.c_[keys, cells])))
    fast = fr.ols("y ~ x", path, by="g", na_values=codes).tidy()
    monkeypatch.setattr(thresholds, "PLAIN_TEXT_BYTES", 1 << 20)
    monkeypatch.setattr(thresholds, "HASHED_TEXT_ROWS", 1 << 20)
    assert len(fast) == 10 and fast.equals(fr.ols("y ~ x", path, by="g", na_values=codes).tidy())


@pytest.mark.usefixtures("small_blocks")
def test_a_wide_file_has_the_kinds_of_a_narrow_one(write, read):
    columns = {f"s{number}": [f"{row * number}.5" for row in range(30)] for number in range(20)} | {
        "late": [""] * 15 + ["word"] * 15,
        "few": ["1"] * 3 + [""] * 27,
        "blank": [""] * 30,
        "long": [str(2**60 + row) for row in range(30)],
        "day": [f"2025-01-{row + 1:02}" for row in range(30)],
    }
    path = write("\n".join(map(",".join, [columns, *zip(*columns.values(), strict=True)])))
    wide = read(path, *columns)
    for name in columns:
        assert [None if each != each else each for each in read(path, name)[name]] == wide[name]
    assert fr.scan(path).numeric_columns() == [*list(columns)[:20], "few", "long"]
