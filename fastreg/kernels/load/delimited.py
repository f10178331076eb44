"""Splitting plain delimited text into columns. Anything unusual ends the attempt.

The text ends with a line feed, which stops every loop over a field's bytes.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.simd import Span, fma, lane, span

SKIPPED, NUMBER, TEXT = range(3)  # what becomes of a field
LARGEST_POWER = 250  # of ten; beyond it, a product's last digits could underflow
LONGEST_WORD = 7  # bytes of a word for a missing value, which is packed into an integer

_LINE_FEED, _RETURN, _QUOTE, _PLUS, _MINUS, _ZERO, _E = b'\n\r"+-0e'
_LOWER_CASE = 32
_MOST_DIGITS = 18  # that an int64 always holds


@entry(reads("uint8"))
def count_lines(text: np.ndarray) -> int:
    count = 0
    for place in range(len(text)):
        count += span(text)[place] == _LINE_FEED
    return count


@inner
def _read_digits(text: Span[int], place: int, value: int) -> tuple[int, int]:
    """Append the digits at a place to a value. Also returns where they end."""
    while 0 <= text[place] - _ZERO <= 9:
        value = value * 10 + (text[place] - _ZERO)
        place += 1
    return value, place


@inner
def _nearest_float(digits: int, power: int, powers: Span[float]) -> float:
    """`digits * 10**power`, correctly rounded, or NaN if it is too near a tie to tell."""
    high = float(digits)
    low = float(digits - int(high))
    factor = powers + 2 * (power + LARGEST_POWER)
    product = high * factor[0]
    rest = lane(fma(high, factor[0], -product), 0) + (high * factor[1] + low * factor[0])
    doubt = product * 2.0**-95  # the sum of the two is good to about 2**-103
    rounded = product + (rest + doubt)
    return rounded if rounded == product + (rest - doubt) else np.nan


@inner
def _read_number(text: Span[int], start: int, mark: int, powers: Span[float]) -> tuple[float, int]:
    """A number and where it ends, or NaN."""
    is_negative = text[start] == _MINUS
    first = start + is_negative
    digits, place = _read_digits(text, first, 0)
    count = place - first
    power = 0
    if text[place] == mark:
        digits, end = _read_digits(text, place + 1, digits)
        power = place + 1 - end
        count -= power
        place = end
    while count > _MOST_DIGITS and (text[first] == _ZERO or text[first] == mark):
        count -= text[first] == _ZERO
        first += 1
    if text[place] | _LOWER_CASE == _E:
        sign = text[place + 1]
        first = place + 1 + ((sign == _MINUS) | (sign == _PLUS))
        exponent, place = _read_digits(text, first, 0)
        if not 0 < place - first <= 3:
            return np.nan, place
        power += -exponent if sign == _MINUS else exponent
    if not 0 < count <= _MOST_DIGITS or abs(power) > LARGEST_POWER:
        return np.nan, place
    return _nearest_float(digits, power, powers) * (1.0 - 2.0 * is_negative), place


@inner
def _copy_text(text: Span[int], place: int, stop: int, target: Span[int]) -> int:
    """Copy up to the byte `stop`, a quote or a line end. Returns how many bytes that is."""
    length = 0
    while True:
        byte = text[place + length]
        if (byte == stop) | (byte == _QUOTE) | (byte == _LINE_FEED) | (byte == _RETURN):
            return length
        target[length] = byte
        length += 1


@inner
def _is_listed(word: Span[int], length: int, words: np.ndarray) -> bool:
    packed = 1  # so that words of different lengths differ
    for place in range(min(length, LONGEST_WORD)):
        packed = packed << 8 | word[place]
    found = False
    for index in range(len(words)):
        found |= words[index] == packed
    return found and length <= LONGEST_WORD


@entry(
    reads("uint8"), INT, INT, reads("int64"), reads("int64"), reads("float64"),
    writes("float64", 2), writes("int32", 2), writes("uint8", 2),
)  # fmt: skip
def split_fields(
    data: np.ndarray,
    delimiter: int,
    mark: int,
    uses: np.ndarray,
    missing_words: np.ndarray,
    powers: np.ndarray,
    numbers: np.ndarray,
    offsets: np.ndarray,
    texts: np.ndarray,
) -> bool:
    """Fill a row of `numbers`, or one of `offsets` and `texts`, for each field in use. False on failure.

    The last row of `texts` takes what is not kept. `powers` has the powers of ten in double-double.
    """
    text = span(data)
    rows = numbers.shape[1]
    room = texts.shape[1]
    spare = span(texts) + len(offsets) * room
    place = 0
    for row in range(rows):
        if text[place] == _LINE_FEED or text[place] == _RETURN:
            return False
        number = span(numbers) + row
        kept = 0
        for field in range(len(uses)):
            use = span(uses)[field]
            value, end = np.nan, place
            if use == NUMBER:
                value, end = _read_number(text, place, mark, span(powers))
                number[0] = value
                number = number + rows
            if value != value:
                ends = span(offsets) + (kept * (rows + 1) + row)
                target = span(texts) + (kept * room + ends[0]) if use == TEXT else spare
                is_quoted = text[place] == _QUOTE
                length = _copy_text(text, place + is_quoted, _QUOTE if is_quoted else delimiter, target)
                end = place + is_quoted + length
                if is_quoted and text[end] != _QUOTE:
                    return False
                end += is_quoted
                if use == TEXT:
                    ends[1] = ends[0] + length
                    kept += 1
                elif use == NUMBER and not _is_listed(spare, length, missing_words):
                    return False
            is_last = field == len(uses) - 1
            if is_last and text[end] == _RETURN:
                end += 1
            if text[end] != (_LINE_FEED if is_last else delimiter):
                return False
            place = end + 1
    return True
