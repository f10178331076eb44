"""Collects what the benchmarks measure, and ends the run with the report."""

from collections import defaultdict
from typing import Any

import pytest

from benchmarks import report

_RESULTS = report.Results(defaultdict(report.Row), {})


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--write-docs", action="store_true", help="rewrite the figures in docs/performance.md")


@pytest.fixture
def results() -> report.Results:
    return _RESULTS


def pytest_terminal_summary(terminalreporter: Any, exitstatus: int, config: Any) -> None:
    terminalreporter.write_line("\n" + report.as_markdown(_RESULTS))
    if config.getoption("--write-docs") and not exitstatus:
        report.write_docs(_RESULTS)
