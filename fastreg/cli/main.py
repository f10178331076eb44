"""The commands."""

import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

import fastreg as fr
from fastreg.cli.arguments import build_parser, scan_of
from fastreg.cli.demo import run_demo
from fastreg.cli.output import FIGURES, STDOUT, TABLES, outputs, write_tables
from fastreg.data.frame import ARROW
from fastreg.errors import optional
from fastreg.inference.distributions import check_alpha
from fastreg.results.formatting import grid, printable
from fastreg.results.prediction import Predictor

# Messages name options as Python spells them.
_OPTION = re.compile(
    r"\b(encoding|delimiter|decimal|thousands|na_values|date_format|dayfirst|header_line|unit_lines|skip_footer"
    r"|skip_ragged|names|filename|sheet|by|on|weights|time_unit|cov_type|maxlags|cluster|columns)"
    r"=(True|False|\[[^\]]*\]|'[^']*'|\"[^\"]*\"|\d+|\.\.\.)?"
)
# An option that only shapes some outputs needs one of them.
_NEEDS: dict[str, dict[str, tuple[str, ...]]] = {
    "fit": {"alpha": ("out", "plot"), "adjust": ("out",), "term": ("plot",)},
    "predict": {"alpha": ("interval",), "weights": ("interval",)},
}


def _as_flag(option: re.Match[str]) -> str:
    flag = option[1].replace("_", "-")
    value = option[2] or ""
    if value.startswith("["):
        value = value[1:-1].replace(", ", "," if flag == "names" else f" --{flag} ") or "''"
    return {"True": f"--{flag}", "False": f"--no-{flag}"}.get(value, f"--{flag} {value}".strip())


def _say(message: object) -> None:
    print(f"fastreg: {printable(_OPTION.sub(_as_flag, str(message)), 2000)}", file=sys.stderr)


def _check_options(arguments: Namespace) -> None:
    given = {name for name, value in vars(arguments).items() if value is not None}
    for option, outputs_shaped in _NEEDS.get(arguments.command, {}).items():
        if option in given and given.isdisjoint(outputs_shaped):
            raise ValueError(f"--{option} has no effect without --{' or --'.join(outputs_shaped)}")
    if "alpha" not in given:
        arguments.alpha = 0.05
    check_alpha(arguments.alpha)


def _can_plot(path: str | None) -> None:
    if path:
        optional("matplotlib", "--plot").use("Agg")


def _fit(arguments: Namespace) -> None:
    _can_plot(arguments.plot)
    data = scan_of(arguments)
    options = {
        name: getattr(arguments, name)
        for name in ("by", "weights", "cov_type", "maxlags", "cluster", "on", "time_unit")
    }
    wanted = [
        (arguments.out, TABLES),
        (arguments.glance, TABLES),
        (arguments.plot, FIGURES),
        (arguments.save, ()),
    ]
    with outputs(wanted, data.paths) as (out, glance, plot, save):
        fit = fr.ols(arguments.formula, data, **options)
        fit._result.batch = replace(fit._result.batch, library=ARROW)
        text = "" if STDOUT in (out, glance) else f"{fit.summary()}\n"
        if plot:
            first_predictor = min(int(fit._result.model.intercept), len(fit.terms) - 1)
            of_estimates = fit.shape or arguments.term
            figure = (
                fit.plot_coef(arguments.term or first_predictor, arguments.alpha)
                if of_estimates
                else fit.plot()
            )
            figure.savefig(plot, dpi=120)
        if save:
            fit.save(save)
        if out:
            write_tables(out, [fit.tidy(arguments.alpha, arguments.adjust)])
        if glance:
            write_tables(glance, [fit.glance()])
    print(text, end="")


def _predict(arguments: Namespace) -> None:
    model = fr.load(arguments.model)
    data = scan_of(arguments)
    fit = model.fit() if isinstance(model, fr.Accumulator) else model
    predictor = Predictor(fit._result, arguments.interval, arguments.alpha, arguments.weights)
    with outputs([(arguments.out, TABLES)], [arguments.model, *data.paths]) as (out,):
        write_tables(out, predictor.tables(data, arguments.keep or []))


def _cor(arguments: Namespace) -> None:
    import pyarrow as pa

    _can_plot(arguments.plot)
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
    commands = {"fit": _fit, "predict": _predict, "cor": _cor, "demo": lambda given: run_demo(given.sensors)}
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
        _say("warning: " + message.replace(".status or .glance()", "--glance").replace("; see fr.Status", ""))
    return 0
