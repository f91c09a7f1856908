"""Lets an `__in` filter have any length on SQLite, which limits the parameters of a query."""

from typing import Any

import orjson
from django.db.models.lookups import In

MAX_PARAMETERS = 900


def _as_sqlite(lookup: In, compiler: Any, connection: Any) -> tuple[str, Any]:
    sql, parameters = lookup.as_sql(compiler, connection)
    column, _, listed = sql.rpartition(" IN (")
    count = listed.count("%s")
    if count <= MAX_PARAMETERS or listed != ", ".join(["%s"] * count) + ")":
        return sql, parameters
    values = orjson.dumps(parameters[-count:]).decode()
    return f"{column} IN (SELECT value FROM json_each(%s))", [*parameters[:-count], values]


def install() -> None:
    In.as_sqlite = _as_sqlite  # type: ignore[attr-defined]
