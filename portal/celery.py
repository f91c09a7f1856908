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

from portal.http import outages
from portal.operations import logs

logger = logging.getLogger(__name__)
SHUTDOWN_GRACE_SECONDS = 10
EMPTY_TASK = "celery.accumulate"
# Beat sends something every second, so this much silence means that it or Redis is away.
SILENCE_SECONDS = 3
# Only a worker can drop a task that has expired, so while none runs, senders must stop by themselves.
MAX_QUEUED = 1000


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
app = Celery("moorage", include=["scheduler.tasks", "portal.operations.tasks"], task_cls=MoorageTask)
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()


def send_unless_backed_up(task: str, **options: Any) -> None:
    """For tasks that only say "look for work", of which enough are waiting already when the queue is long."""
    with app.producer_or_acquire() as producer:
        if producer.channel.queue_declare(app.conf.task_default_queue).message_count < MAX_QUEUED:
            app.send_task(task, producer=producer, ignore_result=True, **options)


class SteadyScheduler(beat.Scheduler):
    """Times the intervals by the monotonic clock. Celery's own stands still for as long as the clock is set back."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._due = {name: time.monotonic() + entry.schedule.seconds for name, entry in self.schedule.items()}

    def tick(self) -> float:
        """Starts the entry that is due first, or returns the seconds to wait for it."""
        name, now = min(self._due, key=self._due.__getitem__), time.monotonic()
        if self._due[name] > now:
            return min(self._due[name] - now, self.max_interval)
        self._due[name] = now + self.schedule[name].schedule.seconds
        self.apply_entry(self.schedule[name])
        return 0


class Sender(SteadyScheduler):
    """Logs one line for each outage of the broker, where Celery's own logs a stack for each task."""

    _failing = False

    def apply_entry(self, entry: beat.ScheduleEntry, producer: None = None) -> None:
        try:
            send_unless_backed_up(entry.task, **entry.options)
            self._failing = False
        except Exception as error:
            if not self._failing:
                logger.warning("The workers keep their own time until the broker is back: %s", error)
            self._failing = True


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
def beat_thread(scheduler: type[beat.Scheduler] = Sender) -> Iterator[None]:
    service = beat.Service(app, max_interval=1, scheduler_cls=scheduler)
    threading.Thread(target=service.start, name="beat", daemon=True).start()
    try:
        yield
    finally:
        service.stop()
