from typing import Any

from django.conf import settings

from portal import celery
from portal.management.base import MoorageCommand


class Command(MoorageCommand):
    help = "Send the periodic tasks to the workers. A second one does no harm."

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.REDIS_URL:
            self.say("MOORAGE_REDIS_URL is not set, so each worker runs its own beat and this one is not needed.")
        celery.app.Beat(max_interval=1, quiet=True, redirect_stdouts=False).run()
