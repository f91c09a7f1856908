"""Turns a file's bytes into text."""

import codecs

from scheduler.errors import Invalid
from scheduler.files import limits
from scheduler.files.table import bad_file, shorten

_PLAIN = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
# Names give too little text to tell code pages apart: with cp1251 on this list, café would be read as Russian.
_GUESSED = {"cp1252": "Windows-1252", "utf-16-le": "UTF-16LE", "utf-16-be": "UTF-16BE"}
# Python lists these as text encodings, but no file is saved in them, and some take quadratic time.
_NOT_FOR_FILES = {"idna", "punycode", "undefined", "unicode-escape", "raw-unicode-escape", "utf-7"}
_ADVICE = "Save it as UTF-8, or name its encoding, such as cp1251 or gbk."


def decode(data: bytes, encoding: str | None, notes: list[str]) -> str:
    import chardet  # Late, since a worker reads no file.

    found = chardet.detect(
        data,
        max_bytes=limits.MAX_BYTES,
        include_encodings=[*_PLAIN, *_GUESSED],
        no_match_encoding=None,
        compat_names=False,
    )
    named = encoding and _known(encoding)
    chosen = named if named and found["confidence"] < 1 else found["encoding"]
    if not chosen:
        raise bad_file(f"The file holds control characters, or is not text in a known encoding. {_ADVICE}")
    if not named and chosen in _GUESSED:
        notes.append(
            f"The file was read as {_GUESSED[chosen]}, which is a guess. Check names that are not plain ASCII."
        )
    try:
        return data.decode(chosen).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        row = data.count(b"\n", 0, error.start) + 1
        raise bad_file(f"The file is not {chosen.upper()} text. {_ADVICE}", row=row) from None


def _known(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
        if name not in _NOT_FOR_FILES and "a".encode(name):
            return name
    except (LookupError, ValueError):
        pass
    raise Invalid(f"There is no text encoding named {shorten(encoding)}.", field="encoding")
