import sys
from datetime import datetime, time, timedelta

import openpyxl
import pytest

from fastreg.files import scan


@pytest.fixture
def book(tmp_path):
    """Saves sheets, each a list of rows."""

    def book(**sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return book


def test_cells_keep_their_meaning(book, read):
    times = [datetime(2024, 2, 1), datetime(2024, 2, 1, 10, 30)]
    rows = [
        ["Export; site 3"],
        [],
        ["t", "clock", "age", "g", "x", "y"],
        [None, None, None, None, "ppb", "µg/m³"],
        [times[0], time(22), timedelta(hours=30), 7, 1.234, -999],
        [],
        [times[1], time(0, 0, 5), timedelta(seconds=5), "007", 1e-9, 2],
    ]
    assert read(book(Data=rows), *rows[2], na_values={"y": -999}) == {
        "t": [times[0], None, times[1]],
        "clock": [timedelta(hours=22), None, timedelta(seconds=5)],
        "age": [timedelta(hours=30), None, timedelta(seconds=5)],
        "g": ["7", None, "007"],
        "x": [1.234, None, 1e-9],
        "y": [None, None, 2],
    }


def test_numbers_stored_as_text(book, read):
    assert read(book(Data=[["y"], ["1,5"], [1.234]]), "y", decimal=",") == {"y": [1.5, 1.234]}


def test_the_sheet_is_found_or_asked_for(book, read):
    january = [["x", "y"], [1, 2]]
    assert read(book(Notes=[["Serial", 5]], Jan=january)) == {"x": [1], "y": [2]}
    path = book(Jan=january, Feb=[["x", "y"], [3, 4]])
    with pytest.raises(ValueError, match="'Jan', 'Feb'.*sheet="):
        read(path)
    assert read(path, sheet="Feb") == {"x": [3], "y": [4]}
    with pytest.raises(ValueError, match="did you mean 'Feb'"):
        read(path, sheet="Febr")


def test_refusals(book, write, read, monkeypatch):
    with pytest.raises(ValueError, match="line 4: 'oops'"):
        read(book(Data=[[], ["y"], [1], ["oops"], [2]]), "y")
    with pytest.raises(ValueError, match="no data rows"):
        read(book(Data=[]))
    with pytest.raises(ValueError, match="delimiter= does not apply to workbooks"):
        scan(book(Data=[]), delimiter=";")
    with pytest.raises(ValueError, match="workbook is damaged"):
        read(write(b"PK", "cut.xlsx"))
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ImportError, match="pip install python_calamine"):
        read(book(Data=[["y"], [1]]), "y")
