"""The one transaction in which everything is written.

    with ledger.write(actor) as tx:
        hosts.create(tx, NewHost(name="a", inventory={"VCPU": 8}))

It holds the ledger's lock, so an action checks its rules against state that cannot move. A refusal must leave the
block, which undoes all of it.
"""

import copy
import logging
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from django.db import OperationalError
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import lock_time
from scheduler.actions.accounting.patience import Patience
from scheduler.actors import AGENT, SERVICE, Actor
from scheduler.db import locks, long_writes, rows, statements
from scheduler.db.sqlite import write_turns
from scheduler.db.statements import Question
from scheduler.engine.records import Delta
from scheduler.engine.snapshot import Snapshot
from scheduler.events import Data, EventType
from scheduler.models import AuditEntry, Change, Event, Ledger
from scheduler.queries.accounting import snapshots
from scheduler.redaction import tenant_overlay

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Committed:
    revision: int
    work_for_scheduler: bool


before_commit: list[Callable[["Write"], None]] = []
"""Run in order at the end of every write. One may refuse it, or add to it. `scheduler.actions.hooks` lists them."""
after_commit: list[Callable[[Committed], None]] = []
"""Wake-ups. They must be quick, and a lost one must only cost time."""

Notes = TypeVar("Notes")


class Write:
    def __init__(self, actor: Actor, ledger: Ledger, before: Snapshot, dry_run: bool) -> None:
        self.actor, self.ledger, self.before, self.dry_run = actor, ledger, before, dry_run
        self.now = timezone.now()
        self.began_at_revision = ledger.revision
        self.delta, self.change_count = Delta(), 0
        self.queued_work = False
        self._opens_room = False
        self._notes: dict[type, Any] = {}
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
        self.change_count += 1

    def retry_waiting(self) -> None:
        """For a change that may let a request fit. Changes to the snapshot need not call it."""
        self._opens_room = True

    def will_take_long(self) -> None:
        """Other writes then wait for this one to end, where they would give up after the usual time."""
        long_writes.mark()

    def notes(self, kind: type[Notes]) -> Notes:
        """This write's one object of the class, in which actions leave work for a hook."""
        if kind not in self._notes:
            self._notes[kind] = kind()
        return self._notes[kind]

    def next_revision(self) -> int:
        self.ledger.revision += 1
        return self.ledger.revision

    def emit(
        self, type: EventType[Data], data: Data, *, project_id: UUID | None = None, host_id: UUID | None = None
    ) -> int:
        """Besides those who see the fleet, the project's tenants and the host's agent get it."""
        event = {
            "revision": self.next_revision(),
            "key": f"{type.noun}/{data['id']}",
            "type": type.name,
            "time": self.now,
            "data": data,
            "project_id": project_id,
            "host_id": host_id,
            "for_tenants": tenant_overlay(type.data, data),
        }
        self._events.append(event)
        return self.ledger.revision

    def audit(self, noun: str, row: Any, before: Mapping | None, after: Mapping | None, verb: str = "") -> None:
        if before != after:
            project_id = row.id if noun == "project" else getattr(row, "project_id", None)
            entry = {
                "time": self.now,
                "actor": self.actor.name,
                "verb": verb or verb_for(before, after),
                "noun": noun,
                "object_id": row.id,
                "object_name": row.name,
                "before": before,
                "after": after,
                # The name of an agent or a service would tell a project's managers of the fleet.
                "project_id": None if self.actor.role in (AGENT, SERVICE) else project_id,
            }
            self._audit.append(entry)

    def announce(self, noun: str, row: Any, before: Mapping | None, after: Mapping | None, **audience: Any) -> None:
        """The event and audit entry for a row that was created (no `before`), edited, or deleted (no `after`)."""
        if before != after:
            self.audit(noun, row, before, after)
            self.emit(events.TYPES[noun, verb_for(before, after)], events.Named(id=row.id, name=row.name), **audience)

    def changed_ids(self) -> set[str]:
        """The objects that this write has announced or audited so far."""
        announced = {event["key"].rpartition("/")[2] for event in self._events}
        return announced | {str(entry["object_id"]) for entry in self._audit}

    def deleted(self) -> set[str]:
        """The ids and names of the objects that this write has deleted so far."""
        gone = (entry for entry in self._audit if entry["after"] is None)
        return {str(entry[column]) for entry in gone for column in ("object_id", "object_name")}

    def settle(self) -> None:
        """Run the hooks. A preview calls this before it reads what the write would leave."""
        for hook in before_commit:
            hook(self)

    def _store(self) -> None:
        ledger = self.ledger
        if (self.delta or self._opens_room) and ledger.revision == self.began_at_revision:
            self.next_revision()
        if self._opens_room:
            ledger.opened_revision = ledger.revision
        if self.delta:
            snapshot = self.snapshot
            previous, ledger.stamp = ledger.stamp, secrets.token_hex(16)
            snapshot.revision, snapshot.stamp = ledger.revision, ledger.stamp
            encoded = snapshots.DELTA_JSON.dump_json(self.delta, exclude_defaults=True).decode()
            change = {"revision": ledger.revision, "previous_stamp": previous, "stamp": ledger.stamp, "delta": encoded}
            rows.insert_values(Change, [change])
        rows.insert_values(Event, self._events)
        rows.insert_values(AuditEntry, self._audit)
        rows.upsert([ledger], [field.name for field in Ledger._meta.concrete_fields if not field.primary_key])


