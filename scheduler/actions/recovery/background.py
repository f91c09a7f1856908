"""Threads for work that waits on a fence agent, so that the worker goes on scheduling meanwhile."""

import logging
import threading
from collections.abc import Callable

from django.db import connection

logger = logging.getLogger(__name__)
RENEW_SECONDS = 3


class Threads:
    def __init__(self, name: str, most: int) -> None:
        self.name, self.most = name, most
        self._running: list[threading.Thread] = []

    def free(self) -> int:
        self._running = [thread for thread in self._running if thread.is_alive()]
        return max(self.most - len(self._running), 0)

    def start(self, work: Callable[[], object], renew: Callable[[], object] | None = None) -> None:
        """`renew` is called every few seconds for as long as `work` runs."""
        self._running.append(working := self._thread(work))

        def keep_renewing() -> None:
            working.join(RENEW_SECONDS)
            while renew and working.is_alive():
                renew()
                working.join(RENEW_SECONDS)

        if renew:
            self._thread(keep_renewing)

    def _thread(self, work: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except Exception:
                logger.exception("A %s failed, and will be tried again", self.name)
            finally:
                connection.close()

        # Its steps are stored, so a process that stops need not wait for it.
        thread = threading.Thread(target=run, name=self.name, daemon=True)
        thread.start()
        return thread
