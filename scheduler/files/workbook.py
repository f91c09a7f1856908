"""Reads an xlsx workbook."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from scheduler.errors import Refusal
from scheduler.files import grid, limits
from scheduler.files.table import Table, Unreadable, bad_file, check_limit, shorten

_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3}[0-9]{1,7}:[A-Z]{1,3}[0-9]{1,7})""")
_NO_RESULT = Unreadable("The formula has no saved result. Open the workbook in a spreadsheet program and save it.")
_DATE = Unreadable("The spreadsheet turned this cell into a date or time. Format it as text and type it again.")
_SHEET_ROWS = 1_048_576


def read_workbook(kind: str, data: bytes) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile never yields more than a member's declared size, so this sum is a true bound.
            check_limit(sum(part.file_size for part in archive.infolist()), limits.MAX_UNPACKED_BYTES, "bytes unpacked")
            if "[Content_Types].xml" not in archive.namelist():
                raise bad_file("This is an archive or an OpenDocument file, not a workbook. Save it as xlsx or CSV.")
        with warnings.catch_warnings(action="ignore"):
            return _read(kind, data)
    except Refusal:
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP, XML and number parsers raise.
        raise bad_file(f"The workbook is damaged ({shorten(error)}). Save it again as xlsx or CSV.") from None


def _read(kind: str, data: bytes) -> Table:
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    sheet, header_number = _choose_sheet(kind, [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"])
    # The streaming reader tells of neither formulas nor merged cells, so they are looked for in the sheet's XML.
    with sheet._get_source() as source:
        xml = source.read()
    check_limit(xml.count(b"<c ") + xml.count(b"<c>") + xml.count(b":c "), limits.MAX_CELLS, "cells")
    lines = _lines(sheet)
    if _FORMULA.search(xml):
        formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True, keep_links=False)[sheet.title]
        lines = _mark_missing_results(lines, formulas)
    merged = [range_boundaries(reference.decode()) for reference in _MERGED.findall(xml)]
    del xml
    table = grid.to_table("xlsx", _fill_merged(lines, merged, header_number), header_number)
    # A sheet leaves out the empty cells at the end of a row.
    check_limit(len(table.rows) * len(table.headers), limits.MAX_CELLS, "cells")
    for row in table.rows:
        row.cells = dict.fromkeys(table.headers) | row.cells
    if len(book.worksheets) > 1:
        table.notes.append(f'Only the sheet "{shorten(sheet.title)}" was read.')
    return table


def _choose_sheet(kind: str, sheets: list[Any]) -> tuple[Any, int]:
    check_limit(len(sheets), limits.MAX_SHEETS, "sheets")
    sheets = [sheet for sheet in sheets if sheet.title.strip().lower() in (kind, kind[:-1])] or sheets
    openings = [list(islice(_lines(sheet), limits.HEADER_SEARCH_ROWS)) for sheet in sheets]
    headers = [(sheet, grid.find_header(kind, opening)[1]) for sheet, opening in zip(sheets, openings, strict=True)]
    tables = [(sheet, number) for sheet, number in headers if number]
    if len(tables) > 1:
        titles = ", ".join(shorten(sheet.title) for sheet, _ in tables)
        raise bad_file(f'Several sheets have a name column: {titles}. Rename the one to import to "{kind}".')
    if not tables:
        raise grid.no_header(next((cells for opening in openings for _, cells in opening if any(cells)), ()))
    return tables[0]


def _rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    # The size that a sheet declares is often wrong.
    sheet.reset_dimensions()
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        check_limit(number, _SHEET_ROWS, "rows")
        yield number, cells


def _lines(sheet: Any) -> Iterator[tuple[int, list[object]]]:
    return ((number, [_value(cell) for cell in cells]) for number, cells in _rows(sheet))


def _value(cell: Any) -> object:
    value = cell.value
    if cell.data_type == "e":
        return Unreadable(f"{shorten(value)} is a spreadsheet error, not a value.")
    if isinstance(value, date | time | timedelta):
        return _DATE
    if isinstance(value, float):
        # Spreadsheets show 15 digits, which hides the noise in a result such as 0.1 + 0.2.
        return Decimal(f"{value:.15g}")
    return "" if value is None and cell.data_type == "str" else value


def _mark_missing_results(
    lines: Iterator[tuple[int, list[object]]], formulas: Any
) -> Iterator[tuple[int, list[object]]]:
    for (number, values), (_, cells) in zip(lines, _rows(formulas), strict=True):
        pairs = zip(values, cells, strict=True)
        yield number, [_NO_RESULT if value is None and cell.data_type == "f" else value for value, cell in pairs]


def _fill_merged(lines: Iterator[tuple[int, list[object]]], merged: list[Any], header: int) -> Iterator[grid.Line]:
    """A value that is merged down several rows belongs to each of them."""
    starts: dict[int, list[tuple[int, int]]] = {}
    for column, first_row, _, last_row in merged:
        if first_row > header:
            starts.setdefault(first_row, []).append((column - 1, last_row))
    running: dict[int, tuple[object, int]] = {}
    for number, cells in lines:
        running = {index: entry for index, entry in running.items() if entry[1] >= number}
        for index, (value, _) in running.items():
            cells.extend([None] * (index + 1 - len(cells)))
            cells[index] = value
        running |= {index: (cells[index], last) for index, last in starts.get(number, ()) if index < len(cells)}
        yield number, cells
