"""Numbering the groups that key columns define."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fastreg import thresholds
from fastreg.data.column import CATEGORY, TEXT, Column
from fastreg.data.model_calendars import DAYS_A_YEAR, texts_of
from fastreg.engine.grouping import Grouping, number_dense_keys, pair_keys, recode, survey
from fastreg.engine.text import dictionary_encoded
from fastreg.engine.threads import run, slices, thread_count

if TYPE_CHECKING:
    import pyarrow as pa

_DAYS = np.dtype("M8[D]")


def combine_keys(keys: "Mapping[str, tuple[pa.Array, Grouping]]") -> "tuple[pa.Table, Grouping]":
    """The combinations of encoded keys that occur, ascending, and the rows of each."""
    import pyarrow as pa

    (name, (labels, grouping)), *others = keys.items()
    columns = {name: labels}
    for name, (labels, inner) in others:
        pairs, grouping = _encode_integers(pair_keys(grouping, inner))
        outer_places, inner_places = np.divmod(pairs, max(inner.count, 1))
        columns = {earlier: values.take(outer_places) for earlier, values in columns.items()}
        columns[name] = labels.take(inner_places)
    return pa.table(columns), grouping


def encode(column: Column) -> "tuple[pa.Array, Grouping]":
    """The distinct values, ascending with any null last, and the rows of each."""
    import pyarrow as pa

    values = column.values
    if column.zone in DAYS_A_YEAR:
        times, grouping = encode(column._replace(zone=None))
        texts = texts_of(times.to_numpy(zero_copy_only=False), str(column.zone))
        return pa.array(texts, pa.large_string()), grouping
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "iu" and values.dtype != np.uint64 and not np.ma.isMaskedArray(values):
            distinct, grouping = _encode_integers(values)
            return pa.array(distinct), grouping
        if values.dtype == _DAYS and type(values) is np.ndarray and not np.isnat(values).any():
            distinct, grouping = _encode_integers(values.view(np.int64))
            return pa.array(distinct.view(_DAYS)), grouping
        values = pa.chunked_array([_as_arrow(column)])
    elif pa.types.is_integer(values.type) and values.type != pa.uint64() and not values.null_count:
        return encode(column._replace(values=values.to_numpy()))
    if not len(values):
        return pa.nulls(0), Grouping(0, 0, codes=np.empty(0, np.int32))
    labels, codes = _merge_dictionaries(values.chunks if column.kind == CATEGORY else _hashed(values))
    if column.kind == TEXT and survey(codes[: thresholds.KEY_SAMPLE]).run_starts is None:
        count = len(labels) - (not values.null_count)  # hashing found each of the others in some row
        return labels[:count], Grouping(len(codes), count, codes=codes)
    used, grouping = _encode_integers(codes)
    return labels.take(used), grouping


def _as_arrow(column: Column) -> "pa.Array":
    """NumPy's keys in a type that Arrow has, as long as that keeps them apart."""
    import pyarrow as pa

    given = np.asarray(column.values)
    kind = given.dtype.kind
    if kind in "mM":
        unit = np.datetime_data(given.dtype)[0]
        coarse = "D" if kind == "M" and unit in ("Y", "M", "W", "D") else "s"
        unit = {"ms": "ms", "us": "us", "ns": "ns", "ps": "ns", "fs": "ns", "as": "ns"}.get(unit, coarse)
        values = given.astype(f"{kind}8[{unit}]", copy=False)
    else:
        values = given.astype(np.float64 if kind == "f" else given.dtype.newbyteorder("="), copy=False)
    if values is not given and not np.array_equal(values, given, equal_nan=True):
        raise ValueError(
            f"the keys in {column.name!r} have more digits than {values.dtype} holds; round them"
        )
    mask = np.ma.getmask(column.values) | (values != values) if np.ma.is_masked(column.values) else None
    array = pa.array(values, mask=mask, from_pandas=True)
    return array.cast(pa.timestamp(array.type.unit, column.zone)) if column.zone else array


