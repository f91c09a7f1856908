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

    def __call__(self, value: object) -> list[Sequence[Any]]:
        compiler, sql, parameters, position, field, converters = self._compiled
        database = connections[DEFAULT_DB_ALIAS]
        with database.cursor() as cursor:
            if database.vendor == "postgresql" and not self.replan:
                sql = _planned(cursor, sql, len(parameters))
            stored = field.get_db_prep_value(value, database)
            cursor.execute(sql, [*parameters[:position], stored, *parameters[position + 1 :]])
            return list(compiler.apply_converters(cursor.fetchall(), converters))

    @cached_property
    def _compiled(self) -> tuple[Any, ...]:
        query: Any = self.build(self.sample).query
        compiler = query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        [field] = [lookup.lhs.output_field for lookup in query.where.leaves() if lookup.rhs == self.sample]
        position = parameters.index(field.get_db_prep_value(self.sample, compiler.connection))
        converters = compiler.get_converters([column for column, _, _ in compiler.select])
        for index, (_, column) in converters.items():
            if isinstance(column.output_field, JSONField):
                converters[index] = [_from_json], column
        return compiler, sql, parameters, position, field, converters


def with_id(model: type[Row], row_id: UUID) -> Row | None:
    names = [field.attname for field in model._meta.concrete_fields]
    return next((model.from_db(DEFAULT_DB_ALIAS, names, row) for row in _by_id(model)(row_id)), None)


@cache
def _by_id(model: Any) -> Prepared:
    return Prepared(lambda row_id: model.objects.filter(id=row_id).values_list(), UUID(int=1))


def _from_json(text: str | None, *_: object) -> Any:
    return None if text is None else orjson.loads(text)


def _planned(cursor: Any, sql: str, parameters: int) -> str:
    known = _known_to.setdefault(cursor.db.connection, {})
    if sql not in known:
        name = f"moorage_{hashlib.blake2b(sql.encode(), digest_size=8).hexdigest()}"
        cursor.execute(f"PREPARE {name} AS {sql % tuple(f'${number + 1}' for number in range(parameters))}")
        known[sql] = f"EXECUTE {name}({', '.join(['%s'] * parameters)})"
    return known[sql]
