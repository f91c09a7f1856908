"""Keeps claims that the scheduler did not choose off the room that is kept for failures."""

from collections import Counter
from collections.abc import Sequence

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