def _encode_integers(keys: np.ndarray) -> tuple[np.ndarray, Grouping]:
    if not len(keys):
        return np.empty(0, np.int64), Grouping(0, 0, codes=np.empty(0, np.int32))
    # Shuffled keys of a few groups show their whole range early, which saves a pass over them.
    low, high, run_starts = survey(keys[: thresholds.KEY_SAMPLE])
    if len(keys) > thresholds.KEY_SAMPLE:
        if (
            run_starts is None
            and high - low < thresholds.KEY_SAMPLE // 8
            and (dense := number_dense_keys(keys, low, high))
        ):
            return dense[0], Grouping(len(keys), len(dense[0]), codes=dense[1])
        low, high, run_starts = survey(keys)
    heads = keys if run_starts is None else keys[run_starts]
    if run_starts is not None and not np.count_nonzero(heads[1:] <= heads[:-1]):
        return heads.astype(np.int64, copy=False), Grouping.of_runs_in_order(len(keys), run_starts)
    distinct, codes = number_dense_keys(heads, low, high) or _number_sparse_keys(heads)
    if run_starts is None:
        return distinct, Grouping(len(keys), len(distinct), codes=codes)
    return distinct, Grouping.from_runs(len(keys), len(distinct), run_starts, codes)


def _number_sparse_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import pyarrow as pa

    labels, codes = _merge_dictionaries(_hashed(pa.chunked_array([keys.astype(np.int64, copy=False)])))
    return labels.drop_null().to_numpy(), codes


def _hashed(values: "pa.ChunkedArray") -> "list[pa.DictionaryArray]":
    """Dictionary-encode on all threads. The split does not show in the result, as labels are sorted later."""
    size = thresholds.KEYS_A_TASK
    if len(values) > size:
        size = min(max(size, -(-len(values) // thread_count())), thresholds.MOST_CODES_A_TASK // 2)

    def hash_part(part: slice) -> "pa.DictionaryArray":
        own = values[part]
        if own.num_chunks == 1:
            return dictionary_encoded(own.chunk(0))
        encoded = own.dictionary_encode()
        return encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()

    return run(hash_part, slices(len(values), size))


def _merge_dictionaries(chunks: "list[pa.DictionaryArray]") -> "tuple[pa.Array, np.ndarray]":
    """Sorted labels that end with a null, and each row's position among them."""
    import pyarrow as pa
    import pyarrow.compute as pc

    shared = all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks[1:])
    ordered = shared and chunks[0].type.ordered
    entries = pa.concat_arrays([_plain(chunk.dictionary) for chunk in (chunks[:1] if shared else chunks)])
    encoded = entries.dictionary_encode()
    labels = encoded.dictionary
    null = len(labels)
    order = np.arange(null) if ordered or not null else pc.sort_indices(labels).to_numpy()
    ranks = np.full(null + 1, null, np.int32)
    ranks[order] = np.arange(null)
    rank_of_entry = ranks[encoded.indices.fill_null(null).to_numpy()]

    codes = np.empty(sum(map(len, chunks)), np.int32)
    row = entry = 0
    for chunk in chunks:
        size = len(chunk.dictionary)
        indices = chunk.indices.cast(pa.int32())
        indices = indices.fill_null(size) if indices.null_count else indices
        lookup = np.append(rank_of_entry[entry : entry + size], null)
        recode(indices.to_numpy(), lookup, codes[row : row + len(chunk)])
        row += len(chunk)
        entry += 0 if shared else size

    picks = pa.array(np.append(order, 0).astype(np.int32), mask=np.arange(null + 1) == null)
    if ordered:
        return pa.DictionaryArray.from_arrays(picks, labels, ordered=True), codes
    return labels.take(picks), codes


def _plain(labels: "pa.Array") -> "pa.Array":
    """One Arrow type for each kind of key, with NaN as null and no negative zero."""
    import pyarrow as pa
    import pyarrow.compute as pc

    stored = labels.type
    if pa.types.is_floating(stored):
        return pa.array(labels.cast(pa.float64()).to_numpy(zero_copy_only=False) + 0.0, from_pandas=True)
    if pa.types.is_integer(stored) and (stored != pa.uint64() or (pc.max(labels).as_py() or 0) < 2**63):
        return labels.cast(pa.int64())
    return labels.cast(pa.large_string()) if stored in (pa.string(), pa.string_view()) else labels
