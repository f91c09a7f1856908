from collections.abc import Collection, Sequence
from uuid import UUID

import orjson
from django.db import connection
from django.db.models import Model

from scheduler.db import prepared


def among(models: Sequence[type[Model]], ids: Collection[UUID]) -> set[UUID]:
    """Those that a row of any of these tables has, in one query."""
    if not ids:
        return set()
    digits = [each.hex for each in ids]
    if connection.vendor == "sqlite":
        given, listed = "IN (SELECT value FROM json_each(%s))", orjson.dumps(digits).decode()
    else:
        given, listed = "= ANY(%s::uuid[])", f"{{{','.join(digits)}}}"
    sql = " UNION ALL ".join(f"SELECT id FROM {model._meta.db_table} WHERE id {given}" for model in models)
    with connection.cursor() as cursor:
        cursor.execute(prepared.planned(sql), [listed] * len(models))
        return {UUID(str(found)) for (found,) in cursor.fetchall()}
