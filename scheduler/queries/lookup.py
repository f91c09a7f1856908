"""Turns a reference, an id or else a name, into a row."""

from collections.abc import Iterable
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Model, QuerySet

from scheduler.db.chunks import chunked
from scheduler.errors import Conflict, Invalid, NotFound

Row = TypeVar("Row", bound=Model)


def as_uuid(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None


def find(rows: QuerySet[Row], reference: str, noun: str, *, named: QuerySet[Row] | None = None) -> Row:
    """For a path: what is not there is NotFound. `named` narrows the rows that a name may mean."""
    if (row_id := as_uuid(reference)) and (row := rows.filter(pk=row_id).first()):
        return row
    matches = [] if "\x00" in reference else list((rows if named is None else named).filter(name=reference)[:2])
    if len(matches) > 1:
        message = f"Several projects have a {noun} named '{reference}'. Use its id, or add ?project=."
        raise Conflict(message, code="ambiguous_name")
    if not matches:
        raise NotFound(f"There is no {noun} '{reference}'.")
    return matches[0]


def resolve(rows: QuerySet[Row], reference: str, noun: str, field: str | None = None) -> Row:
    """For a field of an input: what is not there is Invalid."""
    try:
        return find(rows, reference, noun)
    except NotFound as missing:
        raise Invalid(missing.message, code="unknown_reference", field=field or noun) from None


def resolve_all(rows: QuerySet[Row], references: Iterable[str], noun: str, field: str) -> list[Row]:
    wanted = {reference: as_uuid(reference) for reference in references}
    by_id = {row.pk: row for some in chunked(filter(None, wanted.values())) for row in rows.filter(pk__in=some)}
    names = (reference for reference, row_id in wanted.items() if row_id not in by_id)
    by_name = {str(row): row for some in chunked(names) for row in rows.filter(name__in=some)}
    found = {reference: by_id.get(row_id) or by_name.get(reference) for reference, row_id in wanted.items()}
    if missing := [f"'{reference}'" for reference, row in found.items() if row is None]:
        more = f" (and {len(missing) - 5:,} more)" if len(missing) > 5 else ""
        raise Invalid(f"There is no {noun} {', '.join(missing[:5])}{more}.", code="unknown_reference", field=field)
    return list({row.pk: row for row in found.values() if row}.values())


def known_zone(zones: list[str], zone: str) -> str:
    if zone not in zones:
        message = f"There is no zone '{zone}'. The zones are {', '.join(zones[:20])}."
        raise Invalid(message, code="unknown_reference", field="zone")
    return zone


def require_free_name(others: QuerySet, row: Any, noun: str) -> None:
    if others.filter(name=row.name).exclude(pk=row.pk).exists():
        raise Conflict(f"The {noun} name '{row.name}' is taken.", code="name_taken", field="name")
