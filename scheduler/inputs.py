"""The building blocks of what actions take in. Each action's module declares its own input."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from scheduler.engine.metadata import SYMBOL
from scheduler.engine.records import MAX_AMOUNT
from scheduler.errors import Invalid

MAX_KEYS = 256
MAX_NAME = 255
MAX_ERRORS_SHOWN = 50
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def _one_line(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError("Must be one line, with no control characters")
    return text


def _no_nul(text: str) -> str:
    if "\x00" in text:
        raise ValueError("Must not hold a NUL character")
    return text


def scalar_as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _symbol(text: str) -> str:
    if not SYMBOL.fullmatch(text):
        raise ValueError("May hold only A-Z, 0-9 and _")
    return text


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Must be a number")
    return value


def _not_timestamp(value: Any) -> Any:
    if not isinstance(value, datetime) and not (isinstance(value, str) and re.match(r"\d{4}-", value)):
        raise ValueError("Must be a time such as 2030-01-31T09:00:00Z")
    return value


def _in_utc(time: datetime) -> datetime:
    if not 1970 <= time.year <= 9000:
        raise ValueError("The year must be from 1970 to 9000")
    return time.astimezone(UTC)


Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=255), AfterValidator(_one_line)]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME), AfterValidator(_one_line)
]
Reference = Name
"""An id or a name."""
Value = Annotated[Line, BeforeValidator(scalar_as_text)]
"""A metadata, fact or spec value. Numbers and booleans become text."""
LongText = Annotated[str, StringConstraints(max_length=65_536), AfterValidator(_no_nul)]
Symbol = Annotated[str, AfterValidator(_symbol)]
Amount = Annotated[int, Field(ge=0, le=MAX_AMOUNT), BeforeValidator(_not_boolean)]
Priority = Annotated[int, Field(ge=-1000, le=1000), BeforeValidator(_not_boolean)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_boolean)]
Time = Annotated[pydantic.AwareDatetime, BeforeValidator(_not_timestamp), AfterValidator(_in_utc)]
Amounts = Annotated[dict[Symbol, Amount], Field(max_length=MAX_KEYS)]
Pairs = Annotated[dict[Name, Value], Field(max_length=MAX_KEYS)]


def empty(kind: type[dict] | type[list]) -> Any:
    """For the default of an input that comes by the thousand. A literal would be deep-copied for each."""
    return Field(default_factory=kind, json_schema_extra={"default": kind()})


class Input(pydantic.BaseModel):
    """For an edit, only the fields that were given count."""

    model_config = pydantic.ConfigDict(use_attribute_docstrings=True, extra="forbid")

    def gives(self, field: str) -> bool:
        return field in self.model_fields_set

    def copy_to(self, row: object, *fields: str) -> None:
        for field in self.model_fields_set.intersection(fields):
            setattr(row, field, getattr(self, field))


AnyInput = TypeVar("AnyInput", bound=pydantic.BaseModel)
_MESSAGES = {
    "missing": "Required",
    "extra_forbidden": "Not a field that can be written here",
    "model_type": "Must be an object",
    "string_too_short": "Must not be empty",
    "too_short": "Must list at least {min_length}",
    "too_long": "May have at most {max_length:,} items",
    "int_parsing": "Must be a whole number",
    "int_from_float": "Must be a whole number",
    "float_parsing": "Must be a number",
    "bool_parsing": "Must be true or false",
    "timezone_aware": "Needs an offset, as in 2030-01-31T09:00:00Z",
}


def parse(kind: type[AnyInput], data: Mapping[str, Any]) -> AnyInput:
    try:
        return kind.model_validate(data)
    except pydantic.ValidationError as failure:
        raise refusal(failure) from None


def parse_json(kind: type[AnyInput], body: bytes) -> AnyInput:
    try:
        return kind.model_validate_json(body)
    except pydantic.ValidationError as failure:
        raise refusal(failure) from None


def refusal(failure: pydantic.ValidationError) -> Invalid:
    errors: dict[str, list[str]] = {}
    for error in failure.errors()[:MAX_ERRORS_SHOWN]:
        path = ".".join(str(part)[:80] for part in error["loc"] if part != "[key]") or "body"
        own = _MESSAGES.get(error["type"], "").format_map(error.get("ctx", {}))
        message = own or error["msg"].removeprefix("Value error, ")
        errors.setdefault(path, []).append(message.replace("Input should", "Must") + ".")
    summary = " ".join(f"{path}: {messages[0]}" for path, messages in list(errors.items())[:3])
    return Invalid(summary, errors=errors)
