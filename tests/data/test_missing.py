"""Codes for missing values mean the same in every kind of input."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import same

import fastreg as fr

ROW = np.arange(60)
CODED = ROW % 4 == 0
DATA = pd.DataFrame({"y": np.sin(ROW), "x": np.cos(ROW)})
DAYS = pd.Series(np.datetime64("2024-01-01", "s") + ROW % 4 * np.timedelta64(1, "D"))


@pytest.fixture(params=["pandas", "arrow", "parquet", "csv"])
def given(request, tmp_path):
    def convert(data):
        if request.param in ("pandas", "arrow"):
            return data if request.param == "pandas" else pa.table(data)
        path = tmp_path / f"data.{request.param}"
        getattr(data, f"to_{request.param}")(path, index=False)
        return path

    return convert


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (2**60 + 1 + ROW % 4, 2**60 + 1),
        (2**60 + 1 + ROW % 4, str(2**60 + 1)),
        (np.where(CODED, 2**63 - 1, ROW), 2**63 - 1),
        ([Decimal("-99.99") if row % 4 == 0 else Decimal(row) for row in range(60)], -99.99),
        (DAYS.astype(str).mask(CODED, "0000-00-00"), "0000-00-00"),
        (DAYS, "2024-01-01"),
    ],
)
def test_a_code_drops_its_own_rows_and_no_others(given, values, code):
    data = DATA.assign(x=values)
    fit = fr.ols("y ~ x", given(data), na_values=[code, 10**400, np.inf, -1e30, 0.12345])
    assert fit.nobs == 45
    same(fit, fr.ols("y ~ x", data[~CODED]), 1e-9)


def test_a_coded_date_is_the_missing_key(given):
    fit = fr.ols("y ~ x", given(DATA.assign(day=DAYS)), by="day", na_values=["2024-01-01"])
    same(fit[None], fr.ols("y ~ x", DATA[CODED]))


def test_a_masked_array_keeps_its_own_mask():
    x = np.ma.array(np.where(CODED, -999, DATA.x))
    assert fr.ols(DATA.y, x, na_values=np.array(-999)).nobs == 45
    assert not x.mask.any()
    x[1] = np.ma.masked
    assert fr.ols(DATA.y, x, na_values=[-999]).nobs == 44
    assert x.mask.sum() == 1


def test_bytes_are_not_taken_for_a_list_of_numbers():
    with pytest.raises(TypeError, match="numbers and words"):
        fr.ols("y ~ x", DATA, na_values=b"NA")
