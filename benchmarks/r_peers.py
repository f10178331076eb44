"""Peers that run in R. They time themselves, so starting R and passing it the data do not count."""

import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.case import Peer

_SCRIPT = """
suppressMessages(library({package}))
column <- function(name) readBin(name, "double", {rows})
data <- data.frame({columns})
{setup}
work <- function() {{ {code} }}
times <- system.time(answer <- work())[["elapsed"]]
while (sum(times) < 2) times <- c(times, system.time(work())[["elapsed"]])
writeBin(as.double(c(min(times), answer)), "answer")
"""


@cache
def _has_package(package: str) -> bool:
    command = ["Rscript", "-e", f"library({package})"]
    return bool(shutil.which("Rscript")) and not subprocess.run(command, capture_output=True).returncode


def r_peer(
    package: str, columns: Mapping[str, np.ndarray], code: str, setup: str = "", share: float = 1.0
) -> dict[str, Peer]:
    """The peer under its name, or nothing if R or the package is absent.

    `code` finds the numbers in a frame called `data`, and gives the first of fastreg's answers in fastreg's
    order. `setup` is not timed. A slow loop may cover just the first `share` of the fits.
    """
    if not _has_package(package):
        print(f"R's {package} is not installed, and is left out")
        return {}

    @cache
    def outcome() -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            for name, values in columns.items():
                np.asarray(values, float).tofile(Path(folder, f"{name}.bin"))
            script = _SCRIPT.format(
                package=package,
                rows=len(next(iter(columns.values()))),
                columns=", ".join(f'{name} = column("{name}.bin")' for name in columns),
                setup=setup,
                code=code,
            )
            Path(folder, "peer.R").write_text(script)
            subprocess.run(["Rscript", "peer.R"], cwd=folder, check=True)
            return np.fromfile(Path(folder, "answer"))

    peer = Peer(lambda: outcome()[1:], seconds=lambda: outcome()[0], share=share)
    return {f"R {package}" + "†" * (share < 1): peer}
