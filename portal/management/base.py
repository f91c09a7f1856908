from typing import Any

from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from portal.accounts import first_admin
from portal.management.startup_lock import startup_lock
from scheduler.errors import Refusal


class MoorageCommand(BaseCommand):
    """Works on a database that is up to date, and shows a refusal as one plain line."""

    requires_system_checks: list[str] = []

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None
        except OperationalError as error:
            raise CommandError(f"The database did not answer: {error}") from None

    def prepare_database(self) -> None:
        """Migrate, and on the very first start make the admin."""
        with startup_lock():
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
            if password := first_admin.ensure():
                self.say(f"Log in as {first_admin.NAME} with the password {password} (shown only this once).")

    def say(self, text: str) -> None:
        """For people. Standard output is kept for what a command produces."""
        self.stderr.write(text, style_func=str)
