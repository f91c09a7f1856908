from argparse import ArgumentParser
from typing import Any

from portal.management.base import MoorageCommand
from portal.management.sources import files, ironic, placement

# Each adds its kinds as subcommands, with `run(command, options)` as a default.
SOURCES = [files, placement, ironic]


class Command(MoorageCommand):
    help = "Create or update rows by name. All of them are stored, or none."

    def add_arguments(self, parser: ArgumentParser) -> None:
        # A subcommand's default would overwrite this one if they shared a name.
        parser.add_argument("--dry-run", dest="early_dry_run", action="store_true", help="change nothing")
        kinds = parser.add_subparsers(dest="kind", metavar="KIND", required=True)
        for source in SOURCES:
            source.add_parsers(kinds)

    def handle(self, *args: Any, **options: Any) -> None:
        options["run"](self, options | {"dry_run": options["dry_run"] or options["early_dry_run"]})
