import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from celery import Celery, beat
from celery.worker import state

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")

app = Celery("moorage", include=["scheduler.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()

SHUTDOWN_GRACE_SECONDS = 10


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
        thread.join(SHUTDOWN_GRACE_SECONDS)
        state.should_stop = None


@contextmanager
def beat_thread() -> Iterator[None]:
    service = beat.Service(app, max_interval=1, scheduler_cls=beat.Scheduler)
    threading.Thread(target=service.start, name="beat", daemon=True).start()
    try:
        yield
    finally:
        service.stop()
