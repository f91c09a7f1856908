"""`moorage` with a clock that the harness sets. With the command `operator` it takes backups and restores them."""

import mmap
import os
import sqlite3
import struct
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

from django.utils import timezone

OFFSET = struct.Struct("d")


def follow_clock(file):
    """The time since boot stays true, as it does when a real clock is set."""
    with open(file, "rb") as opened:
        shared, true_time = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ), time.time
    time.time = lambda: true_time() + OFFSET.unpack(shared)[0]
    timezone.now = lambda: datetime.fromtimestamp(time.time(), UTC)


def operate():
    """One line in, one line out. It stays running, since starting a process would be most of each fault's time."""
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    django.setup()
    from django.core.management import call_command
    from django.db import connection

    quiet = {"stdout": sys.stderr}
    for line in sys.stdin:
        doing, file = line.rstrip("\n").split(" ", 1)
        if doing == "backup":
            call_command("backup", file, "--overwrite", **quiet)
        elif doing == "restore":
            call_command("restore", file, "--replace", **quiet)
        else:
            (_copy_file if connection.vendor == "sqlite" else _copy_tables)(connection, file, back=doing == "put-back")
        connection.close()
        print("done", flush=True)


def _copy_file(connection, file, back):
    with closing(sqlite3.connect(connection.settings_dict["NAME"], 60)) as live, closing(sqlite3.connect(file)) as copy:
        copy.backup(live) if back else live.backup(copy)


def _copy_tables(connection, file, back):
    """Every row and sequence goes back to how it was, as in a point-in-time restore."""
    from django.apps import apps
    from django.core.management.color import no_style
    from django.db import transaction

    from scheduler.db.tables import keep_writers_out

    models = list(apps.get_app_config("scheduler").get_models(include_auto_created=True))
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        cursor.execute("SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
        if back:
            cursor.execute("LOCK scheduler_ledger IN EXCLUSIVE MODE")
            keep_writers_out(models)
        else:
            cursor.execute("DROP SCHEMA IF EXISTS past CASCADE; CREATE SCHEMA past")
        for table in connection.introspection.table_names(cursor):
            if table.startswith("scheduler_") and back:
                cursor.execute(f"DELETE FROM {table}; INSERT INTO {table} SELECT * FROM past.{table}")
            elif table.startswith("scheduler_"):
                cursor.execute(f"CREATE TABLE past.{table} AS SELECT * FROM {table}")
        for statement in connection.ops.sequence_reset_sql(no_style(), models) if back else ():
            cursor.execute(statement)


if __name__ == "__main__":
    follow_clock(os.environ["FAULTS_CLOCK_FILE"])
    if sys.argv[1] == "operator":
        operate()
    else:
        from portal.cli import main

        main()
