"""A workbook's sheet as comma-separated text, so that it is read by the rules of text files."""

import csv
import io
import os
from collections.abc import Collection
from datetime import timedelta
from functools import lru_cache
from itertools import islice

from fastreg.errors import listing, optional, unknown
from fastreg.files.names import matches, numbered
from fastreg.files.options import Options
from fastreg.files.top import TOP_ROWS


def sheet_text(path: str, wanted: Collection[str], options: Options) -> bytes:
    """The sheet that the options name, or else the only one that has the wanted columns."""
    stat = os.stat(path)
    sheets = _sheets(path, options.sheet, options.decimal_mark or ".", (stat.st_size, stat.st_mtime_ns))
    able = [name for name, text in sheets.items() if _has_columns(text, wanted)]
    if len(able) > 1:
        raise ValueError(f"{path}: the sheets {listing(able)} could each be meant; pass sheet= to name one")
    return sheets[able[0]] if able else next(iter(sheets.values()), b"")


def _has_columns(text: bytes, wanted: Collection[str]) -> bool:
    """Whether a row near the top has the wanted names, or with none wanted, starts two columns."""
    rows = islice(csv.reader(io.TextIOWrapper(io.BytesIO(text), "utf-8")), TOP_ROWS)
    if wanted:
        return any(all(matches(wanted, numbered(row)).values()) for row in rows)
    return any(sum(map(bool, row)) > 1 for row in rows)


@lru_cache(maxsize=1)  # a fit opens its file several times; `version` notices a change
def _sheets(path: str, only: str | None, decimal: str, version: tuple[int, int]) -> dict[str, bytes]:
    calamine = optional("python_calamine", "reading a workbook")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            if only and only not in book.sheet_names:
                raise ValueError(f"{path}: {unknown('sheet', only, book.sheet_names)}")
            visible = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
                and sheet.typ == calamine.SheetTypeEnum.WorkSheet
            ]
            return {
                name: _as_text(
                    book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False),
                    decimal,
                )
                for name in ([only] if only else visible)
            }
    except calamine.CalamineError as error:
        raise ValueError(
            f"{path}: the workbook is damaged, locked or of another format ({error}); save it again as .xlsx"
        ) from None


def _as_text(rows: list[list[object]], decimal: str) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_spelled(cell, decimal) for cell in row] for row in rows)
    return text.getvalue().encode()


def _spelled(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return " ".join(str(cell).splitlines())  # so that a line of the text is a row of the sheet
