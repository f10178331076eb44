"""Results by row as a Dask array, for cubes that may not fit in memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fastreg import thresholds
from fastreg.data.adapters import UserData
from fastreg.data.frame import Frame
from fastreg.data.source import Axis, Blocks
from fastreg.engine.threads import single_threaded, slices
from fastreg.results import selection, storage
from fastreg.results.archive import Packed
from fastreg.results.result import BlockWork, Result


class _Part:
    """The fits of some responses. It travels between processes as a saved fit does."""

    def __init__(self, result: Result) -> None:
        self.result = result

    def __reduce__(self) -> tuple[Callable[..., "_Part"], tuple[Packed]]:
        return _restored, (storage.pack_fit(self.result),)


def _restored(packed: Packed) -> _Part:
    return _Part(storage.unpack_fit(packed))


class _Task:
    """It hides the work from Dask, which would take that apart."""

    def __init__(self, work: BlockWork, copies: int) -> None:
        self._work = work
        self._copies = copies

    def __call__(self, part: _Part, frame: Frame) -> np.ndarray:
        with single_threaded():
            values = np.asarray(self._work(part.result, frame))
        return values.reshape(len(values), frame.rows, self._copies, -1)


def assembled(result: Result, blocks: Blocks, work: BlockWork, quantities: int) -> UserData:
    """What the work gives for each block, as one array shaped (quantity, row, response)."""
    import dask
    import dask.array as da

    responses = result.batch.n_responses
    strips = blocks.strips or [range(responses)]
    cells = strips[-1].stop
    copies = responses // max(cells, 1)  # each of a formula's responses has all the cells
    task = dask.delayed(_Task(work, copies), name="fastreg", pure=False)
    parts = []
    for strip in strips:
        own = (np.arange(copies)[:, None] * cells + np.asarray(strip)).ravel()
        part = selection.of_fits(result, np.arange(len(result.sizes)), own)
        part.batch = replace(result.batch, axes=(Axis("response", own),), coords=None)
        parts.append(_Part(part))  # as a task of its own, it would make Dask start all that need it at once
    rows = [
        da.concatenate(
            [
                da.from_delayed(task(part, frame), (quantities, height, copies, len(strip)), float)
                for part, frame, strip in zip(parts, frames, strips, strict=True)
            ],
            axis=3,
        )
        for frames, height in zip(blocks.frames, blocks.heights, strict=True)
    ]
    return da.concatenate(rows, axis=1).reshape(quantities, sum(blocks.heights), responses)


def shared_blocks(frames: Sequence[Frame], shape: tuple[int, ...]) -> Blocks:
    """Of frames whose columns all the cells share. The strips keep all but the cells' first axis whole."""
    heights = [frame.rows for frame in frames]
    inner = math.prod(shape[1:])
    width = max(thresholds.VALUES_A_LAZY_BLOCK // max(max(heights) * inner, 1), 1) * max(inner, 1)
    strips = [range(part.start, part.stop) for part in slices(math.prod(shape), width)]
    return Blocks([[frame] * len(strips) for frame in frames], heights, strips)
