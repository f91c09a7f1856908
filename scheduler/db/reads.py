from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction


@contextmanager
def consistent_read() -> Iterator[None]:
    """Several queries that see one state, without holding up writers."""
    if connection.in_atomic_block or (connection.vendor == "sqlite" and _in_sqlite_transaction()):
        yield
    elif connection.vendor == "sqlite":
        # atomic() would begin IMMEDIATE, which takes the write lock.
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")
    else:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield


def _in_sqlite_transaction() -> bool:
    return connection.connection is not None and connection.connection.in_transaction
