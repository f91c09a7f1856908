"""SQLite's cache of pages. A large write would outgrow it, and then write the same pages many times over.

Every thread has a cache of its own, so it is larger only for as long as that write lasts.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

USUAL_KB, LARGE_KB = 2000, 12_000


class _OfThread(threading.local):
    depth = 0
    has_grown = False


_own = _OfThread()


@contextmanager
def may_grow() -> Iterator[None]:
    _own.depth += 1
    try:
        yield
    finally:
        _own.depth -= 1
        if _own.has_grown and not _own.depth:
            _own.has_grown = False
            _resize(USUAL_KB)


def grow() -> None:
    """It does nothing outside `may_grow`."""
    if _own.depth and not _own.has_grown:
        _own.has_grown = True
        _resize(LARGE_KB)


def _resize(kilobytes: int) -> None:
    # Past Django, which takes no statement in a transaction that has failed.
    if session := connection.connection:
        session.execute(f"PRAGMA cache_size = -{kilobytes}")
