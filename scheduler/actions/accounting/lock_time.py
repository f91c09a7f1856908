"""How long a caller has held the ledger's lock, and whose work a thread has done, for whoever paces callers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar

# A slow disk or a busy machine is not the caller's doing, so a hold counts for at most this many times its CPU time.
MOST_PER_CPU_SECOND = 2

holds: ContextVar[list[float] | None] = ContextVar("holds", default=None)
"""If it is set, each write adds its seconds."""
cpu_elsewhere: ContextVar[list[float] | None] = ContextVar("cpu_elsewhere", default=None)
"""If it is set, it gets the CPU seconds that other threads spent for this caller, less those that it spent for them."""


@contextmanager
def counted() -> Iterator[None]:
    began, cpu_before = time.perf_counter(), time.thread_time()
    try:
        yield
    finally:
        if (so_far := holds.get()) is not None:
            so_far.append(min(time.perf_counter() - began, MOST_PER_CPU_SECOND * (time.thread_time() - cpu_before)))


@contextmanager
def on_behalf_of(caller: Context) -> Iterator[None]:
    began = time.thread_time()
    try:
        yield
    finally:
        seconds = time.thread_time() - began
        for account, sign in ((caller.get(cpu_elsewhere), 1), (cpu_elsewhere.get(), -1)):
            if account is not None:
                account.append(sign * seconds)
