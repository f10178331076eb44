"""`python -m benchmarks [--write-docs] [-k NAME]`. Other options go to pytest."""

import os
import subprocess
import sys
from pathlib import Path

# These two hold OpenBLAS to an older kernel, which would handicap NumPy.
environment = {
    name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}
options = ["-q", "--benchmark-quiet", "--benchmark-max-time=1.5", "--benchmark-min-rounds=3", *sys.argv[1:]]
raise SystemExit(
    subprocess.call([sys.executable, "-m", "pytest", str(Path(__file__).parent), *options], env=environment)
)
