"""Reads text whose cells are parted by commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from scheduler.files import grid, limits
from scheduler.files.formulas import unguard
from scheduler.files.table import BadFile, Table, Unreadable, bad_file, check_limit

_SEPARATORS = {",": "CSV", ";": "CSV with semicolons", "\t": "TSV", "|": "a text table"}
_RULE = re.compile(r"[+|][-+|=: ]+")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!)")
_COMMENT = re.compile(r"#(\s|$)")

# One cell may list every host of an aggregate.
csv.field_size_limit(limits.MAX_BYTES)


def read_delimited(kind: str, text: str) -> Table | None:
    """None if no separator gives a row of column names."""
    found = {separator: grid.find_header(kind, _opening(text, separator)) for separator in _SEPARATORS}
    separator = max(found, key=lambda candidate: found[candidate][0])
    known_columns, header_number = found[separator]
    if not known_columns:
        return None
    check_limit(text.count(separator), limits.MAX_CELLS, "cells")
    check_limit(text.count("\n") or text.count("\r"), limits.MAX_CELLS, "lines")
    commented_out: list[int] = []
    table = grid.to_table(_SEPARATORS[separator], _lines(text, separator, header_number, commented_out), header_number)
    if separator == ",":
        table.decimal_mark = "."
    if commented_out:
        table.notes.append(f"Rows that start with # were left out: {len(commented_out)}, from row {commented_out[0]}.")
    return table


def _opening(text: str, separator: str) -> list[grid.Line]:
    lines: list[grid.Line] = []
    try:
        for line in islice(_lines(text[:500_000], separator, 0, []), limits.HEADER_SEARCH_ROWS):
            lines.append(line)
    except BadFile:
        # Quotes look broken under the wrong separator. Under the right one, the full read reports them.
        pass
    return lines


def _lines(text: str, separator: str, header_number: int, commented_out: list[int]) -> Iterator[grid.Line]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            first = cells[0] if cells else ""
            if first.startswith("#") and number > header_number > 0 and not _SPREADSHEET_ERROR.fullmatch(first):
                commented_out.append(number)
            elif cells and not _COMMENT.match(first) and not (separator == "|" and _RULE.fullmatch("|".join(cells))):
                yield number, [_value(cell) for cell in cells]
            number = reader.line_num + 1
    except csv.Error:
        raise bad_file(
            'A quote is not closed, or text follows the closing quote. Inside quotes, write " as "".', row=number
        ) from None


def _value(cell: str) -> object:
    """An export guards the text #N/A with an apostrophe, so only a bare one is an error."""
    if "#" in cell and _SPREADSHEET_ERROR.fullmatch(cell.strip()):
        return Unreadable(f"{cell.strip()} is a spreadsheet error, not a value.")
    return unguard(cell)
