"""Writes many rows at once. Django's bulk_create spends most of its time building SQL anew for every value."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import orjson
from django.core.serializers.json import DjangoJSONEncoder
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import BooleanField, CharField, FloatField, IntegerField, JSONField, Model, TextField, UUIDField

from scheduler.db import prepared, statements
from scheduler.db.chunks import chunked
from scheduler.db.sqlite import page_cache

Values = dict[str, Any]
"""A row by its column names. It is several times quicker to make than a model."""
SQLITE_PARAMETERS = 999
MANY_ROWS = 20
"""From this many on, it pays to look for columns that have one value in every row, and to send that once."""
LARGE_WRITE = 200
_STORED_AS_IS = (BooleanField, CharField, FloatField, IntegerField, TextField)
_encode = partial(orjson.dumps, default=DjangoJSONEncoder().default, option=orjson.OPT_UTC_Z | orjson.OPT_NON_STR_KEYS)


def insert(rows: Sequence[Model]) -> None:
    """An automatic id is left to the database, and is not read back."""
    if rows:
        meta = rows[0]._meta
        _insert(_tables_of_models(rows, [field for field in meta.concrete_fields if field is not meta.auto_field]))


def upsert(rows: Sequence[Model], fields: Sequence[str]) -> None:
    """Insert, or else update these fields of the row with the same primary key."""
    if rows:
        latest = list({row.pk: row for row in rows}.values())
        _insert(_tables_of_models(latest, rows[0]._meta.concrete_fields), _or_update(type(rows[0]), fields))


def insert_values(
    model: type[Model], rows: Sequence[Values], *, or_update: Sequence[str] = (), unique: Sequence[str] = ()
) -> None:
    """Every row has the same columns, in the same order. `or_update` goes by `unique`, or else the primary key."""
    if rows:
        _insert(_tables_of_values(model, rows), _or_update(model, or_update, unique))


def insert_missing(model: type[Model], rows: Sequence[Values]) -> None:
    """As `insert_values`, but a row whose key is there already is left as it is."""
    if rows:
        _insert(_tables_of_values(model, rows), " WHERE true ON CONFLICT DO NOTHING")


def update(rows: Sequence[Model], fields: Sequence[str]) -> None:
    """These fields of stored rows, each of which is given once."""
    if rows:
        key = rows[0]._meta.pk
        for table in _tables_of_models(rows, [*_fields(type(rows[0]), tuple(fields)), key]):
            _update(table, key)


def _or_update(model: type[Model], fields: Sequence[str], unique: Sequence[str] = ()) -> str:
    if not fields:
        return ""
    keys = [field.column for field in _fields(model, tuple(unique)) or [model._meta.pk]]
    changes = ", ".join(f'"{f.column}" = EXCLUDED."{f.column}"' for f in _fields(model, tuple(fields)))
    return f" WHERE true ON CONFLICT ({_listed(keys)}) DO UPDATE SET {changes}"


def _insert(tables: Iterator["_Table"], on_conflict: str = "") -> None:
    for table in tables:
        columns = _listed(table.names)
        into = f"INTO {table.name} ({columns})"
        if _on_postgresql():
            table.send(prepared.planned(f"INSERT {into} SELECT {columns} FROM {table.recordset}{on_conflict}"))
        else:
            table.send_to_sqlite("INSERT", f"{into} SELECT {table.selection(table.names)} FROM given{on_conflict}")


def _update(table: "_Table", key: Any) -> None:
    name, changed = table.name, [each for each in table.names if each != key.attname]
    same_row = f"{name}.{key.column} = given.{key.column}"
    if _on_postgresql():
        settings = ", ".join(f'"{each}" = given."{each}"' for each in changed)
        table.send(f"UPDATE {name} SET {settings} FROM {table.recordset} WHERE {same_row}")
        return
    selected = table.selection(changed)
    table.send_to_sqlite(
        "UPDATE",
        f"{name} SET ({_listed(changed)}) = (SELECT {selected} FROM given WHERE {same_row}) "
        f"WHERE {key.column} IN (SELECT {key.column} FROM given)",
    )


def _tables_of_values(model: type[Model], rows: Sequence[Values]) -> Iterator["_Table"]:
    return _tables(model, tuple(rows[0]), map(tuple, map(dict.values, rows)))


def _tables_of_models(rows: Sequence[Model], fields: Sequence[Any]) -> Iterator["_Table"]:
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    names = [field.attname for field in fields]
    return _tables(type(rows[0]), names, map(attrgetter(*names), rows))


def _tables(model: type[Model], names: Sequence[str], rows: Iterator[tuple]) -> Iterator["_Table"]:
    for some in chunked(rows):  # No other thread runs while a table is made or encoded.
        columns: dict[str, Sequence[Any]] = dict(zip(names, zip(*some, strict=True), strict=True))
        alike = [name for name in names if _is_one_value(columns[name])] if len(some) >= MANY_ROWS else []
        yield _Table(model, names, {name: columns.pop(name)[0] for name in alike[: len(names) - 1]}, columns)


@dataclass
class _Table:
    """The rows to write, as the relation `given`."""

    model: type[Model]
    names: Sequence[str]
    shared: Values
    varying: dict[str, Sequence[Any]]

    @property
    def name(self) -> str:
        return self.model._meta.db_table

    @property
    def recordset(self) -> str:
        # One JSON document is several times quicker to send than a parameter for each value.
        return f"jsonb_populate_recordset(jsonb_populate_record(NULL::{self.name}, %s), %s) given"

    def send(self, sql: str) -> None:
        rows = list(map(dict, map(zip, repeat(tuple(self.varying)), zip(*self.varying.values(), strict=True))))
        statements.send(sql, [_encode(self.shared).decode(), _encode(rows).decode()])

    def selection(self, names: Sequence[str]) -> str:
        return ", ".join("%s" if name in self.shared else f'given."{name}"' for name in names)

    def send_to_sqlite(self, verb: str, rest: str) -> None:
        """Many rows go in one statement, since SQLite gives up the interpreter for each and waits to get it back."""
        shared = [_adapter(self.model, name)([value])[0] for name, value in self.shared.items()]
        columns = [_adapter(self.model, name)(values) for name, values in self.varying.items()]
        values, width = list(chain.from_iterable(zip(*columns, strict=True))), len(columns)
        if len(columns[0]) >= LARGE_WRITE:
            page_cache.grow()
        # A transaction that fails is undone whole, so SQLite need not keep a journal to undo the one statement.
        verb += " OR FAIL" if connection.in_atomic_block else ""
        marks = f"({', '.join(['%s'] * width)})"
        for some in chunked(values, (SQLITE_PARAMETERS - len(shared)) // width * width):
            given = f"WITH given ({_listed(self.varying)}) AS (VALUES {', '.join([marks] * (len(some) // width))})"
            statements.send(f"{given} {verb} {rest}", some + shared)


def _is_one_value(column: Sequence[Any]) -> bool:
    first = column[0]
    # Equal JSON may still differ, in the order of its keys or by true for 1.
    is_plain = not (first and isinstance(first, dict | list))
    return is_plain and first == column[-1] and column.count(first) == len(column)


def _on_postgresql() -> bool:
    return connection.vendor == "postgresql"


def _listed(columns: Any) -> str:
    return ", ".join(f'"{column}"' for column in columns)


@cache
def _fields(model: type[Model], names: tuple[str, ...]) -> list[Any]:
    return [model._meta.get_field(name) for name in names]


@cache
def _adapter(model: type[Model], name: str) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """It turns a column's values into what SQLite stores."""
    [field] = _fields(model, (name,))
    while field.is_relation:
        field = field.target_field
    if isinstance(field, _STORED_AS_IS):
        return lambda values: values
    if isinstance(field, UUIDField):
        return lambda ids: orjson.loads(orjson.dumps(ids).replace(b"-", b""))
    if isinstance(field, JSONField):
        return lambda values: [None if value is None else _encode(value).decode() for value in values]
    return lambda values: [None if value is None else field.get_db_prep_save(value, connection) for value in values]
