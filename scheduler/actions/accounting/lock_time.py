"""How long a caller has held the ledger's lock, for whoever paces callers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A slow disk or a busy machine is not the caller's doing, so a hold counts for at most this many times its CPU time.
MOST_PER_CPU_SECOND = 2

holds: ContextVar[list[float] | None] = ContextVar("holds", default=None)
"""If it is set, each write adds its seconds."""


@contextmanager
def counted() -> Iterator[None]:
    began, cpu_before = time.perf_counter(), time.thread_time()
    try:
        yield
    finally:
        if (so_far := holds.get()) is not None:
            so_far.append(min(time.perf_counter() - began, MOST_PER_CPU_SECOND * (time.thread_time() - cpu_before)))
