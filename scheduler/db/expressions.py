"""Expressions that each database spells in its own way."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

import orjson
from django.db import connection
from django.db.models import BooleanField, FloatField, Func, Q, Value
from django.db.models.expressions import RawSQL

from scheduler.db.ids import as_parameter


def among(ids: Collection[UUID | str]) -> Q:
    """As `pk__in`, but with the UUIDs in one parameter, so that thousands of them stay cheap."""
    listed = "SELECT value FROM json_each(%s)" if connection.vendor == "sqlite" else "SELECT unnest(%s::uuid[])"
    return Q(pk__in=RawSQL(listed, [as_parameter(ids)]))


class Seconds(Func):
    """Since 1970. Django's own date functions call into Python for each row on SQLite."""

    template = "date_part('epoch', %(expressions)s)"
    output_field = FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="((julianday(%(expressions)s) - 2440587.5) * 86400)")


class WholePart(Func):
    function = "floor"

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="CAST(%(expressions)s AS INTEGER)")


class HoldsAll(Func):
    """Whether a JSON list has all of these texts. Django's `contains` does not work on SQLite."""

    output_field = BooleanField()

    def __init__(self, column: str, texts: Collection[str]) -> None:
        super().__init__(Value(orjson.dumps(texts).decode()), column)

    def as_postgresql(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="(%(expressions)s)", arg_joiner="::jsonb <@ ")

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        missing = "NOT EXISTS (SELECT value FROM json_each(%(expressions)s))"
        return self.as_sql(compiler, connection, template=missing, arg_joiner=") EXCEPT SELECT value FROM json_each(")
