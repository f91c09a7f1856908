import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from portal.management.base import MoorageCommand
from scheduler.actors import COMMAND_LINE
from scheduler.files import FORMATS, KINDS
from scheduler.queries.imports import exports


class Command(MoorageCommand):
    help = "Write hosts, aggregates, flavors, requests or PCI aliases as a file that `moorage import` reads."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind", choices=KINDS)
        parser.add_argument("--format", choices=FORMATS, help="default: the output's extension, or csv")
        parser.add_argument("--output", "-o", metavar="FILE", type=Path, help="default: standard output")

    def handle(self, *args: Any, **options: Any) -> None:
        output = options["output"]
        extension = output.suffix[1:].lower().replace("yml", "yaml") if output else ""
        format = options["format"] or (extension if extension in FORMATS else "csv")
        if format == "xlsx" and not output and sys.stdout.isatty():
            raise CommandError("A workbook is not text. Add --output FILE.")
        self.prepare_database()
        content = exports.export(COMMAND_LINE, options["kind"], format)
        try:
            if output:
                output.write_bytes(content)
            else:
                sys.stdout.buffer.write(content)
                sys.stdout.buffer.flush()
        except BrokenPipeError:
            return  # As with `| head`.
        except OSError as error:
            raise CommandError(f"Cannot write {output or 'the output'}: {error.strerror}.") from None
