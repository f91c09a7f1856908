from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from portal import server
from portal.management.base import MoorageCommand
from scheduler.actions.accounting import ledger


class Command(MoorageCommand):
    help = "Serve pages, REST, Placement and websockets. `moorage worker` and `moorage beat` do the scheduling."
    unattended = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="(default: %(default)s)")
        parser.add_argument("--workers", type=int, default=1, help="processes (default: %(default)s)")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["workers"] < 1:
            raise CommandError("--workers must be 1 or more.")
        listener = server.listen(options["host"], options["port"])
        # A thread that sent wake-ups could hold a lock at the moment of a fork. Loading the server puts them back.
        ledger.after_commit.clear()
        self.prepare_database()
        self.say(f"Moorage is at {settings.PUBLIC_URL or server.local_url(listener)}/")
        if options["workers"] == 1:
            server.serve(listener, lambda: None)
        else:
            server.serve_in_processes(listener, options["workers"])
