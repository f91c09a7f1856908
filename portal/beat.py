"""Sends the periodic tasks by name. It needs only the settings, so a process of its own loads no more than that."""

import logging
import logging.config
import sys
import time
from typing import Any

from celery import Celery, beat

from portal import settings

logger = logging.getLogger(__name__)
# Only a worker can drop a task that has expired, so while none runs, senders must stop by themselves.
MAX_QUEUED = 1000


def send_unless_backed_up(app: Celery, task: str, **options: Any) -> None:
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
            send_unless_backed_up(self.app, entry.task, **entry.options)
            self._failing = False
        except Exception as error:
            if not self._failing:
                logger.warning("The workers keep their own time until the broker is back: %s", error)
            self._failing = True


def run() -> None:
    logging.config.dictConfig(settings.LOGGING)
    if not settings.REDIS_URL:
        note = "MOORAGE_REDIS_URL is not set, so each worker runs its own beat and this one is not needed."
        print(note, file=sys.stderr)
    app = Celery("moorage", fixups=[], set_as_current=False)
    app.config_from_object(settings, namespace="CELERY")
    app.Beat(max_interval=1, quiet=True, redirect_stdouts=False).run()
