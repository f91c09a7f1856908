from argparse import ArgumentParser
from contextlib import ExitStack
from typing import Any

from django.conf import settings

from portal import celery, demo, server
from portal.management.base import MoorageCommand


class Command(MoorageCommand):
    help = "Migrate, make the first admin, and run web, worker and beat in one process."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.allow_abbrev = False
        parser.add_argument("--demo", action="store_true", help="use a generated fleet with simulated agents")
        parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: %(default)s)")

    def handle(self, *args: Any, **options: Any) -> None:
        listener = server.listen(options["host"], options["port"])
        self.prepare_database()
        url = server.local_url(listener)
        with ExitStack() as running:
            if options["demo"]:
                running.enter_context(demo.running(url, self.say))
            running.enter_context(celery.worker_thread())
            running.enter_context(celery.beat_thread())
            if options["host"] in ("0.0.0.0", "::") and not settings.PUBLIC_URL:
                self.say("Set MOORAGE_PUBLIC_URL to be reached by any name but localhost.")
            server.serve(listener, lambda: self.say(f"Moorage is at {settings.PUBLIC_URL or url}/"))

    def say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
