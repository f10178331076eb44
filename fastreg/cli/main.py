"""Running a command, with one line for each error or warning."""

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

import fastreg as fr
from fastreg.cli import correlating, fitting, predicting, wording
from fastreg.cli.arguments import build_parser, given
from fastreg.cli.demo import run_demo
from fastreg.inference.distributions import check_alpha
from fastreg.results.formatting import printable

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
    arguments.names_alpha = "alpha" in named
    if not arguments.names_alpha:
        arguments.alpha = 0.05
    check_alpha(arguments.alpha)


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
        "predict": predicting.predict,
        "cor": correlating.cor,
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
        if arguments.command == "update":  # which writes no tables itself
            message = message.replace(".status or .glance()", "show --glance")
        _say(f"warning: {message}")
    return 0
