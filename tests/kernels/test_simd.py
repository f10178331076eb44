"""Each SIMD operation beside a scalar one: NumPy's, or exact arithmetic.

A kernel returns many results at once, because compiling takes far longer than running.
"""

import operator
from fractions import Fraction

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastreg.kernels import simd
from fastreg.kernels.simd import LANES, Vec, span, vecs, wides
from fastreg.kernels.simd.staging import BOUNDS_CHECKED

compiled = numba.njit(error_model="numpy")
exact = np.vectorize(Fraction, [object])
UNTOUCHED = -77.0
OFFSETS = range(LANES + 1)
COUNTS = [*range(LANES + 3), 2**40]
SPECIAL = [0.0, -0.0, 1.0, -1.5, 0.1, 5e-324, 1e-200, 1.7e308, np.inf, -np.inf, np.nan]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def ordinary(random, *shape):
    return random.normal(size=shape) * 2.0 ** random.integers(-30, 30, shape)


def assert_same_bits(got, want, name=""):
    """Tells 0 from -0, but not one NaN from another."""
    got, want = (np.where(np.isnan(each), np.nan, each) for each in np.broadcast_arrays(got, want))
    assert_array_equal(got.view(np.int64), want.view(np.int64), name)


def operand_pairs(random):
    """Vectors that hold every pair of special values, and then some ordinary ones."""
    grid = np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1))
    values = np.hstack([grid, ordinary(random, 2, 256 - grid.shape[1])])
    return np.ascontiguousarray(values.reshape(2, -1, LANES).swapaxes(0, 1))


@compiled
def store_all(out, results):
    for place, result in enumerate(results):
        vecs(span(out))[place] = result


def arithmetic(a, b):
    changed = a * 1.0
    changed += b
    changed *= a
    changed -= 2
    changed /= b
    with_vectors = (a + b, a - b, a * b, a / b, -a, abs(a), changed)
    return (*with_vectors, a + 0.3, 3 + a, a - 3, 3 - a, a * 0.3, 3 * a, a / 3, 0.3 / a)


def conditions(a, b):
    low, high = a < b, a > 0.5
    return low, a <= b, a > b, a >= b, a == b, high, operator.lt(0.5, a), low & high, low | high, ~low


compiled_arithmetic, compiled_conditions = compiled(arithmetic), compiled(conditions)


def test_arithmetic(random):
    @compiled
    def kernel(operands, out):
        store_all(out, compiled_arithmetic(vecs(span(operands))[0], vecs(span(operands))[1]))

    for operands in operand_pairs(random):
        with np.errstate(all="ignore"):
            want = np.array(arithmetic(*operands))
        got = np.empty_like(want)
        kernel(operands, got)
        assert_same_bits(got, want)


def test_comparisons_and_masks(random):
    @compiled
    def kernel(operands):
        a, b = vecs(span(operands))[0], vecs(span(operands))[1]
        masks = (*compiled_conditions(a, b), a != b, simd.is_nan(a))
        return [(simd.lane_bits(mask), simd.any_lane(mask)) for mask in masks]

    for operands in operand_pairs(random):
        a, b = operands
        masks = [*conditions(a, b), (a < b) | (a > b), np.isnan(a)]
        assert kernel(operands) == [(mask @ 2 ** np.arange(LANES), mask.any()) for mask in masks]


def test_functions_of_each_lane(random):
    @compiled
    def kernel(operands, out):
        a, b = vecs(span(operands))[0], vecs(span(operands))[1]
        choices = (simd.select(a < b, a, b), simd.select(a < b, 2, 0.5))
        extremes = (simd.smaller(a, b), simd.larger(a, b), simd.smaller(a, 0.5), simd.larger(a, 0.5))
        splats = (simd.splat(operands[0, 1]), simd.splat(-3), simd.splat(np.float32(0.1)), simd.splat(a))
        store_all(out, (*choices, *extremes, *splats, simd.sqrt(a), simd.lane_numbers()))
        return [simd.lane(a, index) for index in range(LANES)]

    for operands in operand_pairs(random):
        a, b = operands
        with np.errstate(invalid="ignore"):
            want = [np.where(a < b, a, b), np.where(a < b, 2, 0.5)]
            want += [list(map(min, b, a)), list(map(max, b, a)), np.fmin(a, 0.5), np.fmax(a, 0.5)]
            want += [a[1], -3.0, float(np.float32(0.1)), a, np.sqrt(a), np.arange(LANES)]
        got = np.empty((len(want), LANES))
        assert_same_bits(kernel(operands, got), a)
        assert_same_bits(got, np.array(np.broadcast_arrays(*want)))


