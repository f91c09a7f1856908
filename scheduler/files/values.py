"""Reads one cell. Each function raises `BadValue` with a sentence that says how to fix it."""

import json
import math
import re
import unicodedata
from decimal import Decimal

from scheduler.files.table import Unreadable, shorten

# Powers of 1,024 throughout, as in OpenStack, so that 64 GB is 65,536 MB.
UNITS = {letter + suffix: 1024**power for power, letter in enumerate("kmgtp", 1) for suffix in ("", "b", "i", "ib")}
CLASS_UNITS = {"MEMORY_MB": "mb", "DISK_GB": "gb"}

_INVISIBLE = re.compile("[\u200b\u2060\ufeff\u00ad\u200e\u200f]")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_QUANTITY = re.compile(r"\+?([0-9.,][0-9.,' \u2019]*?)(e[+-]?[0-9]{1,2})? ?([a-z]*)")
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_DIGITS = {
    ".": re.compile(r"([0-9]*|[1-9][0-9]{0,2}(?:[,' \u2019][0-9]{3})+)(?:\.([0-9]+))?"),
    ",": re.compile(r"([0-9]*|[1-9][0-9]{0,2}(?:[.' \u2019][0-9]{3})+)(?:,([0-9]+))?"),
}
_NONE = {"", "-", "\u2013", "\u2014"}
# What programs and people write where they have no value.
NO_VALUE = {"None", "null", "NULL", "NaN", "nan", "N/A", "n/a", "#N/A", "<none>", "\\N", *_NONE} - {""}
TRUE = {"true", "yes", "y", "on", "1", "1.0", "enabled", "wahr", "vrai", "verdadero", "ja", "oui"}
FALSE = {"false", "no", "n", "off", "0", "0.0", "disabled", "falsch", "faux", "falso", "nein", "non"}
_QUOTED_ITEM = re.compile(r"""\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^,]*))\s*(?:,|$)""")
_PAIR = re.compile(r"""\s*+['"]?([^='",]{1,255}?)['"]? ?(?:=|: )\s*+(?:'([^']*)'|"([^"]*)"|([^,]*))\s*(?:,|$)""")


class BadValue(ValueError):
    pass


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def normalized(value: str) -> str:
    """Text that looks the same compares the same."""
    return value.strip() if value.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", value)).strip()


def text(cell: object) -> str:
    if isinstance(cell, str):
        if cell.isascii() and cell.isprintable():
            return cell.strip()
        value = normalized(cell)
        if _CONTROL.search(value):
            raise BadValue(f'"{shorten(value)}" holds a control character. Remove it.')
        return value
    if isinstance(cell, Unreadable):
        raise BadValue(cell.why)
    if isinstance(cell, list | dict):
        raise BadValue("Give one value here, not a list or a mapping.")
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None else str(cell)


def keyword(cell: object) -> str:
    return re.sub(r"[\s._-]", "", unicodedata.normalize("NFKC", text(cell)).casefold())


def boolean(cell: object) -> bool:
    word = unicodedata.normalize("NFKC", text(cell)).casefold()
    if word not in TRUE | FALSE:
        raise BadValue(f'"{shorten(cell)}" is neither true nor false.')
    return word in TRUE


def names(cell: object) -> list[str]:
    if isinstance(cell, list):
        items = [text(item) for item in cell]
    elif (value := text(cell)).startswith("[") and value.endswith("]"):
        items = [_unescaped(double) or single or bare for double, single, bare in _QUOTED_ITEM.findall(value[1:-1])]
    else:
        items = re.split(r"[,;\n]", value)
    return list(dict.fromkeys(filter(None, map(str.strip, items))))


def _unescaped(item: str) -> str:
    try:
        return text(json.loads(f'"{item}"', strict=False))
    except json.JSONDecodeError:
        raise BadValue(f'"{shorten(item)}" has a backslash that escapes nothing. Write it twice.') from None


