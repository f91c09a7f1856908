"""Sorts and searches names in the same way on both databases, whatever their locale."""

import re
import string
import unicodedata
from typing import Any

from django.db.models import Func, QuerySet, TextField

DIGITS = 20
LONGEST_NAME = 255
_NUMBER = re.compile("[0-9]+")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def natural_key(name: str) -> str:
    """Puts node-2 before node-10, and a before B. Different names have different keys."""
    padded = _NUMBER.sub(lambda number: number[0].zfill(DIGITS), name.translate(_ASCII_LOWER))
    return f"{padded}\x01{name}"


class Natural(Func):
    """`natural_key` of a column."""

    function = "natural_key"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any, **context: Any) -> Any:
        name = '%(expressions)s COLLATE "C"'
        # Splitting takes a quarter of the time that a replacement with a captured group does.
        runs = f"regexp_matches(lower({name}), '[0-9]+|[^0-9]+', 'g') AS run"
        zeros = f"CASE WHEN ascii(run[1]) BETWEEN 48 AND 57 THEN repeat('0', {DIGITS} - length(run[1])) END"
        padded = f"(SELECT string_agg(concat({zeros}, run[1]), '') FROM {runs})"
        return self.as_sql(compiler, connection, template=f"({padded} || chr(1) || {name})", **context)


def search(rows: QuerySet, column: str, text: str) -> QuerySet:
    """Ignores case. SQLite, and PostgreSQL in the C locale, do that for ASCII alone, so other letters are spelt out."""
    if len(text) > LONGEST_NAME:
        return rows.none()  # SQLite fails on a very long pattern.
    if text.isascii():
        return rows.filter(**{f"{column}__icontains": text})
    return rows.filter(**{f"{column}__regex": "".join(map(_any_case, unicodedata.normalize("NFC", text)))})


def _any_case(letter: str) -> str:
    cases = {letter, letter.lower(), letter.upper(), letter.casefold()}
    spellings = cases | {unicodedata.normalize("NFD", each) for each in cases}
    return f"(?:{'|'.join(map(re.escape, sorted(spellings)))})"
