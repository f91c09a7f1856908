"""For the few lookups that every call makes. The ORM takes several times longer to build one than to run it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import QuerySet


class Prepared:
    """A `values_list` query that is turned into SQL once.

    `build(value)` gives the query. `sample` is a value of the right type that the query holds nowhere else.
    """

    def __init__(self, build: Callable[[Any], QuerySet], sample: object) -> None:
        self.build, self.sample = build, sample

    def __call__(self, value: object) -> list[Sequence[Any]]:
        compiler, sql, parameters, position, field, converters = self._compiled
        database = connections[DEFAULT_DB_ALIAS]
        with database.cursor() as cursor:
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
        return compiler, sql, parameters, position, field, converters
