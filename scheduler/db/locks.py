from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import OperationalError, connection

from scheduler.db import statements
from scheduler.db.prepared import Prepared
from scheduler.db.statements import Question
from scheduler.models import Ledger

_MIGRATION_KEY = int.from_bytes(b"moorage")
_LOCKED_LEDGER = Prepared(lambda pk: Ledger.objects.select_for_update().filter(pk=pk).values_list(), 1)


def lock_ledger(then: Sequence[Question] = ()) -> Ledger:
    """Until the transaction ends. The questions go in the same round trip, and are answered once the lock is held."""
    if connection.vendor == "postgresql":
        # A foreign key's check keeps its plan. One made while the table was small would read all of it for each row.
        # That makes kept plans safe, and PostgreSQL would otherwise plan most of our prepared statements at each call.
        statements.send("SET LOCAL enable_seqscan = off; SET LOCAL plan_cache_mode = force_generic_plan")
    for question in (row := _LOCKED_LEDGER.question(1), *then):
        question.ask()
    if found := row.answer():
        return Ledger(*found[0])
    Ledger.objects.get_or_create(pk=1)
    return lock_ledger(then)


def timed_out(error: OperationalError) -> bool:
    """Whether it only waited too long for a lock."""
    cause = error.__cause__
    return getattr(cause, "sqlstate", "") == "55P03" or getattr(cause, "sqlite_errorname", "") == "SQLITE_BUSY"


@contextmanager
def postgresql_migration_lock() -> Iterator[None]:
    with connection.cursor() as cursor:
        cursor.execute("SET lock_timeout = 0")
        cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_KEY])
        try:
            yield
        finally:
            connection.close()
