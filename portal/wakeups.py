"""After a commit, nudges the scheduler and the websocket feeds. Both also poll, so a lost nudge only costs time.

A thread does the sending: a burst of commits becomes one message, and a Redis that is away delays no write.
"""

import logging
import os
import threading
import time

from portal.beat import send_unless_backed_up
from portal.celery import app
from portal.live import wakeup_channel
from scheduler.actions.accounting import ledger

logger = logging.getLogger(__name__)
# A few wake-ups go out at once. Under a stream of writes they would cost as much as the writes, so they are spaced.
PAUSE_SECONDS = 0.05
UNPAUSED = 3


class _Sender(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="wakeups", daemon=True)
        self.due, self.work_due = threading.Event(), threading.Event()
        self.pid = os.getpid()

    def run(self) -> None:
        paid_until = 0.0
        while self.due.wait():
            self.due.clear()
            try:
                if self.work_due.is_set():
                    self.work_due.clear()
                    send_unless_backed_up(app, "scheduler.tasks.schedule_pending", expires=5)
                wakeup_channel.send()
            except Exception as error:
                logger.warning("Cannot send a wake-up, so polling covers it: %s", error)
                time.sleep(1)
            now = time.monotonic()
            paid_until = max(paid_until, now - UNPAUSED * PAUSE_SECONDS) + PAUSE_SECONDS
            time.sleep(max(paid_until - now, 0))


_sender: _Sender | None = None


def _wake(committed: ledger.Committed) -> None:
    global _sender
    # A forked worker inherits the object but not the thread.
    if _sender is None or _sender.pid != os.getpid():
        _sender = _Sender()
        _sender.start()
    if committed.work_for_scheduler:
        _sender.work_due.set()
    _sender.due.set()


def install() -> None:
    if _wake not in ledger.after_commit:
        ledger.after_commit.append(_wake)
