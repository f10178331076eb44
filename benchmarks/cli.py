"""The command line."""

import argparse
import sys
import traceback
from collections.abc import Sequence

from benchmarks import (  # noqa: F401  (they register the workloads)
    arrays,
    effects,
    files,
    frames,
    models,
    report,
    resistant,
    service,
    sweep,
)
from benchmarks.case import WORKLOADS
from benchmarks.processes import CHECKS
from benchmarks.timing import measure

_TUNING_SEED, _REPORTED_SEED, _SHAPES = 1, 5, 120


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description="With no options, runs everything.")
    add = parser.add_argument
    add("-k", action="append", metavar="NAME", help="only this workload or check, or all that contain NAME")
    add("--full", action="store_true", help="with -k: also statsmodels, the floor, memory and 10× the size")
    add("--list", action="store_true", help="print the names")
    add("--write-docs", action="store_true", help="rewrite the figures in docs/performance.md")
    add = parser.add_subparsers(dest="command").add_parser("sweep", help="random shapes").add_argument
    add("--seed", type=int, default=_TUNING_SEED, help=f"the docs report seed {_REPORTED_SEED}")
    add("--shapes", type=int, default=_SHAPES, help="how many (default: %(default)s)")
    add("--only", type=int, nargs="+", metavar="NUMBER", help="run these shapes of the seed alone")
    return parser


def _matching(wanted: str, names: Sequence[str]) -> list[str]:
    found = [wanted] if wanted in names else [name for name in names if wanted.lower() in name.lower()]
    return found or sys.exit(f"nothing is named like {wanted!r}; --list prints the names")


def _run(names: Sequence[str], full: bool) -> report.Results:
    """One failure, such as a wrong answer, does not stop the rest."""
    results = report.Results()
    for name in names:
        try:
            if name in WORKLOADS:
                results.rows[name] = measure(WORKLOADS[name], full)
                print(report.as_line(name, results.rows[name]), flush=True)
            else:
                for fact, value in CHECKS[name]():
                    results.facts[fact] = value
                    print(f"{fact}: {value}", flush=True)
        except Exception:
            traceback.print_exc()
            results.failed.append(name)
    return results


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    names = [*WORKLOADS, *CHECKS]
    if options.list:
        print(*names, sep="\n")
        return 0
    if options.write_docs and (options.k or options.command):
        parser.error("--write-docs needs the whole run")
    if options.command:
        results = sweep.run(options.seed, options.only or range(options.shapes))
    elif options.k:
        results = _run([name for wanted in options.k for name in _matching(wanted, names)], options.full)
    else:
        results = _run(names, full=True)
        swept = sweep.run(_REPORTED_SEED, range(_SHAPES))
        results.facts |= swept.facts
        results.failed += swept.failed
    if options.full or not (options.k or options.command):
        print("\n" + report.as_markdown(results))
    if results.failed:
        print("Failed:", "; ".join(results.failed), file=sys.stderr)
        return 1
    if options.write_docs:
        report.write_docs(results)
    return 0
