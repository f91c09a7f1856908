"""Several workers would decide the same rows, so one alone works through a backlog.

This only saves work. If that worker stalls the others take over, and every pick is checked under the ledger's lock.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from django.db import connection

from scheduler.queries.accounting import snapshots

STALLED_SECONDS = 3
_KEY = int.from_bytes(b"backlog")
_progress: tuple[object, float] = (None, 0.0)
"""The ledger's tally of decisions, and when this process first saw it so."""


def _ask(question: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {question}", {"key": _KEY})
        return cursor.fetchone()[0]


@contextmanager
def taken(*, stalled: bool) -> Iterator[bool]:
    """Yields whether this worker should go on. It does so without the lock if its holder has `stalled`."""
    if connection.vendor != "postgresql":
        yield True
    elif _ask("pg_try_advisory_lock(%(key)s)"):
        try:
            yield True
        finally:
            _ask("pg_advisory_unlock(%(key)s)")
    else:
        yield stalled


def holder() -> Literal["none", "working", "stalled"]:
    global _progress
    if connection.vendor != "postgresql":
        return "none"
    if _ask("CASE WHEN pg_try_advisory_lock(%(key)s) THEN pg_advisory_unlock(%(key)s) ELSE false END"):
        return "none"
    if (tally := snapshots.head().decision_times) != _progress[0]:
        _progress = tally, time.monotonic()
    return "working" if time.monotonic() - _progress[1] < STALLED_SECONDS else "stalled"
