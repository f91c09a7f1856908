"""How long a write waits for the ledger's lock. A large import is all or nothing, so it is waited out."""

import math
import time
from collections.abc import Callable

from django.conf import settings

from scheduler.db import long_writes
from scheduler.errors import Unavailable

LONGEST_WAIT_SECONDS = 900
LOOK_SECONDS = 1.0

_long_write_seen_at = -math.inf


class Patience:
    def __init__(self) -> None:
        self._began = self._counted_from = time.monotonic()

    def wait_for(self, attempt: Callable[[float], bool]) -> None:
        """`attempt` waits for at most the seconds that it is given. Raises if it has not succeeded in time."""
        while not attempt(LOOK_SECONDS):
            if not self.lasts():
                raise Unavailable("The ledger is busy with a long write. Try again shortly.")

    def lasts(self) -> bool:
        """Time behind a long write does not count against the usual limit."""
        global _long_write_seen_at
        now = time.monotonic()
        if long_writes.is_marked():
            _long_write_seen_at = self._counted_from = now
        return now - self._counted_from < settings.LOCK_TIMEOUT_SECONDS and now - self._began < LONGEST_WAIT_SECONDS


def saw_long_write(since: float) -> bool:
    """Whether a write of this process has had to wait for one since that monotonic time. It reads no database."""
    return _long_write_seen_at >= since
