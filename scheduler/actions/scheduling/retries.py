"""Waiting requests are tried again only after a write that could let one fit."""

from collections.abc import Iterable, Mapping
from typing import Any
from uuid import UUID

from scheduler.actions.accounting.ledger import Write
from scheduler.engine.metadata import MAX_BUSY
from scheduler.engine.records import BUSY, Delta
from scheduler.engine.snapshot import Snapshot
from scheduler.queries.scheduling.queue import Brief


def retry_if_room_opened(tx: Write) -> None:
    if tx.delta and _may_let_something_fit(tx.delta, tx.snapshot):
        tx.retry_waiting()


def _may_let_something_fit(delta: Delta, snapshot: Snapshot) -> bool:
    if delta.providers or delta.aggregates or delta.groups:
        return True
    if any(booking is None or not booking.hold for booking in delta.bookings.values()):
        return True
    tables: list[Mapping[str, Mapping[Any, int]]] = [delta.used, delta.members, *delta.endings.values()]
    tables += [delta.addresses, delta.plugs]
    fell = {
        counter for table in tables for counter, counts in table.items() if any(count < 0 for count in counts.values())
    }
    # Every finished deploy lowers BUSY, which only matters where it is capped.
    if fell == {BUSY}:
        return any(MAX_BUSY in aggregate.metadata for aggregate in snapshot.topology.aggregates.values())
    return bool(fell)


class Sweep:
    """Lets passes that run out of time get through the waiting shapes in turn. Losing it costs only repeated work."""

    def __init__(self) -> None:
        self._blocked_at: dict[str, int] = {}
        """Shape → the ledger's `opened_revision` when it was last found not to fit."""
        self._round_began: dict[UUID, int] = {}
        """For each project that has shapes left to try."""

    def due(self, shapes: list[Brief], opened: int) -> tuple[list[Brief], bool]:
        """The shapes to try now, and whether those are all that need trying.

        A project finishes its round before it begins the next, or steady writes would keep it at its first shapes.
        """
        self._blocked_at = {head.shape: self._blocked_at.get(head.shape, -1) for head in shapes}
        stale = [head for head in shapes if self._blocked_at[head.shape] != opened]
        unfinished = {
            head.project_id: began
            for head in stale
            if self._blocked_at[head.shape] < (began := self._round_began.get(head.project_id, -1)) <= opened
        }
        self._round_began = {head.project_id: opened for head in stale} | unfinished
        due = [
            head
            for head in stale
            if head.project_id not in unfinished or self._blocked_at[head.shape] < unfinished[head.project_id]
        ]
        return due, len(due) == len(stale)

    def note(self, shapes: Iterable[str], opened: int, *, finished: bool) -> None:
        """Call it once the pass is committed."""
        if finished:
            self._blocked_at, self._round_began = {}, {}
        elif self._round_began:
            self._blocked_at |= dict.fromkeys(shapes, opened)
