"""Whether the slots that leases hold can still be given, and whether a change would take one away."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from scheduler.engine import columns, units
from scheduler.engine import metadata as keys
from scheduler.engine.calendar import NEVER, NOW, amounts, highest
from scheduler.engine.decide import fixed_verdict
from scheduler.engine.demand import Demand
from scheduler.engine.records import GUESTS, Booking, Delta, Moment, Slot
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Topology


def limit(topology: Topology, provider_id: str, counter: str) -> float:
    slot = topology.slots[provider_id]
    if counter == GUESTS:
        return np.ceil(columns.metadata_numbers(topology, keys.MAX_GUESTS, np.inf).item(slot))
    return columns.capacity(topology, counter).item(slot)


def faults(
    snapshot: Snapshot, booking: Booking, demand: Demand, *, edited_at: Moment | None = None
) -> list[str | None]:
    """For each slot, why its host cannot give it, or None. The booking must be in the snapshot.

    A lease that is being kept yields to no short slot. One that is being edited yields to all, and to overdue claims.
    """
    topology, calendar = snapshot.topology, snapshot.calendar
    start, checks = NOW if booking.active else booking.start, fixed_verdict(topology, demand).checks
    drawn = Counter(
        {(p, name): n for p, each in calendar.drawn.get(booking.id, {}).items() for name, n in each.items()}
    )
    room: dict[tuple[str, str], float] = {}

    def room_in(provider: str, counter: str) -> float:
        if (provider, counter) not in room:
            steps = calendar.steps(
                provider, counter, without=booking.id, backed=not edited_at, overdue=edited_at or NOW
            )
            load = snapshot.used(counter).item(topology.slots[provider]) + highest(steps, start, booking.end)
            room[provider, counter] = limit(topology, provider, counter) - load + drawn[provider, counter]
        return room[provider, counter]

    def fault(slot: Slot) -> str | None:
        if is_gone(topology, slot):
            return "its host, or a part of it, was deleted"
        host = topology.provider(slot.host)
        if not host.is_host:
            return f"{host.name} is no longer a host"
        for check in checks:
            # A machine that is being wiped now may well be ready by the start.
            if not check.passes[topology.slots[host.id]] and (booking.active or check.rule != "cleaning"):
                return f"{host.name}: {check.summary}"
        if shortfall := next(_misfits(topology, booking, slot, demand), None):
            return f"{host.name}: {shortfall}"
        needs = [(p, name, n) for p, each in amounts(topology, booking, [slot]).items() for name, n in each.items()]
        for provider, counter, amount in needs:
            if room_in(provider, counter) < amount:
                lack = "at the limit of requests" if counter == GUESTS else f"too little {units.noun(counter)}"
                return f"{host.name}: {'in use by another' if booking.whole else lack}"
        for provider, counter, amount in needs:
            room[provider, counter] -= amount
        return None

    return [fault(slot) for slot in booking.slots]


def is_gone(topology: Topology, slot: Slot) -> bool:
    return any(provider not in topology.slots for provider in (slot.host, *slot.allocation))


def _misfits(topology: Topology, booking: Booking, slot: Slot, demand: Demand) -> Iterator[str]:
    """What would keep an instance off the slot even if nothing else were there."""
    reach = columns.reach(topology, topology.slots[slot.host])
    if booking.whole:
        for name, amount in demand.specs.query.totals().items():
            if columns.capacity(topology, name)[reach].sum() < amount:
                yield f"too little {units.noun(name)}"
    for provider_id, each in slot.allocation.items():
        inventories = topology.provider(provider_id).inventories
        if topology.slots[provider_id] not in reach:
            yield f"no longer served by {topology.provider(provider_id).name}"
        for name, amount in each.items():
            if name not in inventories or (len(demand.specs.query.parts) == 1 and not inventories[name].allows(amount)):
                yield f"no longer grants {units.amount(name, amount)} {units.noun(name)}"


def in_use(snapshot: Snapshot, booking: Booking) -> list[bool]:
    """For each slot, whether a guest of the lease needs it. On each host, guests fill the first slots."""
    left = {p: Counter(each) for p, each in snapshot.calendar.drawn.get(booking.id, {}).items()}
    pools = {snapshot.topology.at(slot).id for slot in columns.pools(snapshot.topology)}
    needed = []
    for slot in booking.slots:
        own = {p: each for p, each in amounts(snapshot.topology, booking, [slot]).items() if p in left.keys() - pools}
        needed.append(any(left[p][name] > 0 for p, each in own.items() for name in each if name != GUESTS))
        for provider, each in own.items():
            left[provider].subtract(each)
    return needed


def overbooked(before: Snapshot, after: Snapshot, delta: Delta) -> tuple[str, str, Moment] | None:
    """A provider, counter and moment at which the change takes the load past the limit, or further past it."""
    calendar = after.calendar
    touched = {p for row in delta.used.values() for p, added in row.items() if added > 0} | delta.endings.keys()
    touched.update(provider for lease in delta.bookings for provider in calendar.booked.get(lease, ()))
    touched.update(provider for providers in delta.drawn.values() for provider in providers)
    for provider in sorted(filter(calendar.booked_on, touched)):
        for counter in sorted(calendar.counters_on(provider)):
            ceiling, loads = limit(after.topology, provider, counter), _loads(after, provider, counter)
            if max(load for _, load in loads) <= ceiling:
                continue
            earlier = _loads(before, provider, counter)
            for moment in sorted({moment for moment, _ in loads + earlier} - {NEVER}):
                if highest(loads, moment, moment + 1) > max(ceiling, highest(earlier, moment, moment + 1)):
                    return provider, counter, moment
    return None


def _loads(snapshot: Snapshot, provider: str, counter: str) -> list[tuple[Moment, int]]:
    slot = snapshot.topology.slots.get(provider)
    used = 0 if slot is None else snapshot.used(counter).item(slot)
    return [(moment, used + extra) for moment, extra in snapshot.calendar.steps(provider, counter)]
