"""Reads many wide rows. The ORM converts value by value, and a join builds the same project again for every row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model, QuerySet

from scheduler.db import ids, prepared
from scheduler.db.chunks import chunked
from scheduler.db.statements import Rows

Row = TypeVar("Row", bound=Model)


class Lookup:
    """The rows, in no order, that have one of many UUIDs in a column. `build` gives an unfiltered `values_list`."""

    def __init__(self, build: Callable[[], QuerySet], column: str) -> None:
        self._build, self._column = build, column

    def __call__(self, wanted: Iterable[UUID]) -> Rows:
        sql, convert = self._compiled
        return [row for some in chunked(wanted) for row in convert(_fetch(sql, [ids.as_parameter(some)]))]

    @cached_property
    def _compiled(self) -> tuple[str, prepared.Converter]:
        query = self._build().order_by()
        compiler, column = query.query.get_compiler(DEFAULT_DB_ALIAS), f"{query.model._meta.db_table}.{self._column}"
        return f"{compiler.as_sql()[0]} WHERE {column} {ids.condition()}", prepared.Converter(compiler)


def values_of(query: QuerySet) -> Rows:
    """The rows of a `values_list` query."""
    compiler = query.query.get_compiler(DEFAULT_DB_ALIAS)
    found = _fetch(*compiler.as_sql())
    return prepared.Converter(compiler)(found)


def with_ids(model: type[Row], row_ids: Iterable[UUID]) -> list[Row]:
    """Those that exist, in no order."""
    names = prepared.column_names(model)
    return [model.from_db(DEFAULT_DB_ALIAS, names, values) for values in _by_ids(model)(row_ids)]


def with_related(rows: Sequence[Row], names: Iterable[str], known: Mapping[UUID, Model] | None = None) -> list[Row]:
    """As `select_related`, for rows that were read a moment ago. It reads nothing that is `known`.

    A reference to what has been deleted since becomes None, or else the row is left out, since it went too.
    """
    kept = list(rows)
    for name in names if rows else ():
        field: Any = rows[0]._meta.get_field(name)
        referring = [(row, id) for row in kept if (id := getattr(row, field.attname))]
        found = _each(field.related_model, {id for _, id in referring}, known or {})
        for row, id in referring:
            related = found.get(id)
            setattr(row, field.attname, related and related.id)
            field.set_cached_value(row, related)
        kept = kept if field.null else [row for row in kept if getattr(row, field.attname)]
    return kept


def _each(model: Any, wanted: set[UUID], known: Mapping[UUID, Model]) -> dict[UUID, Any]:
    found = {id: known[id] for id in wanted if isinstance(known.get(id), model)}
    if len(missing := wanted - found.keys()) == 1:
        return found | {id: prepared.with_id(model, id) for id in missing}
    return found | {row.id: row for row in with_ids(model, missing)}


def _fetch(sql: str, parameters: Sequence[Any]) -> Rows:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall()


@cache
def _by_ids(model: Any) -> Lookup:
    return Lookup(lambda: model.objects.values_list(), model._meta.pk.column)