def verb_for(before: Mapping | None, after: Mapping | None) -> str:
    return "created" if before is None else "deleted" if after is None else "updated"


_open: ContextVar[Write | None] = ContextVar("write", default=None)


class Commit:
    """One hold of the lock, in which writes are made one after another. Each sees what those before it left."""

    def __init__(self, ledger: Ledger, snapshot: Snapshot) -> None:
        self._ledger, self._snapshot = ledger, snapshot
        self._began_at_revision, self._began_with = ledger.revision, snapshot
        self._work_for_scheduler = False

    @contextmanager
    def write(self, actor: Actor, *, dry_run: bool = False, then: Callable[[], None] | None = None) -> Iterator[Write]:
        """It counts for the next one only if neither the block nor `then` fails. The caller undoes its rows."""
        tx = Write(actor, copy.deepcopy(self._ledger) if then else self._ledger, self._snapshot, dry_run)
        tokens = _open.set(tx), snapshots.open_write.set(lambda: tx.snapshot)
        try:
            yield tx
            tx.settle()
            tx._store()
            if then:
                then()
        finally:
            _open.reset(tokens[0])
            snapshots.open_write.reset(tokens[1])
        self._ledger, self._snapshot = tx.ledger, tx.snapshot if tx.delta else self._snapshot
        self._work_for_scheduler |= tx.queued_work or tx._opens_room

    def _announce(self) -> None:
        if self._snapshot is not self._began_with:
            snapshots.publish(self._snapshot)
        if self._ledger.revision != self._began_at_revision:
            for listener in after_commit:
                try:
                    listener(Committed(self._ledger.revision, self._work_for_scheduler))
                except Exception:
                    logger.exception("A wake-up failed; polling will cover it")


@contextmanager
def locked(*, keep: bool = True, waited: Patience | None = None, asking: Sequence[Question] = ()) -> Iterator[Commit]:
    """What was written is durable once the block has ended. Without `keep`, it is undone."""
    if not snapshots.remembered().stamp:
        snapshots.current()  # The first load is long, so it stays outside the lock.
    waited = waited or Patience()
    waited.wait_for(lambda seconds: write_turns.turn.acquire(timeout=seconds))
    try:
        with ExitStack() as transaction:
            yield (commit := _begin(transaction, keep, waited, asking))
        if keep:
            commit._announce()
    finally:
        long_writes.unmark()
        write_turns.turn.release()


def _begin(transaction: ExitStack, keep: bool, waited: Patience, asking: Sequence[Question]) -> Commit:
    while True:
        try:
            with ExitStack() as attempt:
                attempt.enter_context(statements.transaction(keep=keep))
                changes = snapshots.changes_after(known := snapshots.remembered())
                ledger = locks.lock_ledger(then=[changes, *asking])
                transaction.push(attempt.pop_all())
        except OperationalError as error:
            if not (locks.timed_out(error) and waited.lasts()):
                raise
        else:
            return Commit(ledger, snapshots.advance(known, ledger.stamp, changes))


@contextmanager
def write(actor: Actor, *, dry_run: bool = False, asking: Sequence[Question] = ()) -> Iterator[Write]:
    """Inside another write, this is that write. Questions that are `asking` share the round trip for the lock."""
    if outer := _open.get():
        assert outer.dry_run or not dry_run, "A dry run cannot be part of a real write"
        yield outer
        return
    with ExitStack() as held, locked(keep=not dry_run, asking=asking) as commit:
        held.enter_context(lock_time.counted())
        with commit.write(actor, dry_run=dry_run) as tx:
            yield tx
