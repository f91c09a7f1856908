"""Replaces the contents of whole tables, for a restore. Foreign keys are checked at the commit."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connections, transaction


@contextmanager
def long_transaction() -> Iterator[None]:
    database = connections[DEFAULT_DB_ALIAS]
    with transaction.atomic(), database.cursor() as cursor:
        if database.vendor == "postgresql":
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield


@contextmanager
def refilling(models: Collection[Any]) -> Iterator[None]:
    """Empties the tables. After the block, their automatic ids go on from the rows that it inserted."""
    database = connections[DEFAULT_DB_ALIAS]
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
