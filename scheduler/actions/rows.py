"""Small helpers that several actions use on their tables."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import orjson
from django.core.serializers.json import DjangoJSONEncoder
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import BooleanField, CharField, IntegerField, JSONField, Model, QuerySet, TextField

from scheduler.errors import Conflict
from scheduler.queries.chunks import chunked

_STORED_AS_IS = (BooleanField, CharField, IntegerField, TextField)
_encode_other = DjangoJSONEncoder().default


def require_free_name(others: QuerySet, row: Any, noun: str) -> None:
    if others.filter(name=row.name).exclude(pk=row.pk).exists():
        raise Conflict(f"The {noun} name '{row.name}' is taken.", code="name_taken", field="name")


def upsert(rows: Sequence[Model], fields: Sequence[str]) -> None:
    """Insert, or else update these fields of the row with the same primary key."""
    if rows:
        meta, quote = rows[0]._meta, connections[DEFAULT_DB_ALIAS].ops.quote_name
        updated = [quote(field.column) for field in meta.concrete_fields if field.name in fields]
        changes = ", ".join(f"{column} = EXCLUDED.{column}" for column in updated)
        latest = list({row.pk: row for row in rows}.values())
        _execute(latest, meta.concrete_fields, f"ON CONFLICT ({quote(meta.pk.column)}) DO UPDATE SET {changes}")


def insert(rows: Sequence[Model]) -> None:
    """An automatic id is left to the database, and is not read back."""
    if rows:
        meta = rows[0]._meta
        _execute(rows, [field for field in meta.concrete_fields if field is not meta.auto_field])


def _execute(rows: Sequence[Model], fields: Sequence[Any], on_conflict: str = "") -> None:
    """bulk_create spends most of its time building SQL anew for every value."""
    database, table = connections[DEFAULT_DB_ALIAS], rows[0]._meta.db_table
    columns = ", ".join(database.ops.quote_name(field.column) for field in fields)
    read = attrgetter(*(field.attname for field in fields))
    with database.cursor() as cursor:
        if database.vendor == "postgresql":
            # One JSON document is several times quicker to send than a parameter for each value.
            names, source = [field.column for field in fields], f"json_populate_recordset(NULL::{table}, %s)"
            for some in chunked(rows):
                document = _json([dict(zip(names, read(row), strict=True)) for row in some])
                cursor.execute(
                    f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {source} {on_conflict}", [document]
                )
        else:
            adapters = [(index, adapt) for index, field in enumerate(fields) if (adapt := _for_sqlite(field))]
            marks = ", ".join(["%s"] * len(fields))
            values: Any = (_adapted(list(read(row)), adapters) for row in rows)
            cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks}) {on_conflict}", values)
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def _json(value: Any) -> str:
    return orjson.dumps(value, _encode_other, orjson.OPT_UTC_Z | orjson.OPT_NON_STR_KEYS).decode()


def _for_sqlite(field: Any) -> Callable[[Any], Any] | None:
    if isinstance(field, _STORED_AS_IS):
        return None
    if isinstance(field, JSONField):
        return _json
    # Times and references repeat from row to row.
    return lru_cache(8)(partial(field.get_db_prep_save, connection=connections[DEFAULT_DB_ALIAS]))


def _adapted(values: list[Any], adapters: list[tuple[int, Callable[[Any], Any]]]) -> list[Any]:
    for index, adapt in adapters:
        if values[index] is not None:
            values[index] = adapt(values[index])
    return values
