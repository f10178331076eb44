"""Seeded random shapes, each against its fastest peer.

Everyone starts from the same input, so a peer pays for any conversion that it needs.
"""

import math
import statistics
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import fastreg as fr
from benchmarks import peers
from benchmarks.case import Case, Peer, answer, from_row, with_gaps
from benchmarks.report import Results, Row, as_line, figure
from benchmarks.timing import race

_DENSE = 300  # predictors, from which the aim is half of a peer's speed
# Shapes take their kinds in turn, so that a short sweep has the same mixture as a long one.
_KINDS = [
    *["one fit", "responses", "groups", "rolling", "cor", "one fit", "responses", "groups"] * 2,
    "dense",
]
_PREDICTORS = {
    "one fit": (1, _DENSE),
    "dense": (_DENSE, 800),
    "responses": (1, 60),
    "groups": (1, 12),
    "rolling": (1, 6),
    "cor": (2, 3000),
}
_LONGEST = 1e8  # nanoseconds, as `Shape.cost` guesses them


@dataclass(frozen=True)
class Shape:
    """A call to time. For `cor`, the predictors are the columns."""

    kind: str
    rows: int
    predictors: int
    responses: int
    groups: int
    window: int
    shuffled: bool
    gaps: float
    dtype: str
    layout: str
    library: str

    @property
    def cost(self) -> float:
        """About the nanoseconds that the slower of fastreg and a peer takes. It only bounds the sizes."""
        width = self.predictors + 2
        if self.kind == "cor":
            return self.rows * width * (3 + width / (20 if self.gaps else 60)) + 10 * width**2
        if self.kind == "rolling":
            return self.rows * 15 * width**2
        if self.kind == "groups":
            return self.rows * 2 * width**2 + self.groups * 30 * width**2
        if self.kind == "responses":
            own_sums = self.rows * (5 + width**2 / 40) + 20 * width**2 if self.gaps else 0
            by_column = 0 if self.library == "NumPy" else 5000
            return self.responses * (self.rows * (1 + width / 20) + 30 * width + own_sums + by_column)
        return self.rows * width * (2 + width / 50) + width**3 / 10

    def __str__(self) -> str:
        extent = {
            "responses": f" × {self.responses:,} responses",
            "groups": f" in {self.groups:,} {'shuffled' if self.shuffled else 'sorted'}",
            "rolling": f", window {self.window:,}",
        }.get(self.kind, "")
        gaps = f", {self.gaps:.1%} missing" if self.gaps else ""
        library = f"NumPy {self.layout}" if self.library == "NumPy" else self.library
        return f"{self.kind}, {self.rows:,} × {self.predictors:,}{extent}{gaps}, {self.dtype}, {library}"


