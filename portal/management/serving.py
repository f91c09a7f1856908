import socket
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from portal import server
from portal.management.base import MoorageCommand
from scheduler.actions.accounting import ledger


class ServingCommand(MoorageCommand):
    """What `up` and `web` have in common."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: %(default)s)")
        parser.add_argument("--workers", type=int, default=1, help="web processes (default: %(default)s)")

    def listen_and_prepare(self, options: dict[str, Any]) -> socket.socket:
        if options["workers"] < 1:
            raise CommandError("--workers must be 1 or more.")
        listener = server.listen(options["host"], options["port"])
        # A thread that sent wake-ups could hold a lock at the moment of a fork. Loading the server puts them back.
        ledger.after_commit.clear()
        self.prepare_database()
        return listener
