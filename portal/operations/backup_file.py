"""A backup is gzipped JSON lines: a header, pages of rows that each name their table and columns, and an end mark."""

import base64
import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import IO, Any

from portal.operations.schema import Migration
from scheduler.errors import Invalid

FORMAT = "moorage-backup-1"
_END = {"end": True}
_MAX_HEADER_BYTES = 2**20


@dataclass
class Header:
    made_at: str
    migrations: set[Migration]


@dataclass
class Page:
    table: str
    columns: list[str]
    rows: list[Any]


def write(target: IO[bytes], header: Header, pages: Iterable[Page]) -> int:
    """Returns the number of rows."""
    rows = 0
    with gzip.GzipFile("", "wb", 3, target) as packed:
        packed.write(_line({"format": FORMAT, "made_at": header.made_at, "migrations": sorted(header.migrations)}))
        for page in pages:
            packed.write(_line(vars(page)))
            rows += len(page.rows)
        packed.write(_line(_END))
    return rows


def check(file: Path) -> Header:
    """Reads it to the end, so that damage is found before anything is changed."""
    try:
        with gzip.open(file) as packed:
            first = json.loads(packed.readline(_MAX_HEADER_BYTES))
            if first["format"] != FORMAT:
                raise ValueError
            datetime.fromisoformat(first["made_at"])
            header = Header(first["made_at"], {(app, name) for app, name in first["migrations"]})
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, LookupError, TypeError):
        raise Invalid(f"{file} is not a file that `moorage backup` wrote, or its start is damaged.") from None
    for _ in pages(file):
        pass
    return header


def pages(file: Path) -> Iterator[Page]:
    try:
        with gzip.open(file) as packed:
            packed.readline()
            while (entry := json.loads(packed.readline())) != _END:
                yield Page(**entry)
            # Reading on to the end makes gzip compare its checksum.
            if packed.read(1):
                raise ValueError
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, TypeError):
        raise Invalid(f"{file} is cut short or damaged. Nothing was restored.") from None


def _line(entry: Any) -> bytes:
    return json.dumps(entry, default=_as_text, separators=(",", ":")).encode() + b"\n"


def _as_text(value: Any) -> str:
    """In the form that the field's `to_python` reads."""
    if isinstance(value, bytes | memoryview):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)
