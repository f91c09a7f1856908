"""Small helpers that several actions use on their tables."""

from collections.abc import Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import BooleanField, CharField, Model, QuerySet, TextField

from scheduler.errors import Conflict

_STORED_AS_IS = (BooleanField, CharField, TextField)


def require_free_name(others: QuerySet, row: Any, noun: str) -> None:
    if others.filter(name=row.name).exclude(pk=row.pk).exists():
        raise Conflict(f"The {noun} name '{row.name}' is taken.", code="name_taken", field="name")


def upsert(rows: Sequence[Model], fields: Sequence[str]) -> None:
    """Insert, or else update these fields of the row with the same primary key."""
    if rows:
        meta, quote = rows[0]._meta, connections[DEFAULT_DB_ALIAS].ops.quote_name
        updated = [quote(field.column) for field in meta.concrete_fields if field.name in fields]
        changes = ", ".join(f"{column} = EXCLUDED.{column}" for column in updated)
        _execute(rows, meta.concrete_fields, f"ON CONFLICT ({quote(meta.pk.column)}) DO UPDATE SET {changes}")


def insert(rows: Sequence[Model]) -> None:
    """An automatic id is left to the database, and is not read back."""
    if rows:
        meta = rows[0]._meta
        _execute(rows, [field for field in meta.concrete_fields if field is not meta.auto_field])


def _execute(rows: Sequence[Model], fields: Sequence[Any], on_conflict: str = "") -> None:
    """One statement run for each row. bulk_create spends most of its time building SQL anew for every value."""
    database = connections[DEFAULT_DB_ALIAS]
    quote = database.ops.quote_name
    columns, marks = ", ".join(quote(field.column) for field in fields), ", ".join(["%s"] * len(fields))
    plan = [(field.attname, None if isinstance(field, _STORED_AS_IS) else field.get_db_prep_save) for field in fields]
    values = (
        [
            each if (each := getattr(row, name)) is None or not prepare else prepare(each, database)
            for name, prepare in plan
        ]
        for row in rows
    )
    insert = f"INSERT INTO {quote(rows[0]._meta.db_table)} ({columns}) VALUES"
    with database.cursor() as cursor:
        # executemany sets up a pipeline, which only pays for more than a few rows.
        if len(rows) == 1 or (len(rows) <= 8 and not on_conflict):
            tuples = ", ".join([f"({marks})"] * len(rows))
            cursor.execute(f"{insert} {tuples} {on_conflict}", [each for row in values for each in row])
        else:
            cursor.executemany(f"{insert} ({marks}) {on_conflict}", values)
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
