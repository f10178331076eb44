import json

import numpy as np
import pytest

from fastreg.na_values import NaValues


def test_an_empty_list_vouches_and_none_does_not():
    assert NaValues.of([]).trusts("x") and NaValues.of({"x": []}).trusts("x")
    assert not NaValues.of(None).trusts("x") and not NaValues.of({"y": []}).trusts("x")


def test_codes_survive_saving():
    codes = NaValues.of([]) | NaValues.of({"x": [np.float32(-99.9), np.int64(2**63 - 1), "off"]})
    assert codes.codes("x") == (-99.9, 2**63 - 1, "off")
    assert NaValues.from_json(json.loads(json.dumps(codes.to_json()))) == codes


def test_spellings():
    assert {"-200", "-200,00", "-9.9", "-9,90"} <= set(NaValues.of([-200, "-9.9"]).words("x"))
    assert NaValues.of("007").words("x") == ["007"]


@pytest.mark.parametrize("code", ["-200,-999", "-200 -999", "99;999", "99, 999", "9,99,999"])
def test_several_numbers_in_one_word_are_refused(code):
    with pytest.raises(ValueError, match="as one word"):
        NaValues.of(code)


@pytest.mark.parametrize("code", ["-200,0", "9,999,999", "9 999", "0000-00-00 00:00"])
def test_one_value_with_marks_is_a_word(code):
    assert NaValues.of(code).words("x") == [code]
