from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

import orjson
from django.db import connection
from django.db.models import Model

from scheduler.db import prepared
from scheduler.db.statements import Question


def as_parameter(ids: Iterable[UUID | str]) -> str:
    """Any number of UUIDs in one parameter."""
    listed = orjson.dumps(list(ids)).decode()
    return listed.replace("-", "") if connection.vendor == "sqlite" else f"{{{listed[1:-1]}}}"


def condition() -> str:
    """What follows a UUID column to say that it is in such a parameter."""
    return "IN (SELECT value FROM json_each(%s))" if connection.vendor == "sqlite" else "= ANY(%s::uuid[])"


def in_use(models: Sequence[type[Model]], ids: Collection[UUID]) -> Question[set[UUID]]:
    """Those that a row of any of these tables has."""
    given, listed = condition(), as_parameter(ids)
    sql = " UNION ALL ".join(f"SELECT id FROM {model._meta.db_table} WHERE id {given}" for model in models)
    return Question(prepared.planned(sql), [listed] * len(models), lambda rows: {UUID(str(id)) for (id,) in rows})
