"""Finds the table in the rows of a CSV file or a sheet, among titles, blank rows and repeated headers."""

from collections.abc import Iterable, Sequence

from scheduler.files import limits
from scheduler.files.columns import NAME, find_column
from scheduler.files.table import BadFile, Row, Table, bad_file, check_limit, shorten
from scheduler.files.values import UNITS, is_blank

Line = tuple[int, Sequence[object]]


def find_header(kind: str, lines: Sequence[Line]) -> tuple[int, int]:
    """How many known columns the likeliest header has, and its row number. (0, 0) if no row has a name column."""
    best = (0, 0)
    for number, cells in lines:
        known = {find_column(kind, cell.strip()) for cell in cells[: limits.MAX_COLUMNS] if isinstance(cell, str)}
        known.discard(None)
        if NAME in known and len(known) > best[0]:
            best = (len(known), number)
    return best


def no_header(first_row: Sequence[object]) -> BadFile:
    return bad_file(
        f"No column is called name in the first {limits.HEADER_SEARCH_ROWS} rows. Add a row of column names. "
        f'The file starts with "{shorten(", ".join(str(cell) for cell in first_row[:20] if cell is not None))}".'
    )


def to_table(format: str, lines: Iterable[Line], header_number: int) -> Table:
    table = Table(format, [], [])
    headers: list[str] = []
    cell_count = 0
    for number, cells in lines:
        cell_count += len(cells)
        check_limit(cell_count, limits.MAX_CELLS, "cells")
        if number == header_number:
            headers = _headers(number, cells)
        elif number < header_number or all(map(is_blank, cells)) or _repeats(headers, cells):
            continue
        elif not table.rows and (units := _units(cells)):
            headers = [_with_unit(header, units.get(index)) for index, header in enumerate(headers)]
        else:
            if not all(map(is_blank, cells[len(headers) :])):
                raise bad_file(
                    f"The row has more cells than the {len(headers)} column names. "
                    "Name every column, and put quotes around a cell that holds a list or a decimal comma.",
                    row=number,
                )
            table.rows.append(Row(number, {name: cell for name, cell in zip(headers, cells, strict=False) if name}))
            check_limit(len(table.rows), limits.MAX_ROWS, "rows")
    table.headers = [header for header in headers if header]
    return table


def _headers(number: int, cells: Sequence[object]) -> list[str]:
    headers = ["" if cell is None else str(cell).strip() for cell in cells]
    while not headers[-1]:
        headers.pop()
    check_limit(len(headers), limits.MAX_COLUMNS, "columns")
    for index, header in enumerate(headers):
        if header and header in headers[:index]:
            raise bad_file("Two columns have this name. Remove one.", row=number, column=header)
    return headers


def _repeats(headers: list[str], cells: Sequence[object]) -> bool:
    """Files that were joined end to end repeat their header."""
    return len(cells) >= len(headers) > 1 and all(
        str(cell or "").strip("\ufeff ") == header for header, cell in zip(headers, cells, strict=False)
    )


def _units(cells: Sequence[object]) -> dict[int, str]:
    """The units by position, if this row holds nothing else."""
    words = {index: str(cell).strip(" ()[]-").lower() for index, cell in enumerate(cells) if not is_blank(cell)}
    units = {index: word for index, word in words.items() if len(word) > 1 and word in UNITS}
    is_units_row = len(words) < len(cells) and all(word in ("", "count") or word in UNITS for word in words.values())
    return units if is_units_row else {}


def _with_unit(header: str, unit: str | None) -> str:
    return f"{header} ({unit})" if unit and unit not in header.lower() else header
