"""`python -m benchmarks --help` lists the ways to run."""

import os

# These two hold OpenBLAS to an older kernel, which would handicap NumPy. It reads them when first imported.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)

from benchmarks.cli import main  # noqa: E402

raise SystemExit(main())
