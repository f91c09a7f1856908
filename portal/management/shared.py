"""Runs one of `portal.commands` as a Django command, on the server's own database."""

from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from portal.commands.backend import Backend
from portal.commands.base import Command, Failure
from portal.commands.output import Output
from portal.management.base import MoorageCommand
from portal.management.local_backend import LocalBackend


def local(shared: type[Command[Backend]]) -> type[MoorageCommand]:
    class Local(MoorageCommand):
        help = shared.help

        def add_arguments(self, parser: ArgumentParser) -> None:
            shared.add_arguments(parser)

        def handle(self, *args: Any, **options: Any) -> None:
            self.prepare_database()
            self.stderr.style_func = None
            try:
                shared(LocalBackend(), Output(self.stdout, self.stderr)).run(options)
            except Failure as failure:
                raise CommandError(failure.message) from None

    return Local
