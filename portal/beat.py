"""Sends the periodic tasks by name. Every worker can, and so can `moorage beat`, which loads only the settings."""

import logging
import logging.config
import secrets
import sys
import time
from typing import Any

from celery import Celery, beat

from portal import settings

logger = logging.getLogger(__name__)
# Only a worker can drop a task that has expired, so while none runs, senders must stop by themselves.
MAX_QUEUED = 1000
TAKE_OVER_SECONDS = 2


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


class Turn:
    """Of the processes that could send, one does. It keeps changing a mark, and loses its turn if that stands still.

    Two at once only send a task twice. A key that expires would go by Redis's clock, which can be set back.
    """

    KEY = "moorage.beat"

    def __init__(self) -> None:
        self._own = self._seen = b""
        self._seen_at = 0.0

    def is_ours(self, redis: Any) -> bool:
        if (mark := redis.get(self.KEY)) not in (None, self._own):
            if mark != self._seen:
                self._seen, self._seen_at = mark, time.monotonic()
            if time.monotonic() - self._seen_at < TAKE_OVER_SECONDS:
                return False
        self._own = secrets.token_hex(8).encode()
        redis.set(self.KEY, self._own)
        return True


class Sender(SteadyScheduler):
    """Logs one line for each outage of the broker, where Celery's own logs a stack for each task."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._failing, self._turn = False, Turn()

    def _has_turn(self) -> bool:
        if not settings.REDIS_URL:
            return True
        with self.app.producer_or_acquire() as producer:
            return self._turn.is_ours(producer.channel.client)

    def apply_entry(self, entry: beat.ScheduleEntry, producer: None = None) -> None:
        try:
            if self._has_turn():
                send_unless_backed_up(self.app, entry.task, **entry.options)
            self._failing = False
        except Exception as error:
            if not self._failing:
                logger.warning("The workers keep their own time until the broker is back: %s", error)
            self._failing = True


def run() -> None:
    logging.config.dictConfig(settings.LOGGING)
    print("Workers send the periodic tasks too, so this process is not needed.", file=sys.stderr)
    app = Celery("moorage", fixups=[], set_as_current=False)
    app.config_from_object(settings, namespace="CELERY")
    app.Beat(max_interval=1, quiet=True, redirect_stdouts=False).run()
