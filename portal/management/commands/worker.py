import warnings
from typing import Any

from celery.exceptions import SecurityWarning
from django.conf import settings

from portal import celery
from portal.management.base import MoorageCommand


class Command(MoorageCommand):
    help = "Run one Celery worker, which places requests and runs the periodic tasks. Start it several times for more."
    unattended = True

    def handle(self, *args: Any, **options: Any) -> None:
        self.prepare_database()
        if not settings.REDIS_URL:
            self.say("MOORAGE_REDIS_URL is not set, so this worker looks for work each second.")
        # It warns root of pickled tasks, which are not accepted, and names an option that this command lacks.
        warnings.simplefilter("ignore", SecurityWarning)
        with celery.periodic_tasks():
            quiet = {"without_heartbeat": True, "without_mingle": True, "without_gossip": True, "quiet": True}
            celery.app.Worker(pool="solo", **quiet).start()
