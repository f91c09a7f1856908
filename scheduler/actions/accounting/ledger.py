"""The one transaction in which everything is written.

    with ledger.write(actor) as tx:
        hosts.create(tx, NewHost(name="a", inventory={"VCPU": 8}))

It holds the ledger's lock, so an action checks its rules against state that cannot move. A refusal must leave the
block, which undoes all of it.
"""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from scheduler.actions.accounting import guards
from scheduler.actions.leases import lease_repair
from scheduler.actors import SCHEDULER, Actor
from scheduler.db import rows, statements
from scheduler.db.prepared import Prepared
from scheduler.engine.metadata import MAX_BUSY
from scheduler.engine.records import BUSY, Delta
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Unavailable
from scheduler.models import AuditEntry, Change, Event, Lease, Ledger
from scheduler.queries.accounting import snapshots

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Committed:
    revision: int
    work_for_scheduler: bool


after_commit: list[Callable[[Committed], None]] = []
"""Wake-ups. They must be quick, and a lost one must only cost time."""


class Write:
    def __init__(self, actor: Actor, ledger: Ledger, before: Snapshot, dry_run: bool) -> None:
        self.actor, self.ledger, self.before, self.dry_run = actor, ledger, before, dry_run
        self.now = timezone.now()
        self.began_at_revision = ledger.revision
        self.delta = Delta()
        self.queued_work = False
        self.leases_in_doubt: set[str] = set()
        """To be checked at the end, beside those on the providers that this write changes."""
        self.time_passed = False
        """Set by the write that starts leases and notes overdue claims. It records facts, which cannot be refused."""
        self._snapshot, self._unapplied = before.fork(), Delta()
        self._events: list[rows.Values] = []
        self._audit: list[rows.Values] = []

    @property
    def snapshot(self) -> Snapshot:
        """The fleet with this write's changes so far. Fork it before changing it."""
        if self._unapplied:
            self._snapshot.apply(self._unapplied)
            self._unapplied = Delta()
        return self._snapshot

    def change(self, delta: Delta) -> None:
        """Tell every snapshot what was just done to the tables."""
        self.delta.merge(delta)
        self._unapplied.merge(delta)

    def retry_waiting(self) -> None:
        """For a change that may let a request fit. Changes to the snapshot need not call it."""
        self.ledger.opened_revision = self.next_revision()

    def recheck_leases(self, leases: QuerySet[Lease]) -> None:
        """For a change outside the snapshot that bears on which hosts these leases may use."""
        self.leases_in_doubt.update(map(str, leases.filter(due_at__isnull=False).values_list("id", flat=True)))

    def next_revision(self) -> int:
        self.ledger.revision += 1
        return self.ledger.revision

    def emit(
        self,
        key: str,
        type: str,
        data: Mapping[str, Any],
        *,
        project_id: UUID | None = None,
        host_id: UUID | None = None,
        for_tenants: Mapping[str, Any] | None = None,
    ) -> int:
        event = {"revision": self.next_revision(), "key": key, "type": type, "time": self.now, "data": data}
        self._events.append(event | {"project_id": project_id, "host_id": host_id, "for_tenants": for_tenants})
        return self.ledger.revision

    def audit(self, noun: str, row: Any, before: Mapping | None, after: Mapping | None, verb: str = "") -> None:
        if self.actor is not SCHEDULER and before != after:
            entry = {"time": self.now, "actor": self.actor.name, "verb": verb or _verb(before, after), "noun": noun}
            self._audit.append(entry | {"object_id": row.id, "object_name": row.name, "before": before, "after": after})

    def announce(self, noun: str, row: Any, before: Mapping | None, after: Mapping | None, **audience: Any) -> None:
        """The event and audit entry for a row that was created (no `before`), edited, or deleted (no `after`)."""
        if before != after:
            self.audit(noun, row, before, after)
            self.emit(f"{noun}/{row.id}", _verb(before, after), {"id": row.id, "name": row.name}, **audience)

    def _settle(self) -> None:
        ledger, snapshot = self.ledger, self.snapshot
        if self.delta:
            guards.check(self.before, snapshot, self.delta)
            if not self.time_passed:
                guards.check_future(self.before, snapshot, self.delta, name_hosts=self.actor.sees_fleet)
        if self.delta or self.leases_in_doubt:
            lease_repair.repair_touched(self)
        if self.delta:
            snapshot = self.snapshot
            if ledger.revision == self.began_at_revision:
                self.next_revision()
            if _may_let_something_fit(self.delta, snapshot):
                ledger.opened_revision = ledger.revision
            previous, ledger.stamp = ledger.stamp, secrets.token_hex(16)
            snapshot.revision, snapshot.stamp = ledger.revision, ledger.stamp
            encoded = snapshots.DELTA_JSON.dump_json(self.delta, exclude_defaults=True).decode()
            rows.insert([Change(ledger.revision, previous, ledger.stamp, encoded)])
        rows.insert_values(Event, self._events)
        rows.insert_values(AuditEntry, self._audit)
        rows.upsert([ledger], [field.name for field in Ledger._meta.concrete_fields if not field.primary_key])

    def _committed(self) -> None:
        if self.delta:
            snapshots.publish(self._snapshot)
        if self.ledger.revision != self.began_at_revision:
            opened = self.ledger.opened_revision > self.began_at_revision
            for listener in after_commit:
                try:
                    listener(Committed(self.ledger.revision, self.queued_work or opened))
                except Exception:
                    logger.exception("A wake-up failed; polling will cover it")