def test_rounding_and_reductions(random):
    @compiled
    def kernel(operands, out):
        a, b = vecs(span(operands))[0], vecs(span(operands))[1]
        fused = (simd.fma(a, b, -(a * b)), simd.fma(a, 0.1, 3))
        parts = (simd.mantissa(abs(a)), simd.exponent(abs(a)))
        store_all(out, (*fused, *parts, simd.total(a), simd.smallest(a), simd.largest(a)))

    for operands in ordinary(random, 50, 2, LANES):
        a, b = operands
        fused = [exact(a) * exact(b) - exact(a * b), exact(a) * Fraction(0.1) + 3]
        fraction, power = np.frexp(abs(a))
        total = a
        while len(total) > 1:
            total = total[::2] + total[1::2]
        want = np.array(np.broadcast_arrays(*fused, 2 * fraction, power - 1, total, a.min(), a.max()), float)
        got = np.empty_like(want)
        kernel(operands, got)
        assert_same_bits(got, want)


def test_bits(random):
    @compiled
    def kernel(values, words, out):
        a, word, results = vecs(span(values))[0], simd.bits(span(words))[0], simd.bits(span(out))
        results[0] = simd.as_bits(a)
        results[1] = simd.whole_numbers(a)
        results[2] = simd.stir(word, simd.as_bits(a))
        results[3] = scrambled(word)

    @simd.staged
    def scrambled(word: simd.Bits) -> simd.Bits:
        return word.scrambled()

    for values in ordinary(random, 20, LANES):
        words, got = random.integers(0, 2**64, LANES, np.uint64), np.empty((4, LANES), np.uint64)
        kernel(values, words, got)
        added = words + values.view(np.uint64)
        whole = values.astype(np.int64).view(np.uint64)
        assert_array_equal(
            got, [values.view(np.uint64), whole, added << 23 | added >> 41, words * 0x2545F4914F6CDD1D]
        )


def test_counting_bits(random):
    kernel = compiled(lambda flags: (simd.bits_set(flags), simd.lowest_bit(flags)))
    for shift in range(64):
        flags = (int(random.integers(2**63)) * 2 + 1 << shift) % 2**64
        assert kernel(np.uint64(flags).view(np.int64)) == (flags.bit_count(), shift)


def double_doubles(random, count):
    high = ordinary(random, count, LANES)
    return np.stack([high, high * random.uniform(-1, 1, high.shape) * 2.0**-54], axis=1)


@pytest.mark.parametrize("cancelling", [False, True])
def test_double_double_arithmetic(random, cancelling):
    for _ in range(30):
        operands, got = double_doubles(random, 2), np.empty((11, 2, LANES))
        if cancelling:
            operands[1] = operands[0] * [random.choice([-1, 1], LANES), random.uniform(-1, 1, LANES)]
        wide_arithmetic(operands, got)
        a, b = exact(operands).sum(axis=1)
        plain, both = exact(operands[1, 0]), abs(a) + abs(b)
        wanted_and_scale = [
            (a + b, both),
            (a - b, both),
            (a + plain, both),
            (a - plain, both),
            (a * b, abs(a * b)),
            (a * plain, abs(a * b)),
            (a * Fraction(0.1), abs(a) / 10),
            (-a, 0),
            (1 / a, abs(1 / a)),
            (a.sum(), abs(a).sum()),
            (a * b + a, abs(a * b) + abs(a)),
        ]
        for place, (want, scale) in enumerate(wanted_and_scale):
            assert (abs(exact(got[place]).sum(axis=0) - want) <= scale * Fraction(1, 2**103)).all(), place


@compiled
def wide_arithmetic(operands, out):
    a, b, plain = wides(span(operands))[0], wides(span(operands))[1], vecs(span(operands))[2]
    changed = a
    changed *= b
    changed += a
    sums = (a + b, a - b, a + plain, a - plain)
    results = (*sums, a * b, a * plain, a * 0.1, -a, simd.reciprocal(a), simd.wide_total(a), changed)
    for place, result in enumerate(results):
        wides(span(out))[place] = result


