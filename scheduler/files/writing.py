"""Writes a table in any export format."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date

import orjson
import yaml

from scheduler.errors import Invalid, TooLarge
from scheduler.files.formulas import guard

CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "tsv": "text/tab-separated-values; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "json": "application/json",
    "yaml": "application/yaml",
}
FORMATS = tuple(CONTENT_TYPES)
XLSX_CELL_LENGTH = 32_767

_BREAKS_A_LIST = re.compile(r"[,;\r\n]|^\[")


def write_table(columns: Sequence[str], rows: Iterable[Sequence[object] | Mapping[str, object]], format: str) -> bytes:
    """Each row is a sequence in the order of `columns`, or a mapping by column. A cell may be a list or a time."""
    if format not in FORMATS:
        raise Invalid(f"Choose one of these formats: {', '.join(FORMATS)}.", field="format")
    names = [str(column) for column in columns]
    table = ([_plain(cell) for cell in (map(row.get, columns) if isinstance(row, Mapping) else row)] for row in rows)
    if format == "xlsx":
        return _workbook(names, table)
    if format in ("csv", "tsv"):
        return _delimited(names, table, "," if format == "csv" else "\t")
    items = [dict(zip(names, row, strict=True)) for row in table]
    if format == "json":
        return orjson.dumps(items, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(items, Dumper=dumper, sort_keys=False, allow_unicode=True, encoding="utf-8")


def _plain(value: object) -> object:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    # Joining gives a true str even for a subclass such as Django's SafeString, which YAML cannot write.
    return value.isoformat() if isinstance(value, date) else "".join(iter(str(value)))


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        items = [_text(item) for item in value]
        return orjson.dumps(items).decode() if any(map(_BREAKS_A_LIST.search, items)) else ",".join(items)
    return orjson.dumps(value).decode() if isinstance(value, dict) else str(value)


def _delimited(names: list[str], table: Iterable[list[object]], separator: str) -> bytes:
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator)
    writer.writerow(map(guard, names))
    writer.writerows([guard(_text(cell)) for cell in row] for row in table)
    text = out.getvalue()
    # Without the mark, Excel reads UTF-8 as the local code page.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _workbook(names: list[str], table: Iterable[list[object]]) -> bytes:
    # Imported late: openpyxl adds 0.2 s to the start of every command.
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell, WriteOnlyCell

    rows: list[list[object]] = [
        [cell if cell is None or type(cell) in (int, float) else _text(cell) for cell in row] for row in table
    ]
    for number, row in enumerate(rows, start=2):
        for name, cell in zip(names, row, strict=True):
            if isinstance(cell, str) and len(cell) > XLSX_CELL_LENGTH:
                raise TooLarge(
                    f"Row {number}, column {name} is longer than the {XLSX_CELL_LENGTH:,} characters that a "
                    "workbook cell can hold. Export as CSV, JSON or YAML."
                )

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Moorage")
    sheet.freeze_panes = "A2"

    def text_cell(text: str) -> Cell:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text))
        cell.data_type = "s"
        # The text format keeps "= 4" from turning into a formula when someone edits the cell.
        cell.number_format = "@"
        return cell

    for cells in [list[object](names), *rows]:
        sheet.append([text_cell(cell) if isinstance(cell, str) else cell for cell in cells])
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()
