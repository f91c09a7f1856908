"""Waiting requests are tried again only after a write that could let one fit."""

from collections.abc import Mapping
from typing import Any

from scheduler.actions.accounting.ledger import Write
from scheduler.engine.metadata import MAX_BUSY
from scheduler.engine.records import BUSY, Delta
from scheduler.engine.snapshot import Snapshot


def retry_if_room_opened(tx: Write) -> None:
    if tx.delta and _may_let_something_fit(tx.delta, tx.snapshot):
        tx.retry_waiting()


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
