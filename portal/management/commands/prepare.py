from typing import Any

from portal.management.base import MoorageCommand


class Command(MoorageCommand):
    help = "Migrate the database and make the first admin, without starting anything. The servers also do this."
    unattended = True

    def handle(self, *args: Any, **options: Any) -> None:
        self.prepare_database()
