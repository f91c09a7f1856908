import shutil
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from portal.management.base import MoorageCommand
from portal.management.new_installation import announce_if_new
from portal.management.startup_lock import startup_lock
from portal.operations import backups
from scheduler.queries.accounting import invariants


class Command(MoorageCommand):
    help = "Load a backup into the configured database, whether SQLite or PostgreSQL. All of it is loaded, or none."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="- reads standard input")
        parser.add_argument("--replace", action="store_true", help="discard what the database holds")

    def handle(self, *args: Any, **options: Any) -> None:
        file = Path(options["file"])
        try:
            with tempfile.NamedTemporaryFile() as copy, startup_lock():
                # The backup is read twice, which a pipe does not allow.
                if options["file"] == "-" or file.is_fifo():
                    with sys.stdin.buffer if options["file"] == "-" else file.open("rb") as source:
                        shutil.copyfileobj(source, copy)
                    copy.flush()
                    file = Path(copy.name)
                announce_if_new()
                header, rows = backups.restore(file, replace=options["replace"])
        except OSError as error:
            raise CommandError(f"Cannot read {options['file']}: {error.strerror}.") from None
        self.stdout.write(f"Restored {rows:,} rows, as they were at {header.made_at}.")
        self.say("Old orders and expiry times are held until an admin has reviewed them: see `moorage review`.")
        if breaches := invariants.breaches():
            raise CommandError(f"The restored data has {len(breaches):,} breaches. `moorage audit` lists them.")
