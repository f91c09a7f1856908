from django.apps import AppConfig

from scheduler.db import long_lists


class SchedulerConfig(AppConfig):
    name = "scheduler"

    def ready(self) -> None:
        from scheduler.actions import hooks

        hooks.install()
        long_lists.install()
