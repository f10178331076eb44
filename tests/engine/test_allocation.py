import numpy as np
import pytest

from fastreg.engine.allocation import aligned, paged


@pytest.mark.parametrize("shape", [0, 1, (0, 3), (7, 3), (1 << 15, 9)])
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_arrays_are_as_numpys_but_for_their_start(shape, dtype):
    want = np.zeros(shape, dtype)
    for got in (aligned(shape, 64, dtype, np.zeros), paged(shape, dtype, np.zeros)):
        np.testing.assert_array_equal(got, want, strict=True)
        assert got.flags.c_contiguous and got.flags.writeable


def test_the_starts():
    assert [aligned(size).ctypes.data % 64 for size in range(1, 20)] == [0] * 19
    assert paged((1 << 15, 9)).ctypes.data % 2**21 == 0
