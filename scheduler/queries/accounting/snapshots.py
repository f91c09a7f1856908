"""This process's snapshot of the fleet, checked against the ledger at every read."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import TypeAdapter

from scheduler.db import statements
from scheduler.db.prepared import Prepared
from scheduler.db.reads import consistent_read
from scheduler.db.statements import Question, Rows
from scheduler.engine.records import Delta
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Change, Ledger
from scheduler.queries.accounting import records

DELTA_JSON = TypeAdapter(Delta)
_HEAD = Prepared(lambda pk: Ledger.objects.filter(pk=pk).values_list(), 1)
_STAMP = Prepared(lambda pk: Ledger.objects.filter(pk=pk).values_list("stamp"), 1)
_CHANGES_AFTER = Prepared(lambda known: Change.objects.filter(revision__gt=known).order_by("revision").values_list(), 1)

open_write: ContextVar[Callable[[], Snapshot] | None] = ContextVar("open_write", default=None)
"""Set during a write, so that its own reads see what it has done so far."""
_before_read: ContextVar[Snapshot | None] = ContextVar("before_read", default=None)
_latest = Snapshot()
_loading = threading.Lock()


def head() -> Ledger:
    return next((Ledger(*row) for row in _HEAD(1)), Ledger(pk=1))


def current() -> Snapshot:
    if own := open_write.get():
        return own()
    # Taken before the ledger is read, so that it cannot be the newer of the two.
    before_read = _before_read.get()
    snapshot = advance(before_read or _latest, _stamp_in(_STAMP(1)))
    if before_read:
        _before_read.set(snapshot)
    return snapshot


@contextmanager
def beside_next_query() -> Iterator[Callable[[], Snapshot]]:
    """Gives a function to call in place of `current`, whose query shares the round trip of the block's first."""
    known, stamp = _latest, _STAMP.question(1)
    with statements.holding():
        stamp.ask()
        yield lambda: advance(known, _stamp_in(stamp.answer()))


def _stamp_in(rows: Rows) -> str:
    return rows[0][0] if rows else ""


@contextmanager
def one_state() -> Iterator[None]:
    """A consistent read in which `current()` shows that same state.

    Other threads publish newer snapshots meanwhile, from which the only way back would be to load the whole fleet.
    """
    token = _before_read.set(_before_read.get() or _latest)
    try:
        with consistent_read():
            yield
    finally:
        _before_read.reset(token)


def remembered() -> Snapshot:
    return _latest


def publish(snapshot: Snapshot) -> None:
    global _latest
    _latest = snapshot


def changes_after(known: Snapshot) -> Question[Rows]:
    return _CHANGES_AFTER.question(known.revision)


def advance(known: Snapshot, stamp: str, changes: Question[Rows] | None = None) -> Snapshot:
    """A snapshot at least as new as the stamp. `changes` saves a round trip if it was asked together with that."""
    if known.stamp == stamp:
        return known
    snapshot = _replayed(known, changes) if known.stamp else None
    if snapshot is None:
        with _loading:
            snapshot = _latest if _latest.stamp == stamp else load()
    publish(snapshot)
    return snapshot


def _replayed(known: Snapshot, changes: Question[Rows] | None = None) -> Snapshot | None:
    """None when the log does not lead on from this snapshot: it was pruned, or the database was restored."""
    delta, snapshot = Delta(), known.fork()
    for revision, previous_stamp, stamp, encoded in (changes or changes_after(known)).answer():
        if previous_stamp != snapshot.stamp:
            return None
        delta.merge(DELTA_JSON.validate_json(encoded))
        snapshot.revision, snapshot.stamp = revision, stamp
    if snapshot.stamp == known.stamp:
        return None
    snapshot.apply(delta)
    return snapshot


def load() -> Snapshot:
    snapshot = Snapshot()
    with consistent_read():
        ledger = head()
        snapshot.apply(records.everything())
        snapshot.revision = Change.objects.order_by("-revision").values_list("revision", flat=True).first() or 0
    snapshot.stamp = ledger.stamp
    return snapshot
