"""Leases, holds and the room kept for failures as Placement clients see them: one consumer on each provider."""

from uuid import UUID

import numpy as np

from scheduler.engine import columns
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts

TYPE = "RESERVATION"
OWNER = "moorage-leases"
"""Its project and its user."""
# Leaves the version and variant bits alone, so the result is a well-formed UUID too.
_FLIPPED = UUID("1ea5e1ea-5e1e-05e1-0ea5-e1ea5e1ea5e1").int


def counterpart(id: UUID) -> UUID:
    """The reservation consumer of a provider, and the provider of a reservation consumer."""
    return UUID(int=id.int ^ _FLIPPED)


def reserved(snapshot: Snapshot, resource_class: str) -> Counts:
    """A hold may want more than is free yet, and a client must not take that for a provider past its capacity."""
    leased = snapshot.leased(resource_class)
    if snapshot.calendar.holds:
        leased = np.minimum(leased, np.maximum(snapshot.unclaimed(resource_class), 0))
    return leased + kept.on_providers(snapshot.free, resource_class) if (kept := snapshot.kept_room()) else leased


def used(snapshot: Snapshot, resource_class: str) -> Counts:
    if not snapshot.calendar.holds and not snapshot.kept_room():
        return snapshot.promised(resource_class)
    return snapshot.used(resource_class) + reserved(snapshot, resource_class)


def on(snapshot: Snapshot, provider_id: str) -> dict[str, int]:
    may_keep = snapshot.kept_room() and provider_id in snapshot.topology.slots
    if not snapshot.calendar.booked_on(provider_id) and not may_keep:
        return {}
    slot = snapshot.topology.slots[provider_id]
    leased = {name: reserved(snapshot, name).item(slot) for name in snapshot.topology.at(slot).inventories}
    return {name: amount for name, amount in leased.items() if amount}


def in_all(snapshot: Snapshot) -> tuple[int, dict[str, int]]:
    """How many such consumers there are, and what they hold together."""
    held = {name: reserved(snapshot, name) for name in sorted(columns.stocked_classes(snapshot.topology))}
    count = int(np.count_nonzero(sum(held.values())))
    return count, {name: int(each.sum()) for name, each in held.items() if each.any()}
