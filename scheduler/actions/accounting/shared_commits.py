"""Lets the writes that wait in one process share one lock, one catch-up and one sync to disk.

The thread at the head of the line takes the lock and makes its own write, and then those of the threads behind it. Each
write runs its own guards, and one that fails is undone alone. None is answered before the commit, not even a refusal,
since that may rest on a write ahead of it.
"""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from django.db import Error, connection

from scheduler.actions.accounting import ledger, lock_time
from scheduler.actions.accounting.ledger import Commit, Write
from scheduler.actions.accounting.patience import Patience
from scheduler.actors import Actor
from scheduler.db import statements
from scheduler.errors import Unavailable

MAX_WRITES = 32
"""Each has a savepoint, and every reader of PostgreSQL slows down once a transaction has over 64."""
MAX_SECONDS = 0.05
"""A commit that has been open for this long takes no further write."""

T = TypeVar("T")


class _Waiting(Generic[T]):
    result: T

    def __init__(self, actor: Actor, perform: Callable[[Write], T]) -> None:
        self.actor, self.perform = actor, perform
        self.context = contextvars.copy_context()
        self.patience = Patience()
        self.error: BaseException | None = None
        self.answered = False
        self.woken = threading.Event()
        """It has been answered, or has come to the head of the line."""

    def make(self, commit: Commit, then: Callable[[], None] | None) -> None:
        with lock_time.counted(), commit.write(self.actor, then=then) as tx:
            self.result = self.perform(tx)


_line: deque[_Waiting] = deque()
"""The first of them leads, and stays there until its commit has ended."""
_line_lock = threading.Lock()


def write(actor: Actor, perform: Callable[[Write], T]) -> T:
    """As `with ledger.write(actor) as tx: return perform(tx)`, but `perform` may run on another thread."""
    if connection.in_atomic_block:
        with ledger.write(actor) as tx:
            return perform(tx)
    own = _Waiting(actor, perform)
    with _line_lock:
        _line.append(own)
        leads = len(_line) == 1
    if not leads:
        _wait(own)
    if not own.answered:
        _lead(own)
    if own.error:
        raise own.error
    return own.result


def _wait(own: _Waiting) -> None:
    try:
        own.patience.wait_for(own.woken.wait)
    except (Unavailable, Error):
        with _line_lock:
            if own in _line and own is not _line[0]:
                _line.remove(own)
                raise
        own.woken.wait()  # Its turn has come just now.


def _lead(own: _Waiting) -> None:
    followers: list[_Waiting] = []
    try:
        with ledger.locked(waited=own.patience) as commit:
            if len(_line) == 1:
                own.make(commit, None)
                return
            closes_at = time.monotonic() + MAX_SECONDS
            statements.checkpoint()
            _attempt(own, commit)
            while len(followers) + 1 < MAX_WRITES and time.monotonic() < closes_at and (follower := _take_next()):
                followers.append(follower)
                with lock_time.on_behalf_of(follower.context):
                    _attempt(follower, commit)
    except BaseException as failure:
        for follower in followers:
            follower.error = Unavailable("The database did not confirm the write. Try again shortly.")
            follower.error.__cause__ = failure
        raise
    finally:
        for follower in followers:
            follower.answered = True
            follower.woken.set()
        with _line_lock:
            _line.popleft()
            if _line:
                _line[0].woken.set()


def _take_next() -> _Waiting | None:
    with _line_lock:
        if len(_line) == 1:
            return None
        follower = _line[1]
        del _line[1]
        return follower


def _attempt(waiting: _Waiting, commit: Commit) -> None:
    try:
        waiting.context.run(waiting.make, commit, statements.checkpoint)
    except BaseException as error:
        waiting.error = error
        statements.return_to_checkpoint()
