from typing import Any

from portal import beat
from portal.management.base import MoorageCommand


class Command(MoorageCommand):
    help = "Send the periodic tasks to the workers. They can do without it, since they send those too."

    def handle(self, *args: Any, **options: Any) -> None:
        beat.run()