@pytest.mark.parametrize("cancelling", [False, True])
def test_loose_sums_of_products(random, cancelling):
    @compiled
    def kernel(operands, out):
        values = wides(span(operands))
        by_wides = by_vectors = values[0]
        for place in range(1, len(operands), 2):
            by_wides = simd.plus_product(by_wides, values[place], values[place + 1])
            by_vectors = simd.plus_product(by_vectors, values[place], vecs(values + (place + 1))[0])
        wides(span(out))[0] = simd.tidied(by_wides)
        wides(span(out))[1] = simd.tidied(by_vectors)

    for count in [1, 1, 2, 3, 10, 40]:
        operands, got = double_doubles(random, 1 + 2 * count), np.empty((2, 2, LANES))
        if cancelling:
            operands[0] = [-(operands[1::2, 0] * operands[2::2, 0]).sum(axis=0), np.zeros(LANES)]
        kernel(operands, got)
        values = exact(operands).sum(axis=1)
        for found, factors in zip(got, [values[2::2], exact(operands[2::2, 0])], strict=True):
            terms = np.vstack([values[:1], values[1::2] * factors])
            errors = abs(exact(found).sum(axis=0) - terms.sum(axis=0))
            assert (errors <= abs(terms).sum(axis=0) * Fraction(count, 2**103)).all()
            assert (abs(found[1]) <= abs(found[0]) * 2.0**-52).all()


def test_making_and_splitting_double_doubles(random):
    @compiled
    def kernel(parts, out):
        high, low = vecs(span(parts))[0], vecs(span(parts))[1]
        value, results = simd.pair(high, low), wides(span(out))
        results[0] = simd.pair(simd.leading(value), simd.trailing(value))
        results[1] = simd.keep(high > 0, value)
        results[2] = simd.wide(high)
        results[3] = simd.wide(0.1)

    for parts in double_doubles(random, 20):
        parts[1] *= 2**20  # so that rounding changes the leading part
        got, value, zero = np.empty((4, 2, LANES)), exact(parts).sum(axis=0), np.zeros(LANES)
        kernel(parts, got)
        assert_array_equal(got[0, 0], value.astype(float))
        assert_array_equal(exact(got[0]).sum(axis=0), value)
        assert_array_equal(got[1:], [parts * (parts[0] > 0), [parts[0], zero], [zero + 0.1, zero]])


def test_ticks_keep_every_digit(random):
    @compiled
    def kernel(ticks, out):
        wides(span(out))[0] = simd.widen_ticks(vecs(span(ticks))[0])

    edges = [-(2**63), 1 - 2**63, 2**63 - 1, 0, -1, 2**32, 2**53 + 1, -(2**32) - 1]
    scattered = random.integers(-(2**63), 2**63, 128) >> np.arange(128) // 2
    for ticks in np.append(edges, scattered).reshape(-1, LANES):
        got, present = np.empty((2, LANES)), ticks != -(2**63)
        kernel(ticks, got)
        assert_array_equal(np.isnan(got[0]), ~present)
        assert_array_equal(got[0, present], ticks[present].astype(float))
        assert exact(got[:, present]).sum(axis=0).tolist() == ticks[present].tolist()


def test_spans_read_and_write_each_type_at_every_byte():
    @compiled
    def kernel(memory, offset, out):
        raw = simd.bytes_at(simd.address(span(memory)), 0, len(memory)) + offset
        vecs(span(out))[0] = vecs(raw)[1]
        simd.prefetch(simd.address(raw))
        simd.prefetch(0)
        read = (raw[3], simd.doubles(raw)[1], simd.floats(raw)[2], (simd.integers(raw) + 3)[-1])
        simd.doubles(raw)[0] = 0.1
        simd.floats(raw)[2] = 0.1
        simd.as_bytes(vecs(raw))[12] = 200
        simd.integers(raw)[2] = -5
        return read, simd.address(wides(raw) + 1), simd.load_shared(simd.integers(span(memory)) + 15)

    for offset in range(9):
        memory, vector = (np.arange(160) % 60).astype(np.uint8), np.empty(LANES)
        before = memory[offset : offset + 128].copy()
        read, beyond, shared = kernel(memory, offset, vector)
        assert read == (before[3], before.view("f8")[1], before.view("f4")[2], before.view("i8")[2])
        assert_array_equal(vector, before.view("f8")[LANES : 2 * LANES])
        assert (beyond, shared) == (memory.ctypes.data + offset + 16 * LANES, memory.view("i8")[15])
        before.view("f8")[0] = before.view("f4")[2] = 0.1
        before[12] = 200
        before.view("i8")[2] = -5
        assert_array_equal(memory[offset : offset + 128], before)


