"""The commands."""

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

import fastreg as fr
from fastreg.cli import fitting, wording
from fastreg.cli.arguments import build_parser, given, scan_of
from fastreg.cli.demo import run_demo
from fastreg.cli.kept import Copy, typed_copies, with_types
from fastreg.cli.output import FIGURES, TABLES, can_plot, outputs, write_tables
from fastreg.data.calendar_parts import split_part
from fastreg.inference.distributions import check_alpha
from fastreg.results.formatting import grid, printable
from fastreg.results.prediction import Predictor

# An option that only shapes some outputs needs one of them.
_OF_RESULTS = {"alpha": ("out", "plot", "agreement"), "adjust": ("out",), "term": ("plot",)}
_NEEDS: dict[str, dict[str, tuple[str, ...]]] = {
    "fit": _OF_RESULTS | {"trim": ("breaks",), "method": ("robust",), "levels": ("halflife",)},
    "show": _OF_RESULTS,
    "predict": {"alpha": ("interval",), "weights": ("interval",)},
}


def _say(message: object) -> None:
    print(f"fastreg: {printable(wording.of_message(str(message)), 2000)}", file=sys.stderr)


def _check_options(arguments: Namespace) -> None:
    named = set(given(arguments, *vars(arguments)))
    for option, outputs_shaped in _NEEDS.get(arguments.command, {}).items():
        if option in named and named.isdisjoint(outputs_shaped):
            raise ValueError(f"--{option} has no effect without --{' or --'.join(outputs_shaped)}")
    if "alpha" not in named:
        arguments.alpha = 0.05
    check_alpha(arguments.alpha)


def _predict(arguments: Namespace) -> None:
    result = fitting.load_fit(arguments.model)._result
    data = scan_of(arguments)
    predictor = Predictor(result, arguments.interval, arguments.alpha, arguments.weights)
    effects = result.model.effect_keys
    # Without the columns of its effects, a row would not say which sensor it is of.
    kept = [*(name for name in effects if not split_part(name)), *(arguments.keep or [])]
    with outputs([(arguments.out, TABLES)], [arguments.model, *data.paths]) as (out,):
        copies = dict.fromkeys(kept, Copy())
        if arguments.out.lower().endswith(".parquet"):
            copies = typed_copies(
                data.with_na_values(result.model.na_values), predictor.keys_in(data, kept), kept
            )
        tables = predictor.tables(data, {name: copy.role for name, copy in copies.items()})
        write_tables(out, with_types(tables, copies))


def _cor(arguments: Namespace) -> None:
    import pyarrow as pa

    can_plot(arguments.plot)
    data = scan_of(arguments)
    with outputs([(arguments.out, TABLES), (arguments.plot, FIGURES)], data.paths) as (out, plot):
        matrix = fr.cor(data, arguments.method, columns=arguments.columns, by=arguments.by)
        if plot:
            fr.pairs(data, list(matrix.columns)).savefig(plot, dpi=120)
        if out:
            labelled = matrix.rename_axis([*matrix.index.names[:-1], "column"]).reset_index(
                allow_duplicates=True
            )
            write_tables(out, [pa.table([column for _, column in labelled.items()], list(labelled.columns))])
    if not out:
        labels = [
            [name or "", *map(str, matrix.index.get_level_values(level))]
            for level, name in enumerate(matrix.index.names)
        ]
        cells = [
            [name, *(f"{value:7.4f}".replace("nan", " NA") for value in matrix[name])]
            for name in matrix.columns
        ]
        print("\n".join(grid(labels + cells, left=range(len(labels)))))


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    while "--na-values" in words[:-1]:  # argparse would take a value such as -1e30 for an option
        place = words.index("--na-values")
        words[place : place + 2] = ["=".join(words[place : place + 2])]
    arguments = build_parser().parse_args(words)
    commands = {
        "fit": fitting.fit,
        "update": fitting.update,
        "show": fitting.show,
        "predict": _predict,
        "cor": _cor,
        "demo": lambda options: run_demo(options.sensors),
    }
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the terminal's encoding lacks
    try:
        with warnings.catch_warnings(record=True, action="always", category=fr.FitWarning) as caught:
            _check_options(arguments)
            commands[arguments.command](arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as when piped into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _say(str(error) or "out of memory")
        return 1
    except KeyboardInterrupt:
        return 130
    for message in dict.fromkeys(str(each.message) for each in caught or ()):
        glance = "show --glance" if arguments.command == "update" else "--glance"
        _say("warning: " + message.replace(".status or .glance()", glance))
    return 0
