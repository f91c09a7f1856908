import sys
import warnings
from typing import Any

from celery.exceptions import SecurityWarning
from django.conf import settings

from portal import celery
from portal.management.base import MoorageCommand


class Command(MoorageCommand):
    help = "Run one Celery worker, which places requests. Start it several times for more."
    unattended = True

    def handle(self, *args: Any, **options: Any) -> None:
        self.prepare_database()
        if not settings.REDIS_URL:
            self.say("MOORAGE_REDIS_URL is not set, so this worker runs its own beat and looks for work each second.")
        # The thread that commits must get the interpreter back soon from the one that decides the next pass.
        sys.setswitchinterval(0.0002)
        # It warns root of pickled tasks, which are not accepted, and names an option that this command lacks.
        warnings.simplefilter("ignore", SecurityWarning)
        with celery.beat_thread(celery.Standby if settings.REDIS_URL else celery.Sender):
            quiet = {"without_heartbeat": True, "without_mingle": True, "without_gossip": True, "quiet": True}
            celery.app.Worker(pool="solo", **quiet).start()
