"""For the few lookups that every call makes. Building and planning one takes several times longer than running it."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar
from uuid import UUID
from weakref import WeakKeyDictionary

import orjson
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import JSONField, Model, QuerySet

from scheduler.db.statements import Question, Rows

Row = TypeVar("Row", bound=Model)
_known_to: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()
"""For each PostgreSQL session: SQL → the statement that runs it there."""


class Converter:
    """Turns what the driver gives for a query into Python values, a column at a time."""

    def __init__(self, compiler: Any) -> None:
        self._connection = compiler.connection
        self._by_place = compiler.get_converters([column for column, _, _ in compiler.select])

    def __call__(self, rows: Rows) -> Rows:
        if not (rows and self._by_place):
            return rows
        columns: list[Sequence[Any]] = list(zip(*rows, strict=True))
        for place, (steps, column) in self._by_place.items():
            values = columns[place]
            if values[0] is None and values.count(None) == len(values):
                continue
            if isinstance(column.output_field, JSONField):
                columns[place] = orjson.loads(f"[{','.join(['null' if text is None else text for text in values])}]")
                continue
            distinct = stored = list(set(values))
            for step in steps:
                distinct = [step(value, column, self._connection) for value in distinct]
            columns[place] = list(map(dict(zip(stored, distinct, strict=True)).__getitem__, values))
        return list(zip(*columns, strict=True))


class Prepared:
    """A `values_list` query that is turned into SQL once, and planned once in each PostgreSQL session.

    `build(value)` gives the query. `sample` is a value of the right type that the query holds nowhere else.
    Set `replan` if the best plan depends on the value.
    """

    def __init__(self, build: Callable[[Any], QuerySet], sample: object, *, replan: bool = False) -> None:
        self.build, self.sample, self.replan = build, sample, replan

    def __call__(self, value: object) -> Rows:
        return self.question(value).answer()

    def question(self, value: object) -> Question[Rows]:
        sql, parameters, position, field, convert = self._compiled
        stored = field.get_db_prep_value(value, connections[DEFAULT_DB_ALIAS])
        return Question(
            sql if self.replan else planned(sql),
            [*parameters[:position], stored, *parameters[position + 1 :]],
            convert,
        )

    @cached_property
    def _compiled(self) -> tuple[Any, ...]:
        query: Any = self.build(self.sample).query
        compiler = query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        [field] = [lookup.lhs.output_field for lookup in query.where.leaves() if lookup.rhs == self.sample]
        position = parameters.index(field.get_db_prep_value(self.sample, compiler.connection))
        return sql, parameters, position, field, Converter(compiler)


def with_id(model: type[Row], row_id: UUID) -> Row | None:
    return next((model.from_db(DEFAULT_DB_ALIAS, column_names(model), row) for row in _by_id(model)(row_id)), None)


@cache
def column_names(model: Any) -> list[str]:
    """In the order of `values_list()`."""
    return [field.attname for field in model._meta.concrete_fields]


@cache
def _by_id(model: Any) -> Prepared:
    return Prepared(lambda row_id: model.objects.filter(id=row_id).values_list(), UUID(int=1))


def planned(sql: str) -> str:
    """A statement with the same parameters, which PostgreSQL need not parse and plan each time."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql":
        return sql
    database.close_if_health_check_failed()
    database.ensure_connection()
    known = _known_to.setdefault(database.connection, {})
    if sql not in known:
        name, count = f"moorage_{hashlib.blake2b(sql.encode(), digest_size=8).hexdigest()}", sql.count("%s")
        with database.cursor() as cursor:
            cursor.execute(f"PREPARE {name} AS {sql % tuple(f'${number + 1}' for number in range(count))}")
        known[sql] = f"EXECUTE {name}({', '.join(['%s'] * count)})"
    return known[sql]
