"""FairQueue a file's bytes into text."""

import codecs
import re

from scheduler.errors import Invalid
from scheduler.files.table import bad_file, shorten

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Western text has an accent here and there. Other scripts give runs of high bytes.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{3}|[\x81\x8d\x8f\x90\x9d]")
# Python lists these as text encodings, but no file is saved in them, and some take quadratic time.
_NOT_FOR_FILES = {"idna", "punycode", "undefined", "unicode-escape", "raw-unicode-escape", "utf-7"}


def decode(data: bytes, encoding: str | None, notes: list[str]) -> str:
    marked = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    chosen = marked or (_known(encoding) if encoding else _unmarked(data))
    try:
        return data.decode(chosen).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        if not encoding and not marked and chosen == "utf-8" and _is_western(data):
            notes.append("The file is not UTF-8, so it was read as Windows-1252. Check names that have accents.")
            return data.decode("cp1252")
        raise bad_file(
            f"This is not {chosen.upper()} text. Save the file as UTF-8, or name its encoding, such as cp1251 or gbk.",
            row=data.count(b"\n", 0, error.start) + 1,
        ) from None


def _known(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
        if name not in _NOT_FOR_FILES and "a".encode(name):
            return name
    except (LookupError, ValueError):
        pass
    raise Invalid(f"There is no text encoding named {shorten(encoding)}.", field="encoding")


def _unmarked(data: bytes) -> str:
    start = data[:200]
    if start[1::2].count(0) > len(start) / 4:
        return "utf-16-le"
    return "utf-16-be" if start[0::2].count(0) > len(start) / 4 else "utf-8"


def _is_western(data: bytes) -> bool:
    # Valid UTF-8 accents beside the bad bytes mean that two encodings were mixed, or that the file was cut.
    return not _NOT_WESTERN.search(data) and data.decode("utf-8", "ignore").isascii()
