import numpy as np
import pytest
from support import fleet
from wcwidth import wcswidth

import fastreg as fr
from fastreg.results import formatting

I = np.arange(1, 21)  # noqa: E741
R_LINES = [
    "-1.1770 -0.6293  0.2330  0.5820  1.0176",
    "Intercept  0.32560    0.36342   0.896    0.383",
    "x          0.17849    0.02965   6.019 1.38e-05 ***",
    "Residual standard error: 0.7386 on 17 degrees of freedom",
    "(1 observation deleted due to missingness)",
    "Multiple R-squared:  0.6807, Adjusted R-squared:  0.6619",
    "F-statistic: 36.23 on 1 and 17 DF,  p-value: 1.38e-05",
]
R_TEST = [
    "t = 6.4623, df = 18, p-value = 4.434e-06",
    "is not equal to 0",
    " 0.6244038 0.9332385",
    "0.8359436",
]


def test_summary_has_the_numbers_that_r_prints():
    y = np.where(I == 4, np.nan, np.sin(I) + I / 5)
    text = str(fr.ols("y ~ x", {"y": y, "x": I}).summary())
    for line in R_LINES:
        assert line.split() in [each.split() for each in text.splitlines()]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([1.99, 21.533], "1.99 21.53"),
        ([1e-8, 1234.5], "1.000e-08 1.234e+03"),
        ([100000], "1e+05"),
        ([np.nan, 0], "NA 0"),
    ],
)
def test_numbers_are_spelled_as_in_r(values, text):
    assert " ".join(formatting.numbers(values)) == text


def test_korean_names_line_up(data):
    lines = fr.ols("y ~ 미세먼지농도 + b", data.rename(columns={"a": "미세먼지농도"})).summary().splitlines()
    table = lines[lines.index("Coefficients:") + 1 :][:4]
    assert len({wcswidth(line.rstrip("*. ")) for line in table}) == 1


def test_html_is_escaped(data):
    fit = fr.ols("y ~ `<b>`", data.assign(**{"<b>": data.a, "g": "<script>" + data.g}), by="g")
    for shown in (fit, fit.summary(), fit["<script>s1"], fit.t_test("<b>")):
        assert (
            "&lt;b&gt;" in shown._repr_html_()
            and "<b>" not in shown._repr_html_()
            and "<script>" not in shown._repr_html_()
        )


def test_a_batch_fits_a_screen():
    text = fr.ols("y ~ a + b", fleet(9000, 3000), by="g").summary()
    assert len(text.splitlines()) <= 30 and max(map(len, text.splitlines())) <= 100
    assert "NO_DF" in text and "more; see glance()" in text


def test_a_test_prints_like_cor_test():
    text = repr(fr.cor_test(I, np.sin(I) + I / 5))
    assert all(line in text for line in R_TEST)
