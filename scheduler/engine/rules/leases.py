"""What leases mean for one demand: room that is promised to others, or room that is promised to it."""

from collections.abc import Iterator

import numpy as np

from scheduler.engine import columns
from scheduler.engine.calendar import NEVER
from scheduler.engine.demand import Demand
from scheduler.engine.records import GUESTS, Booking
from scheduler.engine.rules.registry import Check, live_rule
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts


def seen_by(snapshot: Snapshot, demand: Demand) -> Snapshot:
    """The snapshot whose `free` is what this demand may take. To count a pick, change the original."""
    calendar = snapshot.calendar
    if not calendar.is_booked or snapshot.is_view or not (demand.until or demand.lease):
        return snapshot
    booking = calendar.bookings.get(demand.lease or "")
    until = booking.end if booking else demand.until or NEVER
    leased = calendar.leased(until)
    if booking and booking.active:
        for name in leased:
            # A guest that moves may leave its lease's hosts. One that arrives gets nothing beyond the lease.
            if demand.placed or name == GUESTS:
                leased[name] = leased[name] - _undrawn(snapshot, booking, name, backed=False)
            else:
                leased[name] = _all_but_the_lease(snapshot, booking, name, leased[name])
    return snapshot.view(leased)


def _undrawn(snapshot: Snapshot, booking: Booking, counter: str, *, backed: bool) -> Counts:
    undrawn = np.zeros(snapshot.topology.size, np.int64)
    for provider in snapshot.calendar.booked[booking.id]:
        undrawn[snapshot.topology.slots[provider]] = snapshot.calendar.undrawn(
            booking.id, provider, counter, backed=backed
        )
    return undrawn


def _all_but_the_lease(snapshot: Snapshot, booking: Booking, name: str, leased: Counts) -> Counts:
    kept = np.maximum(snapshot.unclaimed(name) - _undrawn(snapshot, booking, name, backed=True), 0)
    # Shared pools are no part of a whole host, nor storage pools of any lease. Its guests use them as any request does.
    pools = list(columns.sharing(snapshot.topology)) if booking.whole else columns.storage_pools(snapshot.topology)
    kept[pools] = leased[pools]
    return kept


def obstacle(snapshot: Snapshot, demand: Demand) -> str | None:
    """Why the demand's lease gives it nothing just now, whatever the host."""
    if not demand.lease or demand.placed:
        return None
    booking = snapshot.calendar.bookings.get(demand.lease)
    if booking is None:
        return "its lease is over"
    if not booking.active:
        return f"lease {booking.name} has not started"
    if booking.whole:
        return None
    # Guests on a host that the lease has lost still count, so a replacement is no extra room.
    booked, drawn = snapshot.calendar.booked[booking.id], snapshot.calendar.drawn.get(booking.id, {})
    if pools := {snapshot.topology.at(slot).id for slot in columns.storage_pools(snapshot.topology)}:
        drawn = {provider: each for provider, each in drawn.items() if provider not in pools}
    for name, amount in demand.specs.query.totals().items():
        if sum(each.get(name, 0) for each in booked.values()) < amount + sum(e.get(name, 0) for e in drawn.values()):
            return f"lease {booking.name} has too little left"
    return None


@live_rule(1)
def own_lease(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    if not demand.lease or demand.placed:
        return
    if cause := obstacle(snapshot, demand):
        yield Check("lease", np.zeros(snapshot.topology.size, np.bool_), cause)
        return
    booking = snapshot.calendar.bookings[demand.lease]
    ours = columns.among(snapshot.topology, frozenset(slot.host for slot in booking.slots))
    yield Check("lease", ours, f"not reserved by lease {booking.name}")
    if any(slot.short for slot in booking.slots):
        backed = columns.among(snapshot.topology, frozenset(slot.host for slot in booking.slots if not slot.short))
        yield Check("lease_degraded", backed | ~ours, f"cannot give what degraded lease {booking.name} reserved")