def pairs(cell: object) -> dict[str, object]:
    """A whole group in one cell: a mapping, or text such as `ssd='true', rack='r1'` or `{'ssd': 'true'}`."""
    if isinstance(cell, dict):
        return cell
    value = text(cell)
    if value.startswith("{") and value.endswith("}"):
        value = value[1:-1].strip()
    found: dict[str, object] = {}
    position = 0
    while position < len(value):
        match = _PAIR.match(value, position)
        if not match:
            raise BadValue(
                f"\"{shorten(value[position:])}\" is not a list of pairs such as key='value', other='value'."
            )
        found[match[1].strip()] = match[2] or match[3] or match[4] or ""
        position = match.end()
    return found


def shown_decimal_mark(cell: object, *, is_whole: bool) -> str | None:
    """The decimal mark that this cell proves, as 1,5 and 1.234.567 both prove a comma."""
    if not isinstance(cell, str) or ("," not in cell and "." not in cell) or not (match := _quantity(cell)):
        return None
    if is_whole and _AMBIGUOUS.fullmatch(match[0]) and not match[0].endswith("000"):
        return "." if "," in cell else ","
    marks = [mark for mark, digits in _DIGITS.items() if digits.fullmatch(match[1])]
    return marks[0] if len(marks) == 1 else None


def amount(cell: object, *, unit: str, bare_unit: str, decimal_mark: str | None, round_up: bool) -> int:
    """A whole number of `unit`, which is empty for things that are counted. An empty cell is 0."""
    value = text(cell)
    if value in _NONE:
        return 0
    if len(value) < 16 and value.isascii() and value.isdigit() and bare_unit == unit:
        return int(value)
    number, given = _number(value, decimal_mark if isinstance(cell, str) else ".")
    if not unit and given in ("cpu", "cpus", "vcpu", "vcpus", "core", "cores", "gpu", "gpus", "x"):
        given = ""
    if given and (not unit or given not in UNITS):
        fix = "Use MB, GB or TB." if unit else "Write the number alone."
        raise BadValue(f'"{shorten(value)}" has a unit that does not apply here. {fix}')
    source = given or bare_unit
    if source == "?" and number:
        raise BadValue(f"{shorten(value)} could be MB or GB. Add the unit, or name the column memory_mb or memory_gb.")
    if source in UNITS and UNITS[source] != UNITS[unit]:
        return (math.ceil if round_up else math.floor)(number * UNITS[source] / UNITS[unit])
    if number != number.to_integral_value():
        raise BadValue(f'"{shorten(value)}" is not a whole number{f" of {unit.upper()}" if unit else ""}.')
    return int(number)


def ratio(cell: object) -> float:
    # No ratio runs into thousands, so either mark is the decimal one.
    number, unit = _number(text(cell).removesuffix(":1").replace(",", "."), ".")
    if unit not in ("", "x"):
        raise BadValue(f'"{shorten(cell)}" is not a ratio. Write a number such as 1.5.')
    return float(number)


def _quantity(value: str) -> re.Match[str] | None:
    return _QUANTITY.fullmatch(unicodedata.normalize("NFKC", value).casefold().strip()) if len(value) < 40 else None


def _number(value: str, decimal_mark: str | None) -> tuple[Decimal, str]:
    if re.match("[-\u2212][0-9]", value):
        raise BadValue(f"{shorten(value)} is negative.")
    if match := _quantity(value):
        digits, exponent, unit = match[1].strip(), match[2] or "", match[3]
        marks = [".", ","]
        if _AMBIGUOUS.fullmatch(digits) and not exponent:
            if not decimal_mark:
                raise BadValue(
                    f'"{value}" could be {re.sub("[.,]", "", digits)} or {float(digits.replace(",", ".")):g}, and '
                    "no other number in the file shows which. Write it with no thousands separator."
                )
            marks = [decimal_mark]
        elif "," in digits and "." not in digits and exponent:
            marks = [","]
        for mark in marks:
            if parts := _DIGITS[mark].fullmatch(digits):
                return Decimal(f"0{re.sub('[^0-9]', '', parts[1])}.{parts[2] or 0}{exponent}"), unit
    raise BadValue(f'"{shorten(value)}" is not a number.')


def whole_number(cell: object, decimal_mark: str | None) -> int:
    """It may be negative, which an amount may not."""
    sign, digits = (-1, written[1:]) if (written := text(cell)).startswith(("-", "\u2212")) else (1, written)
    return sign * amount(digits, unit="", bare_unit="", decimal_mark=decimal_mark, round_up=True)
