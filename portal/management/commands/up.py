from argparse import ArgumentParser
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from portal import celery, demo, server
from portal.management.serving import ServingCommand


class Command(ServingCommand):
    help = "Migrate, make the first admin, and run the web server and a worker. By default they are one process."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.allow_abbrev = False
        parser.add_argument("--demo", action="store_true", help="use a generated fleet with simulated agents")
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["workers"] > 1 and options["demo"]:
            raise CommandError("The demo runs in one process, so it takes no --workers.")
        if options["workers"] > 1 and not settings.REDIS_URL:
            raise CommandError("--workers needs MOORAGE_REDIS_URL, through which the processes wake each other.")
        listener = self.listen_and_prepare(options)
        url = server.local_url(listener)
        with ExitStack() as running:

            def start_worker() -> None:
                running.enter_context(celery.worker_thread())
                running.enter_context(celery.periodic_tasks())
                self.say(f"Moorage is at {settings.PUBLIC_URL or url}/")

            if options["demo"]:
                running.enter_context(demo.running(url, self.say))
            if options["host"] in ("0.0.0.0", "::") and not settings.PUBLIC_URL:
                self.say("Set MOORAGE_PUBLIC_URL to be reached by any name but localhost.")
            server.serve(listener, options["workers"], start_worker)

    def say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
