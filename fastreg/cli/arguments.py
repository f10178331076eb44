"""The command line's options."""

import argparse
import inspect
import re
from typing import Any, NoReturn

import fastreg
from fastreg.fitting.standard_errors import KINDS
from fastreg.na_values import NaValues

_EXAMPLES = """examples:
  fastreg demo
  fastreg fit "PM10 ~ PM2.5" air.csv --plot residuals.png
  fastreg fit "ref ~ raw + temp" "logs/*.csv" --by sensor --out table.csv --save model.fastreg
  fastreg predict model.fastreg today.csv --out calibrated.csv
  fastreg update fleet.state today.csv --formula "ref ~ raw" --by sensor --halflife 30D --on time
  fastreg show fleet.state
  fastreg cor air.csv --method spearman"""
_FILES = "CSV, TSV, Parquet or Excel files, globs or folders"
_BY = "one result for each group; repeat for several keys"
_ALPHA = "1 less the intervals' level (default: 0.05)"
_FORMULA = 'as in R, such as "ref ~ raw + temp | site"; put `backticks` around names with spaces'
_MODEL = "a file from fit --save or from update"
_FLAG: dict[str, Any] = {"action": "store_const", "const": True}  # None unless it is given, as other options
_FORMATS = ".csv, .tsv, .parquet or .json"


class _Parser(argparse.ArgumentParser):
    """Reports wrong usage in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


class _Once(argparse.Action):
    """Refuses an option's second value, which would otherwise replace the first."""

    _earlier: object = None

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option: str | None = None,
    ) -> None:
        if self._earlier not in (None, values):
            parser.error(f"{option} takes one value, and was given twice")
        self._earlier = values
        setattr(namespace, self.dest, values)


