"""Leases and holds as Placement clients see them: one consumer that fills a provider's `used` to its future peak."""

from uuid import UUID

import numpy as np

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
    return np.minimum(leased, np.maximum(snapshot.unclaimed(resource_class), 0)) if snapshot.calendar.holds else leased


def used(snapshot: Snapshot, resource_class: str) -> Counts:
    if not snapshot.calendar.holds:
        return snapshot.promised(resource_class)
    return snapshot.used(resource_class) + reserved(snapshot, resource_class)


def on(snapshot: Snapshot, provider_id: str) -> dict[str, int]:
    if not snapshot.calendar.booked_on(provider_id):
        return {}
    slot = snapshot.topology.slots[provider_id]
    leased = {name: reserved(snapshot, name).item(slot) for name in snapshot.topology.at(slot).inventories}
    return {name: amount for name, amount in leased.items() if amount}
