"""The tables and the chart."""

import os
import platform
import re
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

_DOCS = Path(__file__).parents[1] / "docs"
_PACKAGES = [
    "numba",
    "numpy",
    "scipy",
    "pandas",
    "pyarrow",
    "polars",
    "polars-ds",
    "polars-ols",
    "duckdb",
    "statsmodels",
    "xarray",
]


@dataclass
class Row:
    """What was measured of one workload, with times in seconds."""

    about: str = ""
    target: float | None = None
    target_peer: str | None = None
    seconds: float = float("nan")
    peers: dict[str, float] = field(default_factory=dict)
    simpler: dict[str, float] = field(default_factory=dict)
    statsmodels: float | None = None
    sampled: bool = False
    floor: float | None = None
    peak: int | None = None
    growth: float | None = None

    @property
    def lead(self) -> float | None:
        """Over the fastest peer, or over statsmodels where that is the only one."""
        rival = min(self.peers.values(), default=self.statsmodels)
        return rival and rival / self.seconds

    @property
    def target_lead(self) -> float | None:
        """The lead that the target asks for, restated over the fastest peer."""
        if self.target and self.target_peer:
            return self.target * (min(self.peers.values()) / self.peers[self.target_peer])
        return self.target


@dataclass
class Results:
    """The workloads' rows, other measurements in words, and the names of any that failed."""

    rows: dict[str, Row] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)


def figure(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    return format(value, ",.0f" if value >= 100 else ".3g" if value >= 1 else ".2g") + unit


def _peers(row: Row) -> str:
    fastest_first = sorted(row.peers.items(), key=lambda peer: peer[1])
    return "; ".join(f"{peer} {figure(seconds * 1000)}" for peer, seconds in fastest_first)


def _verdict(row: Row) -> str:
    if not (row.target_lead and row.lead):
        return ""
    verdict = "MISSED" if row.lead < row.target_lead else "met"
    if row.target_peer and row.target_lead != row.target:
        reached = figure(row.peers[row.target_peer] / row.seconds, "×")
        return f"{row.target:g}× over {row.target_peer} {verdict}, at {reached}"
    return f"{row.target:g}× {verdict}"


def _beside_simpler(row: Row) -> list[str]:
    return [f"{figure(row.seconds / seconds)} times {name}" for name, seconds in row.simpler.items()]


def as_line(name: str, row: Row) -> str:
    rivals = _peers(row) or (row.statsmodels and f"statsmodels {figure(row.statsmodels * 1000)}")
    cells = [name, f"fastreg {figure(row.seconds * 1000)} ms", rivals, _verdict(row), *_beside_simpler(row)]
    return f"{figure(row.lead, '×'):>8}  " + " | ".join(filter(None, cells))


def _cells(name: str, row: Row) -> list[str]:
    return [
        "; ".join([f"{name}: {row.about}", *_beside_simpler(row)]),
        figure(row.seconds * 1000),
        _peers(row),
        figure(row.lead if row.peers else None, "×"),
        _verdict(row).replace("MISSED", "**missed**"),
        figure(row.statsmodels and row.statsmodels / row.seconds, "×" + "†" * row.sampled),
        figure(row.floor and row.seconds / row.floor, "×"),
        figure(row.peak and row.peak / 2**20),
        figure(row.growth, "×"),
    ]


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [header, ["---"] * len(header), *rows])


def _machine() -> str:
    details = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    found = dict(re.findall(r"^(model name|cpu family)\s*: (.*)", details, re.MULTILINE))
    name = f"{found['model name']} (family {found['cpu family']})" if len(found) == 2 else platform.machine()
    packages = ", ".join(f"{package} {version(package)}" for package in _PACKAGES)
    vectors = ", with AVX-512" * ("avx512f" in details)
    return f"{os.cpu_count()} cores of {name}{vectors}; Python {platform.python_version()}, {packages}."


def as_markdown(results: Results) -> str:
    header = [
        "Workload",
        "ms",
        "Peers, ms",
        "Lead",
        "Target",
        "Over statsmodels",
        "Over the floor",
        "Peak MB",
        "At 10× size",
    ]
    facts = list(map(list, results.facts.items()))
    workloads = _table(header, [_cells(name, row) for name, row in results.rows.items()])
    return "\n\n".join([_machine(), workloads, _table(["Also", "Measured"], facts)])


def write_docs(results: Results) -> None:
    page = _DOCS / "performance.md"
    before, start, rest = page.read_text(encoding="utf-8").partition("<!-- measured -->")
    page.write_text(
        f"{before}{start}\n\n{as_markdown(results)}\n\n{rest[rest.index('<!-- end -->') :]}", encoding="utf-8"
    )
    _chart({name: row for name, row in results.rows.items() if row.peers}, _DOCS / "images/performance.png")


def _chart(rows: dict[str, Row], path: Path) -> None:
    from matplotlib.figure import Figure

    chart = Figure((7.5, 1 + 0.27 * len(rows)), layout="constrained")
    axes, leads = chart.subplots(), [row.lead or 1 for row in rows.values()]
    colours = ["#c8372d" if lead < 1 else "#2b6a9b" for lead in leads]
    axes.barh(list(rows), [lead - 1 for lead in leads], left=1, color=colours)
    for place, lead in enumerate(leads):
        axes.annotate(
            figure(lead, "×"),
            (max(lead, 1), place),
            (5, 0),
            textcoords="offset points",
            va="center",
            size=8,
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xscale="log",
        xlim=(min(0.5, *leads) / 1.5, 2 * max(leads)),
        ylim=(len(rows) - 0.4, -0.6),
        xlabel="speed relative to the fastest peer",
    )
    axes.xaxis.set_major_formatter("{x:g}×")
    chart.savefig(path, dpi=90)
