"""The command line's options."""

import argparse
import inspect
import re
from typing import NoReturn

import fastreg
from fastreg.fitting.standard_errors import KINDS
from fastreg.na_values import NaValues

_EXAMPLES = """examples:
  fastreg demo
  fastreg fit "PM10 ~ PM2.5" air.csv --plot residuals.png
  fastreg fit "ref ~ raw + temp" "logs/*.csv" --by sensor --out table.csv --save model.fastreg
  fastreg predict model.fastreg today.csv --out calibrated.csv
  fastreg cor air.csv --method spearman"""
_FILES = "CSV, TSV, Parquet or Excel files, globs or folders"
_BY = "one result for each group; repeat for several keys"
_ALPHA = "1 less the intervals' level (default: 0.05)"
_FORMATS = ".csv, .tsv, .parquet or .json"


class _Parser(argparse.ArgumentParser):
    """Reports wrong usage in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


class _Once(argparse.Action):
    """Refuses an option's second value, which would otherwise replace the first."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest, self.default) not in (self.default, values):
            parser.error(f"{option} takes one value, and was given twice")
        setattr(namespace, self.dest, values)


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

    fit = _command(commands, "fit", "fit a regression, or one for each group")
    add = fit.add_argument
    add("formula", help='as in R, such as "ref ~ raw + temp"; put `backticks` around names with spaces')
    _add_reading(fit)
    add("--by", action="append", metavar="COLUMN", help=_BY)
    add("--weights", metavar="COLUMN", help="precision weights")
    add("--cov-type", default="nonrobust", metavar="KIND", help=f"standard errors: {', '.join(KINDS)}")
    add("--maxlags", type=int, metavar="N", help="for HAC")
    add("--on", metavar="COLUMN", help="the times that order the rows, for AR1, HAC and Durbin-Watson")
    add("--cluster", metavar="COLUMN", help="for clustered errors")
    add(
        "--time-unit",
        default="D",
        metavar="UNIT",
        help="what times count in: Y, W, D (default), h, min, s, ms, us, ns",
    )
    add = fit.add_argument_group("results").add_argument
    add("--out", metavar="PATH", help=f"write the coefficients: {_FORMATS}, or - for CSV on standard output")
    add("--glance", metavar="PATH", help="write each fit's statistics and status, likewise")
    add("--alpha", type=float, help=_ALPHA)
    add("--adjust", choices=["bh", "holm", "bonferroni"], help="add p-values adjusted across the groups")
    add("--plot", metavar="PATH", help="draw the residual panels, or a batch's estimates: .png, .pdf or .svg")
    add("--term", help="the coefficient that --plot shows for a batch (default: the first predictor)")
    add("--save", metavar="PATH", help="save the model, for predict")

    predict = _command(commands, "predict", "apply a saved model to new rows")
    predict.add_argument("model", metavar="MODEL", help="a file from fit --save, or a saved Accumulator")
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
