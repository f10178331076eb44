"""Numbering the groups that key columns define."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.grouping import Grouping, number_dense_keys, recode, survey
from fastreg.engine.threads import run, slices, thread_count
from fastreg.inputs.series import CATEGORY, Series

_SAMPLE = 1 << 17


class Keys(NamedTuple):
    labels: Any  # a pyarrow.Table with a row for each group, ascending with nulls last; None without keys
    grouping: Grouping


def encode_keys(columns: Sequence[Series], rows: int) -> Keys:
    if not columns:
        return Keys(None, Grouping.whole(rows))
    import pyarrow as pa

    labels, grouping = encode(columns[0])
    named = {columns[0].name: labels}
    for series in columns[1:]:
        labels, inner = encode(series)
        pairs, grouping = pair_up(grouping, inner)
        named = {name: earlier.take(pairs // inner.count) for name, earlier in named.items()}
        named[series.name] = labels.take(pairs % max(inner.count, 1))
    return Keys(pa.table(named), grouping)


def pair_up(outer: Grouping, inner: Grouping) -> tuple[np.ndarray, Grouping]:
    """The combinations that occur, as `outer * inner.count + inner`."""
    combined, first, second = np.empty(outer.rows, np.int64), outer.codes, inner.codes

    def combine(part: slice) -> None:
        np.add(first[part] * np.int64(inner.count), second[part], out=combined[part])

    run(combine, slices(outer.rows, 1 << 16))
    return _encode_integers(combined)


def encode(series: Series) -> tuple[Any, Grouping]:
    """The distinct values as an Arrow array, ascending with any null last, and the rows of each."""
    import pyarrow as pa

    values, kind = series.values, series.kind
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise ValueError(f"{series.name!r} must be one-dimensional, but its shape is {values.shape}")
        if values.dtype.kind in "iu" and values.dtype != np.uint64 and not np.ma.isMaskedArray(values):
            distinct, grouping = _encode_integers(values)
            return pa.array(distinct), grouping
        values = pa.chunked_array([pa.array(_arrow_ready(values), from_pandas=True)])
    elif pa.types.is_integer(values.type) and values.type != pa.uint64() and not values.null_count:
        return encode(series._replace(values=values.to_numpy()))
    if not len(values):
        return pa.nulls(0), Grouping(0, 0, codes=np.empty(0, np.int32))
    labels, codes = _merge_dictionaries(values.chunks if kind == CATEGORY else _hashed(values))
    used, grouping = _encode_integers(codes)
    return labels.take(used), grouping


def _arrow_ready(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in ("s", "ms", "us", "ns"):
        dates = values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in "YMWD"
        return values.astype("M8[D]" if dates else f"{values.dtype.kind}8[s]")
    return values.astype(
        np.float64 if values.dtype.kind == "f" else values.dtype.newbyteorder("="), copy=False
    )


def _encode_integers(keys: np.ndarray) -> tuple[np.ndarray, Grouping]:
    if not len(keys):
        return np.empty(0, np.int64), Grouping(0, 0, codes=np.empty(0, np.int32))
    # Shuffled keys of a few groups show their whole range early, which saves a pass over them.
    low, high, run_starts = survey(keys[:_SAMPLE])
    if len(keys) > _SAMPLE:
        if run_starts is None and high - low < _SAMPLE // 8 and (dense := number_dense_keys(keys, low, high)):
            return dense[0], Grouping(len(keys), len(dense[0]), codes=dense[1])
        low, high, run_starts = survey(keys)
    heads = keys if run_starts is None else keys[run_starts]
    distinct, codes = number_dense_keys(heads, low, high) or _number_sparse_keys(heads)
    if run_starts is None:
        return distinct, Grouping(len(keys), len(distinct), codes=codes)
    return distinct, Grouping.from_runs(len(keys), len(distinct), run_starts, codes)


def _number_sparse_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import pyarrow as pa

    labels, codes = _merge_dictionaries(_hashed(pa.chunked_array([keys.astype(np.int64, copy=False)])))
    return labels.drop_null().to_numpy(), codes


def _hashed(values: Any) -> list[Any]:
    """Dictionary-encode on all threads. The split does not show in the result, as labels are sorted later."""
    size = min(max(1 << 16, -(-len(values) // thread_count())), 1 << 23)

    def hash_part(part: slice) -> Any:
        encoded = values[part].dictionary_encode()
        return encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()

    return run(hash_part, slices(len(values), size))


def _merge_dictionaries(chunks: list[Any]) -> tuple[Any, np.ndarray]:
    """Sorted labels that end with a null, and each row's position among them."""
    import pyarrow as pa
    import pyarrow.compute as pc

    same = all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks[1:])
    entries = pa.concat_arrays([_plain(chunk.dictionary) for chunk in (chunks[:1] if same else chunks)])
    encoded = entries.dictionary_encode()
    labels, ordered = encoded.dictionary, same and chunks[0].type.ordered
    order = np.arange(len(labels)) if ordered or not len(labels) else pc.sort_indices(labels).to_numpy()
    ranks = np.full(len(labels) + 1, len(labels), np.int32)
    ranks[order] = np.arange(len(labels))
    lookup = ranks[encoded.indices.fill_null(len(labels)).to_numpy()]
    codes, row, entry = np.empty(sum(map(len, chunks)), np.int32), 0, 0
    for chunk in chunks:
        size = len(chunk.dictionary)
        indices = chunk.indices.cast(pa.int32())
        indices = indices.fill_null(size) if indices.null_count else indices
        recode(
            indices.to_numpy(),
            np.append(lookup[entry : entry + size], len(labels)),
            codes[row : row + len(chunk)],
        )
        row, entry = row + len(chunk), 0 if same else entry + size
    picks = pa.array(np.append(order, 0).astype(np.int32), mask=np.arange(len(ranks)) == len(labels))
    return pa.DictionaryArray.from_arrays(picks, labels, ordered=True) if ordered else labels.take(
        picks
    ), codes


def _plain(labels: Any) -> Any:
    """One Arrow type for each kind of key, with NaN as null and no negative zero."""
    import pyarrow as pa
    import pyarrow.compute as pc

    stored = labels.type
    if pa.types.is_floating(stored):
        return pa.array(labels.cast(pa.float64()).to_numpy(zero_copy_only=False) + 0.0, from_pandas=True)
    if pa.types.is_integer(stored) and (stored != pa.uint64() or (pc.max(labels).as_py() or 0) < 2**63):
        return labels.cast(pa.int64())
    return labels.cast(pa.large_string()) if stored in (pa.string(), pa.string_view()) else labels
