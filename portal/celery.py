import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import Celery, Task, beat
from celery.worker import state
from django.conf import settings
from django.db import close_old_connections

from portal.beat import Sender, SteadyScheduler
from portal.http import outages
from portal.operations import logs

logger = logging.getLogger(__name__)
SHUTDOWN_GRACE_SECONDS = 10
EMPTY_TASK = "celery.accumulate"
# Something is sent every second, so this much silence means that Redis is away.
SILENCE_SECONDS = 3


class MoorageTask(Task):
    idle_since = time.monotonic()
    """Of this process, counting only tasks that came through the broker. Infinite while one runs."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.request.called_directly:
            return super().__call__(*args, **kwargs)
        if self.request.is_eager:
            return self._run_logged(*args, **kwargs)
        MoorageTask.idle_since = float("inf")
        try:
            return self._run_logged(*args, **kwargs)
        finally:
            MoorageTask.idle_since = time.monotonic()

    def _run_logged(self, *args: Any, **kwargs: Any) -> None:
        token = logs.request_id.set(f"task-{self.request.id}")
        try:
            close_old_connections()
            self.run(*args, **kwargs)
        except outages.AWAY as error:
            logger.error("%s is left for its next turn: %s", self.name, error)
        except Exception:
            logger.exception("%s failed", self.name)
        finally:
            logs.request_id.reset(token)


os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
# Django's checks would load every page and route into a worker.
os.environ.setdefault("CELERY_SKIP_CHECKS", "true")
app = Celery("moorage", include=["scheduler.tasks", "portal.operations.tasks"], task_cls=MoorageTask)
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()


class Standby(SteadyScheduler):
    """Runs the periodic tasks in the worker itself while the broker brings it nothing."""

    def apply_entry(self, entry: beat.ScheduleEntry, producer: None = None) -> None:
        # Tasks are unknown until the worker has started.
        if time.monotonic() - MoorageTask.idle_since > SILENCE_SECONDS and entry.task in self.app.tasks:
            self.app.tasks[entry.task].apply()


@contextmanager
def worker_thread() -> Iterator[None]:
    """A real worker inside this process."""
    worker = app.WorkController(pool="solo", without_heartbeat=True, without_mingle=True, without_gossip=True)
    thread = threading.Thread(target=worker.start, name="worker", daemon=True)
    thread.start()
    try:
        yield
    finally:
        state.should_stop = 0
        if not settings.REDIS_URL:
            # Celery sees that flag after one message and stops after the next. It would wait 2 s for each.
            for _ in range(2):
                app.send_task(EMPTY_TASK)
        thread.join(SHUTDOWN_GRACE_SECONDS)
        state.should_stop = None


@contextmanager
def periodic_tasks() -> Iterator[None]:
    """For a process with a worker. The standby has its own thread, since a Redis that hangs holds up the sender."""
    kinds = [Sender, Standby] if settings.REDIS_URL else [Sender]
    services = [beat.Service(app, max_interval=1, scheduler_cls=kind) for kind in kinds]
    for service in services:
        threading.Thread(target=service.start, name="beat", daemon=True).start()
    try:
        yield
    finally:
        for service in services:
            service.stop()
