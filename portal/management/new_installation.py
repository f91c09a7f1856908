"""A mistyped data folder or database name looks just like a first start, so a first start says where it is."""

import sys

from django.db import connection
from django.db.migrations.recorder import MigrationRecorder


def announce_if_new() -> None:
    if not MigrationRecorder(connection).has_table():
        print(f"Making a new installation in {_place()}.", file=sys.stderr, flush=True)


def _place() -> str:
    if connection.vendor == "sqlite":
        return str(connection.settings_dict["NAME"])
    server = connection.connection.info
    return f"the database {server.dbname} at {server.host}:{server.port}"
