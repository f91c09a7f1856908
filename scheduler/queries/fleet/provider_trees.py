"""Everything that one host can draw on: its children, and the shared pools that serve it."""

from collections import defaultdict
from collections.abc import Iterator

from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine import columns
from scheduler.models import Provider
from scheduler.queries.accounting import snapshots


class InventoryUse(TypedDict):
    total: int
    reserved: int
    allocation_ratio: float
    """The one in force."""
    capacity: int
    used: int


class ProviderView(TypedDict):
    id: str
    name: str
    depth: int
    shared: bool
    traits: list[str]
    inventory: dict[str, InventoryUse]


def of_host(actor: Actor, host: Provider) -> list[ProviderView]:
    """Each parent is followed by its children; the pools come last."""
    actor.require_fleet_view()
    snapshot = snapshots.current()
    topology, root = snapshot.topology, str(host.id)
    if root not in topology.slots:
        return []
    below = defaultdict(list)
    for slot in columns.reach(topology, topology.slots[root]):
        provider = topology.at(slot)
        below[provider.parent if provider.root == root else None].append(slot)

    def stock(slot: int) -> Iterator[tuple[str, InventoryUse]]:
        for name in topology.at(slot).inventories:
            if each := topology.inventory(topology.at(slot), name):
                own = {"total": each.total, "reserved": each.reserved, "allocation_ratio": each.allocation_ratio}
                yield name, InventoryUse(**own, capacity=each.capacity, used=int(snapshot.used(name)[slot]))  # type: ignore[typeddict-item]

    views, pending = [], [(slot, 0) for slot in reversed(below[None])]
    while pending:
        slot, depth = pending.pop()
        provider = topology.at(slot)
        views.append(
            ProviderView(
                id=provider.id,
                name=provider.name,
                depth=depth,
                shared=provider.root != root,
                traits=sorted(provider.traits),
                inventory=dict(stock(slot)),
            )
        )
        pending += [(child, depth + 1) for child in reversed(below[provider.id])]
    return views
