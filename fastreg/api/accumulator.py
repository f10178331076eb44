"""`Accumulator`: a model that grows chunk by chunk, and `load`."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from fastreg.api.forgetting import with_effective_rows
from fastreg.api.pending import Pending
from fastreg.api.settled import Settled, refuse_difference, with_types_of
from fastreg.api.steps import check_formula
from fastreg.data.adapters import UserData
from fastreg.data.column import BLANK
from fastreg.data.cube import is_cube
from fastreg.data.labels import Labels
from fastreg.data.layout import AxisLike
from fastreg.data.source import Source
from fastreg.data.time_units import time_unit_of
from fastreg.fitting import aged_totals, passes
from fastreg.fitting.aged_totals import AgedTotals
from fastreg.fitting.forgetting import Halflife, HalflifeLike
from fastreg.fitting.totals import INFINITE, Totals
from fastreg.formula import levels as factor_levels
from fastreg.formula.binding import Options, Responses, bind, bind_again, formula_model
from fastreg.formula.learning import check_time_unit, refuse_learning, with_kinds
from fastreg.formula.model import Model
from fastreg.formula.undefined import ALL_DEFINED
from fastreg.na_values import NaValues, NaValuesLike
from fastreg.results import archive, migration, solving, storage
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.fit import Fit
from fastreg.results.formatting import printable
from fastreg.results.status import warn_of_flags


class Accumulator:
    """A regression that takes its rows in chunks and keeps only their sums.

    Give a formula and call `update(frame)`, or give none and call `update(y, x)`. `levels` declares the
    levels of text factors, as `{"site": ["a", "b"]}`; categorical columns declare their own. With
    `halflife`, a row's weight halves at that age: a duration, a number in the units of `on`, or else rows.
    The other options are those of `ols`.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        by: str | Sequence[str] | None = None,
        weights: str | None = None,
        halflife: HalflifeLike = None,
        on: str | None = None,
        subset: str | None = None,
        each: Mapping[str, UserData] | None = None,
        na_values: NaValuesLike = None,
        time_unit: str = "D",
        intercept: bool = True,
        axis: AxisLike = None,
        levels: Mapping[str, Sequence[object]] | None = None,
    ) -> None:
        self._options = Options(
            intercept=intercept,
            axis=axis,
            time_unit=time_unit_of(time_unit),
            na_values=NaValues.of(na_values),
        )
        self._halflife = Halflife.of(halflife)
        self._check_on(on)
        self._start: Model | None = None  # a formula's model before any data
        self._settled: Settled | None = None
        self._totals: Totals | None = None
        self._pending: Pending | None = None
        self._lock = threading.RLock()
        if formula is None:
            if not (by is weights is on is levels is subset is each is None):
                raise TypeError(
                    "without a formula, pass by=, weights= and on= to each update; "
                    "levels=, subset= and each= need a formula"
                )
            return
        check_formula(formula)
        options = self._options._replace(by=by, weights=weights, on=on, axis=None, subset=subset, each=each)
        model = formula_model(formula, options)
        if self._halflife:
            self._halflife.check(model)
        refuse_learning(model, "which an Accumulator never has at once (ols can reread files)")
        if len(model.effects) > 1:
            raise ValueError(
                "an Accumulator takes one fixed effect, since several need all the rows at once; "
                "use ols, or write the smaller ones as factors with levels="
            )
        if not isinstance(levels, Mapping | None):
            raise TypeError("levels= takes a dict with a list for each factor, as in {'site': ['a', 'b']}")
        declared = {name: _declared(name, values) for name, values in (levels or {}).items()}
        self._start = replace(model, levels=declared, every_level=True)

    def _check_on(self, on: UserData) -> None:
        if on is not None and not self._halflife:
            raise TypeError("on= gives the rows' ages, so it needs halflife=")

    def update(
        self,
        chunk: UserData,
        x: UserData = None,
        *,
        by: UserData = None,
        weights: UserData = None,
        on: UserData = None,
    ) -> "Accumulator":
        """Add rows: a frame or files for a formula, else `y` and `x`. If this fails, nothing has changed."""
        self._check_on(on)
        if self._halflife:
            with self._lock:  # ages in rows count on from the last update
                self._add(*self._summed(chunk, x, by, weights, on))
            return self
        if pending := self._pending:
            with self._lock:
                if pending.is_full:
                    self._sum_pending()
                if by is weights is None and pending.offer(chunk, x):
                    return self
                self._sum_pending()
        self._add(*self._summed(chunk, x, by, weights))
        with self._lock:
            if self._pending is None and self._settled and BLANK not in self._settled.model.kinds.values():
                self._pending = Pending(self._settled.model, not self._settled.batch.axes)
            if self._pending:
                self._pending.note_keys(chunk)
        return self

    def _summed(
        self, chunk: UserData, x: UserData, by: UserData, weights: UserData, on: UserData = None
    ) -> tuple[Settled, Totals]:
        if self._start is None:
            if isinstance(chunk, str) or (isinstance(x, str) and is_cube(chunk)):
                raise TypeError(
                    "give the formula to Accumulator(...), or give update the predictors themselves"
                )
            model, source, responses = bind(chunk, x, self._options._replace(by=by, weights=weights, on=on))
            model = with_kinds(model, source, note_blanks=True)
        elif x is None and by is None and weights is None and on is None:
            model, source, responses = self._bind_formula(self._start, chunk)
        else:
            raise TypeError("this Accumulator has a formula, so update takes just the data")
        check_time_unit(model)
        used = factor_levels.used_levels(model, source)
        if self._halflife:
            totals: Totals = aged_totals.gather(model, source, self._halflife, self._totals)
        else:
            totals, _, _ = passes.gather(model, source, is_final=False)
        if totals.undefined:  # before any change, in case warnings are errors
            warn_of_flags(np.zeros(0), totals.undefined)
        return Settled(model, Batch(Groups(), *responses, source.library), used), totals

    def _bind_formula(self, start: Model, data: UserData) -> tuple[Model, Source, Responses]:
        known = self._settled and self._settled.model
        model, source, responses = bind_again(start, known, data, self._options.axis)
        if model is known and BLANK not in model.kinds.values():
            return model, source, responses
        found = with_kinds(model, source, note_blanks=True)
        found = found if known is None else with_types_of(known, found)
        return factor_levels.with_declared_levels(found, source.sample()), source, responses

    def _add(self, settled: Settled, more: Totals) -> None:
        with self._lock:
            joined = settled if self._settled is None else self._settled.joined(settled)
            totals = self._totals or more.emptied()
            totals.absorb(more, partial(self.__dict__.update, _settled=joined, _totals=totals))

    def _sum_pending(self) -> None:
        pending = self._pending
        if pending and self._totals and (rows := pending.rows):
            _, more = self._summed(*pending.as_arguments(rows), None, None)
            self._totals.absorb(more, partial(setattr, pending, "rows", []))

    def _snapshot(self) -> tuple[Settled, Totals] | None:
        with self._lock:
            self._sum_pending()
            if self._settled is None or self._totals is None:
                return None
            return self._settled, self._totals.sorted()

    def merge(self, *others: "Accumulator") -> "Accumulator":
        """A new accumulator with the rows of this one and the others, none of which changes."""
        merged = Accumulator()
        merged._options = self._options
        merged._start = self._start
        merged._halflife = self._halflife
        for each in (self, *others):
            if not isinstance(each, Accumulator):
                raise TypeError(f"only an Accumulator can be merged with one, not {type(each).__name__}")
            refuse_difference(self._settings(), each._settings())
            if snapshot := each._snapshot():
                settled, totals = snapshot
                if isinstance(merged._totals, AgedTotals) and not settled.model.on:
                    merged._totals.check_apart(totals)
                merged._add(settled, totals)
        return merged

    __add__ = merge

    def __radd__(self, other: object) -> "Accumulator":
        return self.merge() if other == 0 else NotImplemented  # for `sum`

    def _settings(self) -> dict[str, object]:
        start = self._start
        codes = self._options.na_values
        return {
            "formula": start and "".join(start.formula.split()),
            "by": start and list(start.by),
            "weights": start and start.weights,
            "on": start and start.on,
            "halflife": self._halflife,
            "subset": start and start.condition and start.condition.key,
            "time_unit": self._options.time_unit,
            "intercept": self._options.intercept,
            "na_values": {
                name: set(own)
                for name, own in [("", codes.everywhere), *codes.by_column.items()]
                if own is not None
            },
        }

    def fit(self, skip_nonfinite: bool = False) -> Fit:
        """The fit of all rows so far. The accumulator can go on being updated.

        A row with an infinity flags its fit. With `skip_nonfinite`, such rows are dropped instead.
        """
        if (snapshot := self._snapshot()) is None:
            raise ValueError("this Accumulator has had no update, so there is nothing to fit")
        (model, batch, used), totals = snapshot
        totals, effective = totals.at_latest() if isinstance(totals, AgedTotals) else (totals, np.empty(0))
        filled, causes = solving.touched_by_fills(totals, batch)
        states = solving.usable_states(totals, filled)
        if INFINITE in totals.marked and not skip_nonfinite:
            infinite = totals.marked[INFINITE].ravel()
            states = states.voided(infinite > 0, more_rows=infinite)
            if infinite.any():
                causes.append("fit(skip_nonfinite=True) leaves out the rows that hold an infinity")
        if model.levels:
            model, kept = factor_levels.with_used_levels(model, used)
            states = states.with_predictors(kept)
        result, _ = solving.solved(model, batch, totals, states, filled)
        if self._halflife:
            result = with_effective_rows(result, effective, self._halflife)
        solving.warn_of(result, ALL_DEFINED, causes)
        return Fit(result)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sums, for `fastreg.load` to resume from."""
        archive.write(path, self._pack())

    def _pack(self) -> archive.Packed:
        packed = archive.Packed.of_kind("accumulator")
        if snapshot := self._snapshot():
            (model, batch, used), totals = snapshot
            storage.pack_totals(packed, model, replace(batch, leading=Groups(totals.labels)), totals)
            packed.header["used"] = {name: flags.tolist() for name, flags in used.items()}
        packed.header["start"] = {
            "formula": self._start and storage.pack_model(packed, self._start),
            "time_unit": self._options.time_unit,
            "intercept": bool(self._options.intercept),
            "axis": np.array(self._options.axis).tolist(),
            "na_values": self._options.na_values.to_json(),
        }
        if self._halflife:
            packed.header["features"].append("halflife")
            packed.header["start"]["halflife"] = asdict(self._halflife)
        return packed

    def __reduce__(self) -> tuple:
        return _restore, (self._pack(),)

    def __repr__(self) -> str:
        model = printable(self._start.formula) if self._start else "of arrays"
        if self._halflife:
            model += f", half-life {printable(self._halflife.text)}"
        with self._lock:
            self._sum_pending()
        rows = groups = 0
        if totals := self._totals:
            labels = totals.groups()[0] if isinstance(totals, AgedTotals) else totals.labels
            rows = int(totals.sizes.sum())
            groups = 1 if labels is None else len(labels)
        unit = "level" if self._start and self._start.effects else "group"
        return f"<Accumulator {model}: {rows:,} rows in {groups:,} {unit}{'' if groups == 1 else 's'}>"


def _declared(name: str, values: Sequence[object]) -> Labels:
    # A set's order, and so the baseline, would differ from one process to the next.
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise TypeError(f"levels= takes a list for {name!r}, with the baseline first, not {values!r:.60}")
    levels = Labels.of_values(name, list(values))
    firsts = np.sort(np.unique(levels.find(levels), return_index=True)[1])
    return levels.take(firsts[~levels.missing()[firsts]])


def _restore(packed: archive.Packed) -> Fit | Accumulator:
    packed = migration.upgraded(packed)
    if packed.header["kind"] == "fit":
        return Fit(storage.unpack_fit(packed))
    start = packed.header["start"]
    accumulator = Accumulator(
        time_unit=start["time_unit"], intercept=start["intercept"], axis=start.get("axis")
    )
    accumulator._options = accumulator._options._replace(na_values=NaValues.from_json(start["na_values"]))
    accumulator._start = start["formula"] and storage.unpack_model(packed, start["formula"])
    accumulator._halflife = Halflife(**start["halflife"]) if "halflife" in start else None
    if "model" in packed.header:
        model, batch, totals = storage.unpack_totals(packed)
        used = {name: np.array(flags, bool) for name, flags in packed.header["used"].items()}
        accumulator._add(Settled(model, batch, used), totals)
    return accumulator


def load(path: str | os.PathLike[str]) -> Any:
    """Read a `Fit` or an `Accumulator` that `save` wrote. Nothing in the file is executed."""
    return archive.read(os.fspath(path), _restore)
