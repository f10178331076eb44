"""The addresses that kernels are given, against NumPy's own."""

import numpy as np
import pytest

from fastreg.engine.column_tables import table_of
from fastreg.engine.design import Block
from fastreg.kernels.load.columns import ADDRESS, STRIDE


@pytest.mark.parametrize("seed", range(20))
def test_each_column_of_any_mixture_of_blocks(seed):
    random = np.random.default_rng(seed)
    shapes = [(), (0,), (1,), (2,), (10,), (11,), (2, 3), (3, 0)]
    arrays = [np.zeros((6, *shapes[pick]), order="CF"[pick % 2]) for pick in random.integers(0, 8, 7)]
    arrays = [each[..., :: random.choice([1, -1])] for each in arrays]
    columns = [each[(slice(None), *place)] for each in arrays for place in np.ndindex(each.shape[1:])]
    table = table_of([None, *map(Block, arrays)])
    assert table[1:, [ADDRESS, STRIDE]].tolist() == [[each.ctypes.data, each.strides[0]] for each in columns]
