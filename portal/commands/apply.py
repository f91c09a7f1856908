from argparse import ArgumentParser

from portal.commands import changes
from portal.commands.backend import Backend
from portal.commands.base import Command, Options


class Apply(Command[Backend]):
    help = (
        "Make projects, aggregates, hosts, flavors, images, networks and groups match one YAML file. "
        "It shows the difference, and then stores all of it or none."
    )

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="- reads standard input")
        parser.add_argument("--dry-run", action="store_true", help="only show the difference")
        parser.add_argument("--encoding", help="for text that is not UTF-8 or UTF-16, such as cp1251")
        parser.add_argument("--json", action="store_true", help="print the result as REST gives it")

    def run(self, options: Options) -> None:
        data = changes.read_bytes(options["file"])
        changes.preview_and_store(
            self.output, options, lambda seal: self.backend.apply(data, options["encoding"], seal)
        )
