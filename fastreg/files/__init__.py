"""Text files, workbooks and Parquet as an ordered stream of Arrow tables. pyarrow loads on first read."""

from fastreg.files.in_memory import dates_from_text, looks_like_dates, times_of_day
from fastreg.files.parts import FilePart, Role
from fastreg.files.source import Scan, scan
from fastreg.files.spelling import BOOLEAN, MISSING_WORDS

__all__ = [
    "BOOLEAN",
    "MISSING_WORDS",
    "FilePart",
    "Role",
    "Scan",
    "dates_from_text",
    "looks_like_dates",
    "scan",
    "times_of_day",
]
