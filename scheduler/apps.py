from django.apps import AppConfig
from django.db.backends.signals import connection_created

from scheduler.db import names


class SchedulerConfig(AppConfig):
    name = "scheduler"

    def ready(self) -> None:
        from scheduler.actions import hooks

        hooks.install()
        connection_created.connect(names.teach_sqlite)
