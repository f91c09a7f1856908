"""For the few lookups that every call makes. Building and planning one takes several times longer than running it."""

import hashlib
from collections.abc import Callable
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
        compiler, sql, parameters, position, field, converters = self._compiled
        stored = field.get_db_prep_value(value, connections[DEFAULT_DB_ALIAS])
        return Question(
            sql if self.replan else planned(sql),
            [*parameters[:position], stored, *parameters[position + 1 :]],
            lambda rows: list(compiler.apply_converters(rows, converters)),
        )

    @cached_property
    def _compiled(self) -> tuple[Any, ...]:
        query: Any = self.build(self.sample).query
        compiler = query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        [field] = [lookup.lhs.output_field for lookup in query.where.leaves() if lookup.rhs == self.sample]
        position = parameters.index(field.get_db_prep_value(self.sample, compiler.connection))
        return compiler, sql, parameters, position, field, _converters(compiler)


def with_id(model: type[Row], row_id: UUID) -> Row | None:
    names = [field.attname for field in model._meta.concrete_fields]
    return next((model.from_db(DEFAULT_DB_ALIAS, names, row) for row in _by_id(model)(row_id)), None)


@cache
def _by_id(model: Any) -> Prepared:
    return Prepared(lambda row_id: model.objects.filter(id=row_id).values_list(), UUID(int=1))


def _converters(compiler: Any) -> dict[int, Any]:
    converters = compiler.get_converters([column for column, _, _ in compiler.select])
    for index, (_, column) in converters.items():
        if isinstance(column.output_field, JSONField):
            converters[index] = [_from_json], column
    return converters


def values_of(query: QuerySet) -> Rows:
    """The rows of a `values_list` query. With many JSON columns, the ORM is slow to read them."""
    compiler = query.query.get_compiler(DEFAULT_DB_ALIAS)
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(*compiler.as_sql())
        return list(compiler.apply_converters(cursor.fetchall(), _converters(compiler)))


def _from_json(text: str | None, *_: object) -> Any:
    return None if text is None else orjson.loads(text)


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
