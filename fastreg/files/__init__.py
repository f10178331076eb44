"""CSV, TSV and Parquet files as an ordered stream of Arrow tables. pyarrow is imported on first read."""

from fastreg.files.parts import Part, Role
from fastreg.files.source import Scan, scan

__all__ = ["Part", "Role", "Scan", "scan"]
