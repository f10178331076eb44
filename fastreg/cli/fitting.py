"""The commands that make and show models: `fit`, `update` and `show`."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import fastreg as fr
from fastreg.cli.arguments import given, scan_of
from fastreg.cli.output import FIGURES, STDOUT, TABLES, outputs, prepare_plotting, write_table
from fastreg.cli.wording import with_flags
from fastreg.data.frame import ARROW

_OF_MODEL = ("by", "weights", "subset", "each", "on", "time_unit")
_OF_ERRORS = ("cov_type", "maxlags", "cluster")
_OF_STREAM = (*_OF_MODEL, "halflife", "levels")
_TABLES = ("out", "glance", "effects", "agreement", "diagnose", "breaks")


def fit(arguments: Namespace) -> None:
    if "~" not in arguments.formula:
        raise ValueError(
            f'the formula comes first, in quotes, as in "y ~ x"; {arguments.formula!r:.60} has no ~'
        )
    data = scan_of(arguments)
    with _results(arguments, data.paths) as places:
        text = _write_results(_fitted(arguments, data), arguments, places)
    print(text, end="")


def _fitted(arguments: Namespace, data: fr.Scan) -> fr.Fit:
    if arguments.robust:
        _refuse_beside(arguments, "robust", "agreement", "diagnose", "breaks", "on")
    if arguments.halflife is not None:
        _refuse_beside(arguments, "halflife", "robust", "diagnose", "breaks", *_OF_ERRORS)
        return fr.Accumulator(arguments.formula, **given(arguments, *_OF_STREAM)).update(data).fit()
    options = given(arguments, *_OF_MODEL, *_OF_ERRORS, "method")
    return (fr.rlm if arguments.robust else fr.ols)(arguments.formula, data, **options)


def _refuse_beside(arguments: Namespace, option: str, *others: str) -> None:
    if clashing := given(arguments, *others):
        raise ValueError(f"--{option} does not go with {_first_flag(clashing)}")


def _first_flag(options: dict[str, Any]) -> str:
    return "--" + next(iter(options)).replace("_", "-")


def show(arguments: Namespace) -> None:
    with _results(arguments, [arguments.model]) as places:
        model = load_fit(arguments.model, bool(arguments.skip_nonfinite))
        text = _write_results(model.latest() if arguments.latest else model, arguments, places)
    print(text, end="")


def load_fit(path: str, skip_nonfinite: bool = False) -> fr.Fit:
    saved = fr.load(path)
    if isinstance(saved, fr.Accumulator):
        return saved.fit(skip_nonfinite)
    if skip_nonfinite:
        raise ValueError(f"--skip-nonfinite is for a state, and {path} is a finished fit")
    return saved


@contextmanager
def _results(arguments: Namespace, inputs: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The temporary place of each file that is asked for."""
    if arguments.plot:
        prepare_plotting()
    suffixes = dict.fromkeys(_TABLES, TABLES) | {"plot": FIGURES, "save": ()}
    paths = given(arguments, *suffixes)
    with outputs([(path, suffixes[name]) for name, path in paths.items()], inputs) as places:
        yield dict(zip(paths, places, strict=True))


def _write_results(fit: fr.Fit, arguments: Namespace, places: dict[str, Any]) -> str:
    """Returns what is to be printed."""
    if "save" in places:
        fit.save(places["save"])
    fit._result.batch = replace(fit._result.batch, library=ARROW)
    text = "" if STDOUT in places.values() else f"{with_flags(fit.summary())}\n"
    if "plot" in places:
        has_rows = arguments.command == "fit" and arguments.halflife is None
        first_predictor = 1 if fit._result.model.intercept and len(fit.terms) > 1 else 0
        if fit.shape or arguments.term:
            figure = fit.plot_coef(arguments.term or first_predictor, arguments.alpha)
        elif not has_rows:
            figure = fit.plot_coef(alpha=arguments.alpha)
        elif arguments.names_alpha and places.keys().isdisjoint(["out", "agreement"]):
            raise ValueError("--alpha has no effect on one fit's residual plots; add --term for an interval")
        else:
            figure = fit.plot()
        figure.savefig(places["plot"], dpi=120)
    makers = {
        "out": lambda: fit.tidy(arguments.alpha, arguments.adjust),
        "glance": fit.glance,
        "effects": fit.effects,
        "agreement": lambda: fit.agreement(alpha=arguments.alpha),
        "diagnose": fit.diagnose,
        "breaks": lambda: fit.breakpoint(**given(arguments, "trim")),
    }
    tables = {name: make() for name, make in makers.items() if name in places}  # all, before any is printed
    for name, table in tables.items():
        write_table(places[name], table)
    return text


def update(arguments: Namespace) -> None:
    data = scan_of(arguments)
    options = given(arguments, *_OF_STREAM)
    if options and not arguments.formula:
        raise ValueError(f"{_first_flag(options)} describes the model, so it needs --formula")
    described = arguments.formula and fr.Accumulator(arguments.formula, **options)
    with _locked(arguments.state), outputs([(arguments.state, ())], data.paths) as (place,):
        state = _resumed(arguments.state, described).update(data)
        state.fit()  # for its warnings
        state.save(place)
        # Nothing may fail once the state is replaced, or a caller who tries again would add the rows twice.
        print(state, flush=True)


def _resumed(path: str, described: fr.Accumulator | None) -> fr.Accumulator:
    if not Path(path).exists():
        if described is None:
            raise FileNotFoundError(f"there is no state {path}; to start one, give its --formula")
        return described
    state = fr.load(path)
    if not isinstance(state, fr.Accumulator):
        raise TypeError(
            f"{path} is a finished fit, which takes no more rows; start a state with update --formula"
        )
    if state._start is None:
        raise TypeError(f"{path} was made from arrays, so it has no column names to find in a file")
    if described is None:
        return state
    for option, lists in _lists_of(state).items():
        if lists != _lists_of(described)[option]:
            raise ValueError(f"these are different models: {path} has --{option} {lists!r:.150}")
    return state + described  # which refuses any other difference


def _lists_of(state: fr.Accumulator) -> dict[str, dict[str, list[str]]]:
    """The options that a merge can compare only once both sides have rows."""
    assert state._start is not None
    return {
        "levels": {name: labels.texts() for name, labels in state._start.levels.items()},
        "each": {name: list(map(str, values)) for name, values in state._start.each.items()},
    }


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """The system frees the lock when a process ends, however it does."""
    import filelock

    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(timeout=2)
    except filelock.Timeout:
        if sys.stderr.isatty():
            print(f"fastreg: waiting for another update of {path} ...", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
