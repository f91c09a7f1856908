"""Replaces the contents of whole tables, for a restore. Foreign keys are checked at the commit."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, OperationalError, connections, transaction

from scheduler.db import locks

LOCK_SECONDS = 60


@contextmanager
def long_transaction() -> Iterator[None]:
    database = connections[DEFAULT_DB_ALIAS]
    with transaction.atomic(), database.cursor() as cursor:
        if database.vendor == "postgresql":
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield


def keep_writers_out(models: Collection[Any]) -> None:
    """Until the commit. Heartbeats and logs are written without the ledger's lock, and take tables in their own order.

    So this takes all of the tables or none, and never waits while it holds some.
    """
    database = connections[DEFAULT_DB_ALIAS]
    names = ", ".join(database.ops.quote_name(model._meta.db_table) for model in models)
    deadline = time.monotonic() + LOCK_SECONDS
    while database.vendor == "postgresql":
        try:
            with transaction.atomic(), database.cursor() as cursor:
                cursor.execute(f"LOCK {names} IN EXCLUSIVE MODE NOWAIT")
            return
        except OperationalError as error:
            if not locks.timed_out(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


@contextmanager
def refilling(models: Collection[Any]) -> Iterator[None]:
    """Empties the tables. After the block, their automatic ids go on from the rows that it inserted."""
    database = connections[DEFAULT_DB_ALIAS]
    keep_writers_out(models)
    with database.cursor() as cursor:
        for model in models:
            cursor.execute(f"DELETE FROM {database.ops.quote_name(model._meta.db_table)}")
        yield
        for statement in database.ops.sequence_reset_sql(no_style(), list(models)):
            cursor.execute(statement)


def insert_as_given(model: Any, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The ORM would apply defaults such as auto_now."""
    database = connections[DEFAULT_DB_ALIAS]
    by_name = {field.attname: field for field in model._meta.local_concrete_fields}
    fields = [by_name[column] for column in columns]
    names = ", ".join(database.ops.quote_name(field.column) for field in fields)
    marks = ", ".join(["%s"] * len(fields))
    values = [
        [field.get_db_prep_save(field.to_python(value), database) for field, value in zip(fields, row, strict=True)]
        for row in rows
    ]
    with database.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {database.ops.quote_name(model._meta.db_table)} ({names}) VALUES ({marks})", values
        )
