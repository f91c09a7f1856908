from django.apps import AppConfig
from django.db.backends.signals import connection_created

from scheduler.db import long_lists, names, write_turns


class SchedulerConfig(AppConfig):
    name = "scheduler"

    def ready(self) -> None:
        from scheduler.actions import hooks

        hooks.install()
        long_lists.install()
        connection_created.connect(names.teach_sqlite)
        connection_created.connect(write_turns.install)
