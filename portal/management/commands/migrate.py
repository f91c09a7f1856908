from typing import Any

from django.core.management.commands import migrate

from portal.management.new_installation import announce_if_new


class Command(migrate.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        announce_if_new()
        super().handle(*args, **options)