@compiled
def move_some(doubles, floats, count, loaded, stored):
    store_all(loaded, (simd.load_some(span(doubles), count), simd.load_floats(span(floats), count)))
    simd.store_some(span(stored), simd.lane_numbers(), count)


@pytest.mark.parametrize("count", COUNTS)
def test_partial_loads_and_stores(random, count):
    """The arrays end at the count, so that checked bounds would notice an access beyond it."""
    doubles, used = ordinary(random, 3 * LANES), min(count, LANES)
    floats = doubles.astype(np.float32)
    for offset in OFFSETS:
        part = slice(offset, offset + used)
        loaded, stored = np.empty((2, LANES)), np.full(3 * LANES, UNTOUCHED)
        move_some(doubles[part], floats[part], count, loaded, stored[part])
        assert_same_bits(loaded, np.pad([doubles[part], floats[part]], [(0, 0), (0, LANES - used)]))
        assert_array_equal(stored[part], range(used))
        assert (np.delete(stored, part) == UNTOUCHED).all()


@pytest.mark.skipif(not BOUNDS_CHECKED, reason="needs NUMBA_BOUNDSCHECK=1")
@pytest.mark.parametrize("short", range(3))
def test_a_partial_access_beyond_its_array_is_caught(short):
    doubles, floats, stored = (np.zeros(3 - (place == short), kind) for place, kind in enumerate("dfd"))
    with pytest.raises(IndexError, match="span out of bounds"):
        move_some(doubles, floats, 3, np.empty((2, LANES)), stored)


def test_gather_and_transpose(random):
    @compiled
    def kernel(square, offsets, out):
        vecs(span(out))[0] = simd.gather_lanes(span(square) + LANES, span(offsets))
        simd.transpose(vecs(span(square)))

    for offset in OFFSETS:
        square = ordinary(random, offset + LANES**2)[offset:].reshape(LANES, LANES)
        before, gathered = square.copy(), np.empty(LANES)
        offsets = random.integers(-LANES, LANES**2 - LANES, LANES)
        kernel(square, offsets, gathered)
        assert_array_equal(gathered, before.ravel()[LANES + offsets])
        assert_array_equal(square, before.T)


@compiled
def load_columns(out, spacing, memory, rows, stride, size, count):
    simd.load_square(vecs(span(out)), spacing, span(memory), span(rows), stride, size, count)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("count", COUNTS)
def test_loading_rows_as_columns(random, dtype, count):
    used = min(count, LANES)
    for offset in OFFSETS:
        table = ordinary(random, 11, offset + used).astype(dtype)
        rows = np.append(random.integers(0, 11, LANES - 1), 10)
        spacing = 1 + offset % 3
        got, want = np.full((2, LANES * spacing, LANES), UNTOUCHED)
        memory = table.ravel()[offset:].view(np.uint8)
        load_columns(got, spacing, memory, rows, table.strides[0], table.itemsize, count)
        want[::spacing][:used] = table[rows, offset:].T
        assert_array_equal(got, want)


def test_finding_clear_flags(random):
    kernel = compiled(lambda flags, wanted, count: simd.clear_flags(span(flags), wanted, count))
    for count in range(1, 70):
        flags = random.choice(np.array([0, 1, 15, 128, 254, 255], np.uint8), 64 + count)[count:]
        for wanted in (1, 15, 128, 255):
            lacking = np.flatnonzero(flags[:count] & wanted != wanted).tolist()
            assert kernel(flags, wanted, count) % 2**64 == sum(1 << place for place in lacking)


def test_staged_loops_branches_and_indices(random):
    @simd.staged
    def staged_sum(values: simd.Span[Vec], count: simd.Int) -> Vec:
        total = simd.Variable(simd.splat(0.0))
        with simd.repeat(count) as step, simd.when(step & 3, "!=", 1):
            total.set(total.get() + values[((step >> 1) * 3 + 1).at_most(9)])
        return total.get()

    @compiled
    def kernel(values, count, out):
        vecs(span(out))[0] = staged_sum(vecs(span(values)), count)

    values, got = ordinary(random, 10, LANES), np.empty(LANES)
    for count in range(12):
        kernel(values, count, got)
        chosen = [values[min(step // 2 * 3 + 1, 9)] for step in range(count) if step % 4 != 1]
        assert_array_equal(got, sum(chosen, np.zeros(LANES)))