def draw(seed: int, number: int) -> Shape:
    """Sizes are uniform in their logarithms. A shape does not depend on how many others are drawn."""
    random = np.random.default_rng([seed, number])
    kind = _KINDS[number % len(_KINDS)]

    def between(low: int, high: int) -> int:
        return int(math.exp(random.uniform(math.log(low), math.log(high + 1))))

    dtype = str(random.choice(["float64", "float32", "int64"], p=[0.65, 0.25, 0.1]))
    gaps = float(random.choice([0.001, 0.02, 0.1])) if dtype != "int64" and random.random() < 0.35 else 0.0
    layout = str(random.choice(["C", "F", "strided"], p=[0.45, 0.4, 0.15]))
    library = str(random.choice(["NumPy", "pandas", "polars"], p=[0.5, 0.25, 0.25]))
    least_cost = between(10, int(_LONGEST / 2))  # or else few of the calls would be long
    while True:
        predictors = between(*_PREDICTORS[kind])
        fewest = 20 if kind == "cor" else 2 * predictors + 14  # enough for every fit to have an answer
        groups = between(2, 300_000) if kind == "groups" else 1
        rows = groups * between(fewest, 10_000_000)
        shape = Shape(
            kind=kind,
            rows=rows,
            predictors=predictors,
            responses=between(2, 1_000_000) if kind == "responses" else 1,
            groups=groups,
            window=between(fewest, max(fewest, min(rows // 2, 10_000))),
            shuffled=bool(random.integers(2)),
            gaps=gaps,
            dtype=dtype,
            layout=layout,
            library=library,
        )
        if least_cost <= shape.cost <= _LONGEST:
            return shape


def _stored(values: np.ndarray, shape: Shape) -> np.ndarray:
    # Integers are even, since in a short series a repeated -99 can stand alone and count as a fill value.
    values = (np.trunc(values * 50) * 2 if shape.dtype == "int64" else values).astype(shape.dtype)
    if shape.layout == "strided":
        return np.repeat(values, 2, axis=0)[::2]
    return np.asarray(values, order="F" if shape.layout == "F" else "C")


def _frame(library: str, values: np.ndarray, names: list[str]) -> pd.DataFrame | pl.DataFrame:
    if library == "pandas":
        return pd.DataFrame(values, columns=names)
    return pl.DataFrame({name: values[:, place].copy() for place, name in enumerate(names)}, nan_to_null=True)


def _correlation(shape: Shape, values: np.ndarray) -> Case:
    values = _stored(with_gaps(values, shape.gaps), shape)
    plain = shape.library == "NumPy"
    data = (
        values if plain else _frame(shape.library, values, [f"x{each}" for each in range(shape.predictors)])
    )

    def by_numpy(dtype: type) -> np.ndarray:
        matrix = data if plain else data.to_numpy()
        if shape.gaps:
            return peers.masked_correlation(np.asarray(matrix, dtype))
        return np.corrcoef(matrix, rowvar=False, dtype=dtype)

    rivals = {"NumPy": Peer(partial(by_numpy, float))}
    if shape.dtype == "float32":
        rivals["NumPy float32"] = Peer(partial(by_numpy, np.float32), rough=True)
    return Case(
        lambda: fr.cor(data),
        rivals,
        read=lambda table: np.asarray(table)[:, -shape.predictors :].astype(float),
    )


def make(shape: Shape) -> Case:
    random = np.random.default_rng(0)
    x = random.standard_normal((shape.rows, shape.predictors))
    if shape.kind == "cor":
        return _correlation(shape, x + x[:, :1])
    signal = 1 + x.sum(axis=1, keepdims=True) / shape.predictors**0.5
    y = with_gaps(signal + random.standard_normal((shape.rows, shape.responses)), shape.gaps)
    single = shape.responses == 1
    y, x = _stored(y[:, 0] if single else y, shape), _stored(x, shape)
    keys = np.arange(shape.rows) * shape.groups // shape.rows
    keys = random.permutation(keys) if shape.shuffled else keys
    grouped = shape.kind == "groups"
    gaps = bool(np.isnan(y).any())
    names = [f"x{place}" for place in range(shape.predictors)]

    if shape.library == "NumPy":
        arguments = (y, x)
        by = keys
    else:
        responses = ["y"] if single else [f"y{place}" for place in range(shape.responses)]
        data = _frame(shape.library, np.column_stack([x, y]), names + responses)
        if grouped:
            data = data.assign(g=keys) if shape.library == "pandas" else data.with_columns(g=keys)
        arguments = (f"{'y' if single else '.'} ~ {' + '.join(names)}", data)
        by = "g"

    def as_arrays() -> tuple[np.ndarray, np.ndarray]:
        if shape.library == "NumPy":
            return y, x
        values = data.to_numpy()
        return values[:, len(names)] if single else values[:, len(names) :], values[:, : len(names)]

    def as_polars() -> pl.DataFrame:
        if shape.library == "NumPy":
            columns = dict(zip(names, x.T, strict=True), y=y)
            return pl.DataFrame(columns | {"g": keys} if grouped else columns, nan_to_null=gaps)
        return data if shape.library == "polars" else pl.from_pandas(data, nan_to_null=gaps)

    if shape.kind == "rolling":
        rivals = {"NumPy": Peer(lambda: peers.numpy_windows(*as_arrays(), shape.window, gaps))}
        if not gaps and (shape.dtype == "float64" or len(names) == 1):
            rivals |= peers.polars_windows(as_polars, names, shape.window)
        call = partial(fr.rolling, *arguments, window=shape.window)
        return Case(lambda: answer(call()), rivals, read=from_row(shape.window - 1), tolerance=1e-4)
    if grouped:
        rivals = {"NumPy": Peer(lambda: peers.numpy_groups(*as_arrays(), keys, gaps, not shape.shuffled))}
        rivals |= peers.polars_ds_fits(as_polars, names, "g", gaps)
        return Case(lambda: answer(fr.ols(*arguments, by=by)), rivals)
    rivals = peers.numpy_fits(as_arrays, gaps)
    if shape.kind == "one fit":  # polars-ds is never the fastest on dense shapes, and fails on some
        rivals |= peers.polars_ds_fits(as_polars, names, gaps=gaps)
    return Case(lambda: answer(fr.ols(*arguments)), rivals)


def _worst(timed: dict[Shape, Row]) -> str:
    if not timed:
        return "none was drawn"
    shape = min(timed, key=lambda each: timed[each].lead)
    return f"{figure(timed[shape].lead, '×')}: {shape}"


def run(seed: int, numbers: Iterable[int]) -> Results:
    results = Results()
    timed: dict[Shape, Row] = {}
    for number in numbers:
        shape = draw(seed, number)
        name = f"{number}. {shape}"
        try:
            timed[shape] = race(make(shape), 0.06)
            print(as_line(name, timed[shape]), flush=True)
        except Exception:
            traceback.print_exc()
            results.failed.append(name)
    if not timed:
        return results
    dense = {shape: row for shape, row in timed.items() if shape.kind == "dense"}
    others = {shape: row for shape, row in timed.items() if shape not in dense}
    means = {
        kind: statistics.geometric_mean(row.lead for shape, row in timed.items() if shape.kind == kind)
        for kind in dict.fromkeys(shape.kind for shape in timed)
    }
    mean = statistics.geometric_mean(row.lead for row in timed.values())
    losses = sum(row.lead < 1 for row in timed.values())
    results.facts = {
        f"Sweep of {len(timed)} shapes, seed {seed}: geometric mean (target: 3×)": (
            f"{figure(mean, '×')}; a peer is faster on {losses}"
        ),
        "Sweep: by kind": ", ".join(f"{kind} {figure(lead, '×')}" for kind, lead in means.items()),
        "Sweep: worst (target: 1×)": _worst(others),
        f"Sweep: worst from {_DENSE} dense predictors up (target: 0.5×)": _worst(dense),
    }
    print("", *(f"{fact}: {value}" for fact, value in results.facts.items()), sep="\n")
    return results
