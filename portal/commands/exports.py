import sys
from argparse import ArgumentParser
from pathlib import Path

from portal.commands.backend import Backend
from portal.commands.base import Command, Failure, Options
from scheduler.files import FORMATS, KINDS


class Export(Command[Backend]):
    help = "Write hosts, flavors or another kind as a file that `moorage import` reads."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("kind", choices=KINDS, help="What to write")
        parser.add_argument("--format", choices=FORMATS, help="default: the output's extension, or csv")
        parser.add_argument("--output", "-o", metavar="FILE", type=Path, help="default: standard output")

    def run(self, options: Options) -> None:
        output = options["output"]
        extension = output.suffix[1:].lower().replace("yml", "yaml") if output else ""
        format = options["format"] or (extension if extension in FORMATS else "csv")
        if format == "xlsx" and not output and sys.stdout.isatty():
            raise Failure("A workbook is not text. Add --output FILE.")
        content = self.backend.export(options["kind"], format)
        try:
            if output:
                output.write_bytes(content)
            else:
                sys.stdout.buffer.write(content)
                sys.stdout.buffer.flush()
        except BrokenPipeError:
            return  # As with `| head`.
        except OSError as error:
            raise Failure(f"Cannot write {output or 'the output'}: {error.strerror}.") from None
