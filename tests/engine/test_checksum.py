import numpy as np
import pytest

from fastreg.engine.checksum import _hash_sum, checksum

CUBE = np.random.default_rng(0).integers(-99, 99, (5, 40, 3))


def by_the_definition(array):
    total = 0
    words = array.astype(np.float64 if array.dtype.kind == "f" else np.int64).ravel().view(np.uint64)
    for position, word in enumerate(words.tolist()):
        mixed = (word + position * 0x9E3779B97F4A7C15) % 2**64
        for _ in range(2):
            mixed = (mixed ^ mixed >> 32) * 0x2545F4914F6CDD1D % 2**64
        total += mixed ^ mixed >> 32
    return total % 2**64


@pytest.mark.usefixtures("tiny_thresholds")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", ">f8"])
def test_layout_does_not_matter(dtype):
    cube = CUBE.astype(dtype)
    records = np.zeros(cube.shape, [("flag", "i1"), ("value", dtype)])
    records["value"] = cube
    layouts = [
        cube,
        cube.copy("F"),
        cube[::-1, :, ::-1].copy()[::-1, :, ::-1],
        cube.repeat(2, axis=2)[:, :, ::2],
        cube.transpose(1, 0, 2).copy().transpose(1, 0, 2),
        records["value"],
    ]
    assert {_hash_sum(each) for each in layouts} == {by_the_definition(cube)}
    assert checksum([np.broadcast_to(cube[0], cube.shape)]) == checksum([np.tile(cube[0], (5, 1, 1))])


def test_all_nans_and_zeros_are_equal():
    assert checksum([np.array([np.nan, 0.0])]) == checksum([np.array([-np.nan, -0.0])])


def test_changes_are_noticed():
    values = np.arange(1.0, 257)
    variants = [
        [values],
        [values[::-1]],
        [-values],
        [values.reshape(2, -1)],
        [values[:9], values[9:]],
        [],
        [values[:0]],
    ]
    for place in range(1, 256):
        swapped, nudged = values.copy(), values.copy()
        swapped[[0, place]] = values[[place, 0]]
        nudged[place] = np.nextafter(values[place], 0)
        variants += [[swapped], [nudged]]
    assert len({checksum(each) for each in variants}) == len(variants)