class _Lists(argparse.Action):
    """Gathers values such as `site=a,b` into a dict of lists."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option: str | None = None,
    ) -> None:
        name, _, listed = str(values).partition("=")
        lists = getattr(namespace, self.dest) or {}
        if not (name and listed):
            parser.error(f"{option} takes a name and its values, as in {option} site=a,b")
        setattr(namespace, self.dest, lists | {name: [*lists.get(name, ()), *listed.split(",")]})


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of some options that were given."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _command(commands: argparse._SubParsersAction, name: str, purpose: str) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
    command.register("action", None, _Once)
    return command


def _add_reading(command: argparse.ArgumentParser) -> None:
    command.add_argument("files", nargs="+", metavar="FILE", help=_FILES)
    add = command.add_argument_group("reading files", argument_default=argparse.SUPPRESS).add_argument
    add("--encoding", help="the text encoding, such as cp1252 or cp949 (default: utf-8)")
    add("--delimiter", help="the field separator (default: whichever splits the header)")
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, . or , (default: as the numbers show)",
    )
    add("--thousands", metavar="MARK", help="the mark between groups of digits")
    add(
        "--na-values",
        action="append",
        metavar="[COLUMN=]VALUES",
        help="numbers or words that mean missing, as in -200,-999 or wave=99; depth= says it has none",
    )
    add(
        "--names",
        type=lambda text: text.split(","),
        metavar="A,B",
        help="column names for a file with no header",
    )
    add("--sheet", help="the sheet of a workbook (default: the one that has the columns)")
    add("--filename", metavar="COLUMN", help="add a column with each file's name")
    add("--date-format", metavar="FORMAT", help="strptime codes for unusual dates")
    add("--dayfirst", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is in February")
    add("--header-line", type=int, metavar="N", help="the line with the column names, counting from 1")
    add("--unit-lines", type=int, metavar="N", help="lines to skip below the header")
    add("--skip-footer", type=int, metavar="N", help="lines to skip at the end")
    add("--skip-ragged", action="store_true", help="skip rows with the wrong number of fields")


def scan_of(arguments: argparse.Namespace) -> fastreg.Scan:
    known = inspect.signature(fastreg.scan).parameters
    options = {name: value for name, value in vars(arguments).items() if name in known}
    if "na_values" in options:
        codes = NaValues()
        for text in options["na_values"]:
            codes |= _na_values_in(text, options.get("decimal"))
        options["na_values"] = codes
    return fastreg.scan(arguments.files, **options)


def _na_values_in(text: str, decimal: str | None) -> NaValues:
    column, _, listed = text.rpartition("=")
    listed = listed.removeprefix("[").removesuffix("]")
    if re.fullmatch(r"[^\W\d][^:]*: *[-+]?[\d.,+-]+", listed):
        raise ValueError(f"for one column's codes, write --na-values {listed.replace(':', '=')}")
    if re.fullmatch(r"[-+]?\d+,\d+", listed) and decimal == ",":
        listed = listed.replace(",", ".")
    elif decimal is None and re.search(r"(^|,)[-+]?\d+,(0\d*|\d)(,|$)", listed):  # such as -200,0 or 999,9
        raise ValueError(
            f"--na-values {text} could be a list or a number with a decimal comma; "
            "repeat the option for each code, and write a fraction with a point"
        )
    codes = [code.strip() for code in listed.split(",") if code]
    return NaValues.of({column: codes} if column else codes)


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _add_model(options: argparse._ActionsContainer) -> None:
    add = options.add_argument
    add("--by", action="append", metavar="COLUMN", help=f'{_BY}. "month(time)" is a key too')
    add("--weights", metavar="COLUMN", help="precision weights")
    add("--subset", metavar="CONDITION", help='the rows to fit, such as "flag == 0 & rh < 95"')
    add(
        "--each",
        action=_Lists,
        metavar="NAME=A,B",
        help="what {NAME} in the formula stands for (default: all)",
    )
    add("--on", metavar="COLUMN", help="the times that order the rows")
    add(
        "--halflife",
        type=_number_or_text,
        metavar="AGE",
        help="halve a row's weight at this age: such as 30D, a number in the units of --on, or else rows",
    )
    add("--levels", action=_Lists, metavar="COLUMN=A,B", help="a factor's levels, for update and --halflife")
    add("--time-unit", metavar="UNIT", help="what times count in: Y, W, D (default), h, min, s, ms, us, ns")


def _add_fit(fit: argparse.ArgumentParser) -> None:
    fit.add_argument("formula", help=_FORMULA)
    _add_reading(fit)
    _add_model(fit)
    add = fit.add_argument
    add("--robust", **_FLAG, help="withstand spikes")
    add("--method", metavar="NAME", help="for --robust: MM (default) or huber")
    add("--cov-type", metavar="KIND", help=f"standard errors: {', '.join(KINDS)}")
    add("--maxlags", type=int, metavar="N", help="for HAC")
    add("--cluster", action="append", metavar="COLUMN", help="for clustered errors; repeat it for two keys")
    add = _add_results(fit).add_argument
    add("--diagnose", metavar="PATH", help="write each fit's checks of its residuals, and its spikes")
    add("--breaks", metavar="PATH", help="write where each fit changed, with the test of it")
    add("--trim", type=float, metavar="SHARE", help="the least share of rows in a regime (default: 0.15)")


def _add_results(command: argparse.ArgumentParser) -> argparse._ActionsContainer:
    results = command.add_argument_group("results")
    add = results.add_argument
    add("--out", metavar="PATH", help=f"write the coefficients: {_FORMATS}, or - for CSV on standard output")
    add("--glance", metavar="PATH", help="write each fit's statistics and status, likewise")
    add("--effects", metavar="PATH", help="write the fixed effects, likewise")
    add("--agreement", metavar="PATH", help='for "sensor ~ reference", write the bias, RMSE and Deming line')
    add("--alpha", type=float, help=_ALPHA)
    add("--adjust", choices=["bh", "holm", "bonferroni"], help="add p-values adjusted across the groups")
    add("--plot", metavar="PATH", help="draw the residual panels, or the estimates: .png, .pdf or .svg")
    add("--term", help="the coefficient that --plot shows for a batch (default: the first predictor)")
    add("--save", metavar="PATH", help="save the fit, for predict and show")
    return results


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fastreg",
        description="Fast, accurate linear regression and correlation on files of any size.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastreg {fastreg.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    demo = _command(commands, "demo", "calibrate a simulated fleet of air-quality sensors")
    demo.add_argument(
        "--sensors", type=int, default=5000, metavar="N", help="how many to simulate (default: 5000)"
    )

    _add_fit(_command(commands, "fit", "fit a regression, or one for each group"))

    update = _command(commands, "update", "add rows to a saved state, all of them or none")
    update.add_argument("state", metavar="STATE", help="a saved Accumulator, or with --formula a new file")
    _add_reading(update)
    model = update.add_argument_group("the model", "These start a state, or check that it is the one meant.")
    model.add_argument("--formula", help=_FORMULA)
    _add_model(model)

    show = _command(commands, "show", "print a saved model, or write its tables")
    add = show.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("--latest", **_FLAG, help="of a rolling fit, each group's last window")
    add("--skip-nonfinite", **_FLAG, help="of a state, leave out the rows that held an infinity")
    _add_results(show)

    predict = _command(commands, "predict", "apply a saved model to new rows")
    predict.add_argument("model", metavar="MODEL", help=_MODEL)
    _add_reading(predict)
    add = predict.add_argument
    add("--interval", choices=["confidence", "prediction"], help="add standard errors and limits")
    add("--alpha", type=float, help=_ALPHA)
    add(
        "--weights",
        metavar="COLUMN",
        help="the new rows' weights, for a prediction interval (default: the model's)",
    )
    add(
        "--keep",
        action="append",
        metavar="COLUMN",
        help="a column to copy besides the model's keys; may be repeated",
    )
    add("--out", default="-", metavar="PATH", help=f"{_FORMATS} (default: CSV on standard output)")

    cor = _command(commands, "cor", "correlate the numeric columns")
    _add_reading(cor)
    add = cor.add_argument
    add("--columns", action="append", metavar="COLUMN", help="a column to include; repeat it (default: all)")
    add("--by", action="append", metavar="COLUMN", help=_BY)
    add("--method", choices=["pearson", "spearman"], default="pearson", help="default: pearson")
    add("--out", metavar="PATH", help=f"write the matrix: {_FORMATS}, or - for CSV on standard output")
    add("--plot", metavar="PATH", help="draw the scatter-plot matrix: .png, .pdf or .svg")
    return parser
