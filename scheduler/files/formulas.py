"""Keeps text in CSV and TSV from running as a spreadsheet formula. `unguard` undoes `guard` exactly."""

import re

# A spreadsheet set to another separator starts a new cell at a comma, semicolon, tab or line end, even inside quotes.
# "#" is here because the reader takes it for a comment or a spreadsheet error.
_CELL_START = r"(^|[,;\t\r\n])"
_RISKY = r"""(?=['" ]*[=+\-@#\uff1d\uff0b\uff0d\uff20])"""
_NEEDS_GUARD = re.compile(_CELL_START + _RISKY)
_GUARDED = re.compile(_CELL_START + "'" + _RISKY)
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def guard(text: str) -> str:
    return text if _NEGATIVE_NUMBER.fullmatch(text) else _NEEDS_GUARD.sub(r"\1'", text)


def unguard(text: str) -> str:
    return _GUARDED.sub(r"\1", text) if "'" in text else text
