"""The small language in which an extra spec tests a host's value, such as `>= 8` or `<or> ssd <or> nvme`."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scheduler.errors import Invalid

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_NUMERIC: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
}
_TEXTUAL: dict[str, Callable[[Any, Any], bool]] = {
    "s==": operator.eq,
    "s!=": operator.ne,
    "s<": operator.lt,
    "s<=": operator.le,
    "s>": operator.gt,
    "s>=": operator.ge,
    "<in>": operator.contains,
}
_OPERATORS = sorted([*_NUMERIC, *_TEXTUAL, "<all-in>", "<or>"], key=len, reverse=True)


def number(text: str) -> float | None:
    """A finite decimal number, or None. Stricter than float(), which takes 'nan' and '1_0'."""
    if _NUMBER.fullmatch(text.strip()) and math.isfinite(value := float(text)):
        return value
    return None


@dataclass(frozen=True, slots=True)
class Match:
    text: str
    operator: str
    operands: tuple[str, ...]

    def accepts(self, value: str) -> bool:
        if self.operator in _NUMERIC:
            found = number(value)
            return found is not None and _NUMERIC[self.operator](found, float(self.operands[0]))
        if self.operator in _TEXTUAL:
            return _TEXTUAL[self.operator](value, self.operands[0])
        if self.operator == "<all-in>":
            return all(operand in value for operand in self.operands)
        return value in self.operands


def parse(text: str) -> Match:
    if not text.strip():
        raise Invalid("The value is empty.")
    first, *words = text.split()
    if first not in _OPERATORS:
        _refuse_lookalike(text.strip())
        return Match(text, "", (text,))
    if not words:
        raise Invalid(f"'{first}' needs a value after it, as in '{first} {8 if first in _NUMERIC else 'ssd'}'.")
    if first == "<or>":
        choices = [" ".join(choice.split()) for choice in " ".join(words).split("<or>")]
        if not all(choices):
            raise Invalid("Each '<or>' needs a value after it, as in '<or> ssd <or> nvme'.")
        if any(" " in choice for choice in choices):
            raise Invalid("Put '<or>' before each value, as in '<or> ssd <or> nvme'. A value is one word.")
        return Match(text, first, tuple(choices))
    if first == "<all-in>":
        return Match(text, first, tuple(words))
    operand = " ".join(words)
    if first in _NUMERIC and number(operand) is None:
        hint = f"'{'s==' if first == '=' else 's' + first} {operand}'"
        raise Invalid(f"'{first}' compares numbers, and '{operand}' is not one. To compare text, write {hint}.")
    return Match(text, first, (operand,))


def _refuse_lookalike(text: str) -> None:
    """Nova takes these as plain text, so they silently match nothing."""
    for known in _OPERATORS:
        if text.startswith(known):
            raise Invalid(f"Put a space after the operator: '{known} {text.removeprefix(known)}'.")
    if text[0] in "<>":
        sign, rest = text[0], text[1:].strip()
        if rest.isascii() and rest.isdigit() and len(rest) < 19:
            rest = str(int(rest) + (1 if sign == ">" else -1))
        if number(rest) is not None:
            raise Invalid(f"'{text}' has no valid operator. Write '{sign}= {rest}'.")
        known = ", ".join(sorted(_OPERATORS))
        raise Invalid(f"'{text}' has no valid operator. Use one of {known}; or 's== {text}' for this very text.")
