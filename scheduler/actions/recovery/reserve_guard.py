"""Keeps what no placement rule has checked off the room that is kept for failures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from scheduler.actions.accounting.ledger import Write
from scheduler.engine import units
from scheduler.engine.records import Allocation
from scheduler.errors import Conflict


def check(tx: Write, taken: Sequence[Allocation], released: Sequence[Allocation]) -> None:
    """Before they are written. Claims that only change hands, or move within a host, always pass."""
    snapshot = tx.snapshot
    if not (kept := snapshot.kept_room()):
        return
    topology, added = snapshot.topology, Counter[tuple[int, str]]()
    for sign, allocations in ((1, taken), (-1, released)):
        for provider_id, amounts in (each for allocation in allocations for each in allocation.items()):
            if provider_id in topology.slots:
                host = topology.slots[topology.provider(provider_id).root]
                added.update({(host, name): sign * amount for name, amount in amounts.items()})
    for name in sorted({name for _, name in +added}):
        for host, left in zip(*(each.tolist() for each in kept.beside(snapshot.free, name)), strict=True):
            if added[host, name] > left:
                raise Conflict(
                    f"{topology.at(host).name} has too little {units.noun(name)}: it is kept {kept.purpose(host)}.",
                    code="kept_for_failures",
                )


@contextmanager
def keeping_room(tx: Write) -> Iterator[None]:
    """Around a change to when room is held, which may make it overlap with a lease on the same host."""
    before = tx.snapshot.kept_room()
    yield
    if before and (after := tx.snapshot.kept_room()):
        for key, layout in after.layouts.items():
            if (layout.amounts.sum(axis=1) < before.layouts[key].amounts.sum(axis=1)).any():
                whose = f"aggregate {layout.reserve.aggregate.name} keeps" if tx.actor.sees_fleet else "is kept"
                raise Conflict(f"That would take room that {whose} for failures.", code="kept_for_failures")
