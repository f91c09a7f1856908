import os
import sys
import time
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection

from portal import data_folder
from portal.accounts import first_admin
from portal.http import outages
from portal.management.startup_lock import startup_lock
from portal.operations import schema
from portal.operations.models import SharedKey
from scheduler.errors import Refusal

DATABASE_WAIT_SECONDS = 60


class MoorageCommand(BaseCommand):
    """Works on a database that is up to date, and shows a refusal as one plain line."""

    requires_system_checks: list[str] = []
    unattended = False
    """It waits for a database that is restarting. What it says usually ends in a log, where no password may go."""

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None
        except outages.DATABASE_AWAY as error:
            raise CommandError(f"The database did not answer: {error}") from None

    def prepare_database(self) -> None:
        """Migrate, and on the very first start make the admin."""
        deadline, said = time.monotonic() + DATABASE_WAIT_SECONDS, False
        while True:
            try:
                return self._prepare_once()
            except outages.DATABASE_AWAY as error:
                if not self.unattended or connection.vendor == "sqlite" or time.monotonic() > deadline:
                    raise
                if not said:
                    self.say(f"The database did not answer. Trying for {DATABASE_WAIT_SECONDS} seconds. {error}")
                said = True
                connection.close()
                time.sleep(0.5)

    def _prepare_once(self) -> None:
        with startup_lock():
            schema.migrate()
            _share_secret_key()
            if password := first_admin.ensure():
                self._hand_over(password)

    def _hand_over(self, password: str) -> None:
        if self.unattended and not sys.stderr.isatty():
            file = data_folder.private_file("admin_password")
            file.write_text(password + "\n")
            self.say(f"Log in as {first_admin.NAME} with the password in {file}, then delete that file.")
        else:
            self.say(f"Log in as {first_admin.NAME} with the password {password} (shown only this once).")

    def say(self, text: str) -> None:
        """For people. Standard output is kept for what a command produces."""
        self.stderr.write(text, style_func=str)


def _share_secret_key() -> None:
    """Each machine generates a key of its own, so those that share a database all use the first one's."""
    if connection.vendor != "sqlite" and not os.environ.get("MOORAGE_SECRET_KEY"):
        shared, _ = SharedKey.objects.get_or_create(pk=1, defaults={"value": settings.SECRET_KEY})
        # Web processes that this one starts read it from the environment.
        settings.SECRET_KEY = os.environ["MOORAGE_SECRET_KEY"] = shared.value
