import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from portal import data_folder
from scheduler.db import locks
from scheduler.db.postgresql import suitability


@contextmanager
def startup_lock() -> Iterator[None]:
    """Processes that start together take turns to migrate."""
    if connection.vendor == "sqlite":
        database = str(connection.settings_dict["NAME"])
        # SQLite would make the file readable by all.
        data_folder.create_private(database)
        with open(data_folder.create_private(f"{database}.lock")) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
        return
    suitability.require_suitable()
    with locks.postgresql_migration_lock():
        yield
