"""Writes many rows at once. Django's bulk_create spends most of its time building SQL anew for every value."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import Any

import orjson
from django.core.serializers.json import DjangoJSONEncoder
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import BooleanField, CharField, IntegerField, JSONField, Model, TextField

from scheduler.db import statements
from scheduler.db.chunks import chunked

Values = dict[str, Any]
"""A row by its column names. It is several times quicker to make than a model."""
_STORED_AS_IS = (BooleanField, CharField, IntegerField, TextField)
_encode_other = DjangoJSONEncoder().default


def insert(rows: Sequence[Model]) -> None:
    """An automatic id is left to the database, and is not read back."""
    if rows:
        meta = rows[0]._meta
        fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
        insert_values(type(rows[0]), _values(rows, fields))


def upsert(rows: Sequence[Model], fields: Sequence[str]) -> None:
    """Insert, or else update these fields of the row with the same primary key."""
    if rows:
        latest = list({row.pk: row for row in rows}.values())
        insert_values(type(rows[0]), _values(latest, rows[0]._meta.concrete_fields), or_update=fields)


def insert_values(model: type[Model], rows: Sequence[Values], *, or_update: Sequence[str] = ()) -> None:
    """Every row has the same columns, in the same order."""
    if not rows:
        return
    names, table = tuple(rows[0]), model._meta.db_table
    columns, on_conflict = ", ".join(f'"{name}"' for name in names), ""
    if or_update:
        changes = ", ".join(f'"{f.column}" = EXCLUDED."{f.column}"' for f in _fields(model, tuple(or_update)))
        on_conflict = f' ON CONFLICT ("{model._meta.pk.column}") DO UPDATE SET {changes}'
    _execute(
        model,
        rows,
        postgresql=f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {_given(table)}{on_conflict}",
        sqlite=f"INSERT INTO {table} ({columns}) VALUES ({', '.join(['%s'] * len(names))}){on_conflict}",
    )


def update(rows: Sequence[Model], fields: Sequence[str]) -> None:
    """These fields of stored rows, each of which is given once."""
    if not rows:
        return
    model = type(rows[0])
    table, key, changed = model._meta.db_table, model._meta.pk, _fields(model, tuple(fields))
    from_given = ", ".join(f'"{field.column}" = given."{field.column}"' for field in changed)
    from_marks = ", ".join(f'"{field.column}" = %s' for field in changed)
    same_row = f"{table}.{key.column} = given.{key.column}"
    _execute(
        model,
        _values(rows, [*changed, key]),
        postgresql=f"UPDATE {table} SET {from_given} FROM {_given(table)} WHERE {same_row}",
        sqlite=f"UPDATE {table} SET {from_marks} WHERE {key.column} = %s",
    )


@cache
def _fields(model: type[Model], names: tuple[str, ...]) -> list[Any]:
    return [model._meta.get_field(name) for name in names]


def _values(rows: Sequence[Model], fields: Sequence[Any]) -> list[Values]:
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    names = [field.attname for field in fields]
    return [dict(zip(names, values, strict=True)) for values in map(attrgetter(*names), rows)]


def _given(table: str) -> str:
    # One JSON document is several times quicker to send than a parameter for each value.
    return f"jsonb_populate_recordset(NULL::{table}, %s) given"


def _execute(model: type[Model], rows: Sequence[Values], *, postgresql: str, sqlite: str) -> None:
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor == "postgresql":
        for some in chunked(rows):
            statements.send(postgresql, [_json(some)])
    else:
        with database.cursor() as cursor:
            values: Any = _for_sqlite(rows, _fields(model, tuple(rows[0])))
            cursor.executemany(sqlite, values)


def _json(value: Any) -> str:
    return orjson.dumps(value, _encode_other, orjson.OPT_UTC_Z | orjson.OPT_NON_STR_KEYS).decode()


def _for_sqlite(rows: Sequence[Values], fields: Sequence[Any]) -> Iterator[list[Any]]:
    adapters = [(index, _adapter(field)) for index, field in enumerate(fields) if not isinstance(field, _STORED_AS_IS)]
    for row in rows:
        values = list(row.values())
        for index, adapt in adapters:
            if values[index] is not None:
                values[index] = adapt(values[index])
        yield values


def _adapter(field: Any) -> Callable[[Any], Any]:
    if isinstance(field, JSONField):
        return _json
    # Times and references repeat from row to row.
    return lru_cache(8)(partial(field.get_db_prep_save, connection=connections[DEFAULT_DB_ALIAS]))
