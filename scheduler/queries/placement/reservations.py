"""Leases as Placement clients see them: on each provider, one consumer that fills `used` up to its future peak."""

from uuid import UUID

from scheduler.engine.snapshot import Snapshot

TYPE = "RESERVATION"
OWNER = "moorage-leases"
"""Its project and its user."""
# Leaves the version and variant bits alone, so the result is a well-formed UUID too.
_FLIPPED = UUID("1ea5e1ea-5e1e-05e1-0ea5-e1ea5e1ea5e1").int


def counterpart(id: UUID) -> UUID:
    """The reservation consumer of a provider, and the provider of a reservation consumer."""
    return UUID(int=id.int ^ _FLIPPED)


def on(snapshot: Snapshot, provider_id: str) -> dict[str, int]:
    if provider_id not in snapshot.calendar.leases_on:
        return {}
    slot = snapshot.topology.slots[provider_id]
    leased = {name: snapshot.leased(name).item(slot) for name in snapshot.topology.at(slot).inventories}
    return {name: amount for name, amount in leased.items() if amount}
