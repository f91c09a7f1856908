"""Tells a file's format from its content, since an upload or a request body has no name to trust."""

import re

from scheduler.files import grid, limits
from scheduler.files.delimited import read_delimited
from scheduler.files.documents import read_json, read_yaml
from scheduler.files.encoding import decode
from scheduler.files.table import Table, bad_file, check_limit

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old xls workbook, or one with a password. Save it as xlsx with no password, or as CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF": "a PDF. Save the table as CSV or xlsx",
}
_FIRST_LINE = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)
_JSON_START = re.compile(r"""\{|//|/\*|\[\s*([\[\]{"'/0-9]|$)""")
_YAML_START = re.compile(r"(---|-)(\s|$)|%YAML")
# YAML's flow style looks like JSON with bare keys, or with a comment above it.
_YAML_FLOW = re.compile(r"#|[\s\[]*\{\s*\w+: ")
_YAML_KEY = re.compile(r"[^,;\t]+:(\s|$)")


def read_table(kind: str, data: bytes, encoding: str | None = None) -> Table:
    check_limit(len(data), limits.MAX_BYTES, "bytes")
    if data.startswith(b"PK\x03\x04"):
        # Imported late: openpyxl adds 0.2 s to the start of every command.
        from scheduler.files.workbook import read_workbook

        return read_workbook(kind, data)
    for start, description in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise bad_file(f"The file is {description}.")
    notes: list[str] = []
    table = _read_text(kind, text_of(data, encoding, notes))
    table.notes[:0] = notes
    return table


def text_of(data: bytes, encoding: str | None, notes: list[str]) -> str:
    # DOS programs end a file with Ctrl-Z.
    return _unfenced(decode(data.rstrip(b"\x1a"), encoding, notes))


def _unfenced(text: str) -> str:
    """Text copied from a README or a chat comes in a code fence. Its line stays, so that row numbers hold."""
    if text.startswith("```"):
        return text[len(text.partition("\n")[0]) :].rstrip().removesuffix("```")
    return text


def _read_text(kind: str, text: str) -> Table:
    first = _FIRST_LINE.search(text.replace("\r", "\n"))
    if not first:
        raise bad_file("The file is empty.")
    line = first[1][:1000].rstrip()
    if _YAML_START.match(line):
        return read_yaml(kind, text)
    if _JSON_START.match(line):
        return read_yaml(kind, text) if _YAML_FLOW.match(text) else read_json(kind, text)
    # A title such as "Hosts: March" looks like YAML too, so a table has the first try.
    table = read_delimited(kind, text)
    if _YAML_KEY.match(line) and (table is None or len(table.headers) == 1 or table.headers[0].count(": ")):
        return read_yaml(kind, text)
    if table is None:
        raise grid.no_header([line])
    return table
