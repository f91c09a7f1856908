import os
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from portal.management.base import MoorageCommand
from portal.operations import backups


class Command(MoorageCommand):
    help = "Write everything to one file, as it is at one moment. The server can keep running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="such as moorage.backup; - is standard output")
        parser.add_argument("--overwrite", action="store_true", help="replace FILE, once the new backup is whole")

    def handle(self, *args: Any, **options: Any) -> None:
        file = Path(options["file"])
        try:
            rows = self._to_output() if options["file"] == "-" else _to_file(file, options["overwrite"])
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        self.say(f"Backed up {rows:,} rows.")

    def _to_output(self) -> int:
        if sys.stdout.isatty():
            raise CommandError("A backup is not text. Name a file, or redirect the output.")
        rows = backups.back_up(sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return rows


def _to_file(file: Path, overwrite: bool) -> int:
    if file.exists() and not file.is_file():
        raise CommandError(f"{file} is not a regular file.")
    if file.exists() and not overwrite:
        raise CommandError(f"{file} exists. Choose another name, or add --overwrite.")
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=".moorage-backup-")
    try:
        with open(descriptor, "wb") as target:
            rows = backups.back_up(target)
            target.flush()
            os.fsync(descriptor)
        os.replace(draft, file)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(file.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)
    return rows