def _verb(before: Mapping | None, after: Mapping | None) -> str:
    return "created" if before is None else "deleted" if after is None else "updated"


def _may_let_something_fit(delta: Delta, snapshot: Snapshot) -> bool:
    if delta.providers or delta.aggregates or delta.groups or delta.bookings:
        return True
    tables: list[Mapping[str, Mapping[Any, int]]] = [delta.used, delta.members, *delta.endings.values()]
    fell = {
        counter for table in tables for counter, counts in table.items() if any(count < 0 for count in counts.values())
    }
    # Every finished deploy lowers BUSY, which only matters where it is capped.
    if fell == {BUSY}:
        return any(MAX_BUSY in aggregate.metadata for aggregate in snapshot.topology.aggregates.values())
    return bool(fell)


_open: ContextVar[Write | None] = ContextVar("write", default=None)
# Threads queue here rather than in SQLite, whose busy handler sleeps and is not fair.
_process_lock = threading.Lock()
_LOCKED = Prepared(lambda pk: Ledger.objects.select_for_update().filter(pk=pk).values_list(), 1)


def _lock() -> Ledger:
    if connection.vendor == "postgresql":
        # A foreign key's check keeps its plan. One made while the table was small would read all of it for each row.
        statements.send("SET LOCAL enable_seqscan = off")
    if found := _LOCKED(1):
        return Ledger(*found[0])
    return Ledger.objects.select_for_update().get_or_create(pk=1)[0]


@contextmanager
def write(actor: Actor, *, dry_run: bool = False) -> Iterator[Write]:
    """Inside another write, this is that write."""
    if outer := _open.get():
        assert outer.dry_run or not dry_run, "A dry run cannot be part of a real write"
        yield outer
        return
    if not snapshots.remembered().stamp:
        snapshots.current()  # The first load is long, so it stays outside the lock.
    if not _process_lock.acquire(timeout=settings.LOCK_TIMEOUT_SECONDS):
        raise Unavailable("The ledger is busy with a long write. Try again shortly.")
    try:
        with statements.transaction(keep=not dry_run):
            known = snapshots.remembered()
            ledger = _lock()
            tx = Write(actor, ledger, snapshots.advance(known, ledger.stamp), dry_run)
            tokens = _open.set(tx), snapshots.open_write.set(lambda: tx.snapshot)
            try:
                yield tx
                tx._settle()
            finally:
                _open.reset(tokens[0])
                snapshots.open_write.reset(tokens[1])
        if not dry_run:
            tx._committed()
    finally:
        _process_lock.release()
