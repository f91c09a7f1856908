from typing import Any

from portal import beat
from portal.management.base import MoorageCommand


class Command(MoorageCommand):
    help = "Send the periodic tasks to the workers. A second one does no harm."

    def handle(self, *args: Any, **options: Any) -> None:
        beat.run()
