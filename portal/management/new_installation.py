"""A mistyped data folder or database name looks just like a first start, so a first start says where it is."""

import sys

from django.core.management import CommandError
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder


def announce_if_new() -> None:
    if _is_new():
        print(f"Making a new installation in {_place()}.", file=sys.stderr, flush=True)


def refuse_if_new() -> None:
    if _is_new():
        raise CommandError(f"There is no installation in {_place()}. Check MOORAGE_DATA_DIR and MOORAGE_DATABASE_URL.")


def _is_new() -> bool:
    return not MigrationRecorder(connection).has_table()


def _place() -> str:
    if connection.vendor == "sqlite":
        return str(connection.settings_dict["NAME"])
    server = connection.connection.info
    return f"the database {server.dbname} at {server.host}:{server.port}"
