"""Finds and checks a lease's slots. Each is decided like a request, against the peak over the lease's window."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scheduler.engine import columns, machines, trees, units
from scheduler.engine import explanation as explain
from scheduler.engine import metadata as keys
from scheduler.engine.calendar import NEVER, NOW, amounts, highest
from scheduler.engine.decide import decide, fixed_verdict, layout, verdict
from scheduler.engine.demand import Demand
from scheduler.engine.explanation import Explanation
from scheduler.engine.records import BUSY, GUESTS, Booking, Delta, Moment, Slot
from scheduler.engine.rules import Check
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Topology

MAX_MOMENTS_TRIED = 150
MAX_DECISIONS = 3000


@dataclass(frozen=True, slots=True)
class Found:
    slots: list[Slot]
    explanation: Explanation
    """That of the first slot if all were found, and otherwise of the first that was not."""


def limit(topology: Topology, provider_id: str, counter: str) -> float:
    slot = topology.slots[provider_id]
    if counter == GUESTS:
        return topology.numbers(np.inf, columns.metadata_number, keys.MAX_GUESTS).item(slot)
    return columns.capacity(topology, counter).item(slot)


class Outlook:
    """The fleet's future as flat arrays, so that many windows can be tried. `now` tells which claims are overdue."""

    def __init__(self, snapshot: Snapshot, now: Moment) -> None:
        self.snapshot, calendar = snapshot, snapshot.calendar
        spans: dict[str, list[tuple[int, Moment, Moment, int]]] = {}
        for provider in calendar.leases_on.keys() | calendar.endings.keys():
            slot = snapshot.topology.slots[provider]
            for counter in calendar.counters_on(provider):
                steps, rows = calendar.steps(provider, counter, overdue=now), spans.setdefault(counter, [])
                until = NEVER
                for moment, extra in reversed(steps):
                    rows.append((slot, moment, until, extra))
                    until = moment
        self._spans = {counter: np.array(rows, np.int64).T for counter, rows in spans.items()}

    def during(self, start: Moment, end: Moment) -> Snapshot:
        """A private snapshot in which each inventory holds the most that it will within the window."""
        size, leased = self.snapshot.topology.size, {}
        view = self.snapshot.view({})
        view.add_used(BUSY, -view.used(BUSY))
        for counter, (slots, starts, ends, extras) in self._spans.items():
            within = (starts < end) & (ends > start)
            peak = np.zeros(size, np.int64)
            peak[slots] = -NEVER
            np.maximum.at(peak, slots[within], extras[within])
            view.add_used(counter, np.minimum(peak, 0))
            if peak.max() > 0:
                leased[counter] = np.maximum(peak, 0)
        return view.view(leased)

    def openings(self, demand: Demand, after: Moment) -> list[Moment]:
        """The later moments at which anything changes on a provider that the demand could use."""
        topology = self.snapshot.topology
        usable = fixed_verdict(topology, demand).passing.copy()
        children, roots = columns.children(topology)
        usable[children] = usable[roots]
        usable[list(columns.pools(topology))] = True
        moments = [starts[usable[slots] & (starts > after)] for slots, starts, _, _ in self._spans.values()]
        return np.unique(np.concatenate(moments)).tolist() if moments else []


def find(window: Snapshot, demand: Demand, count: int, *, whole: bool) -> Found:
    """Up to `count` slots. The window comes from `Outlook.during`, and is used up."""
    if whole:
        return _whole_hosts(window, demand, count)
    slots, first = [], None
    for _ in range(count):
        decision = decide(window, demand)
        if not decision.host:
            return Found(slots, decision.explanation)
        first = first or decision.explanation
        slots.append(Slot(decision.host, decision.allocation))
        taken = Delta()
        taken.add_allocation(decision.allocation)
        taken.add_use(GUESTS, decision.host, 1)
        window.apply(taken)
    assert first
    return Found(slots, first)


def _whole_hosts(window: Snapshot, demand: Demand, count: int) -> Found:
    """The smallest that will do, which leaves the large ones for what needs them."""
    topology, ruled = window.topology, verdict(window, demand)
    names = columns.resource_classes(topology)
    sizes = {name: columns.sum_over_trees(topology, columns.capacity(topology, name)) for name in names}
    more = [
        Check("inventory", sum(sizes.values(), np.zeros(topology.size)) > 0, "no inventory"),
        Check("whole_host", ~machines.claimed(window), "in use at that time"),
        Check("whole_host_leased", ~machines.leased(window), "reserved by a lease at that time"),
    ]
    passing, steps = explain.narrow(ruled.passing, more)
    free, budget, chosen = np.flatnonzero(passing), trees.Budget(), list[int]()
    bulk = sum((size[free] / max(size.max(), 1) for size in sizes.values()), np.zeros(len(free)))
    for slot in free[np.argsort(bulk, kind="stable")].tolist():
        if len(chosen) < count and (not demand.specs.query.parts or layout(window, demand, slot, budget)):
            chosen.append(slot)
    checks, steps, fits = ruled.checks + more, ruled.steps + steps, len(chosen) == count
    if not fits and passing.any():
        checks.append(Check("layout", ~passing | columns.among(topology, _ids(topology, chosen)), "too small"))
        checks.append(Check("count", ~passing, "free, which is too few"))
        steps += explain.narrow(passing, checks[-2:])[1]
    explanation = Explanation(
        fits=fits,
        host=topology.at(chosen[0]).name if fits else None,
        reason=None if fits else explain.refusal_reason(topology, checks),
        revision=window.revision,
        hosts=int(np.count_nonzero(columns.hosts(topology))),
        rules=steps,
        best=[],
        nearest_misses=[],
    )
    return Found([Slot(topology.at(slot).id) for slot in chosen], explanation)


def _ids(topology: Topology, slots: Sequence[int]) -> frozenset[str]:
    return frozenset(topology.at(slot).id for slot in slots)


def at_most(window: Snapshot, demand: Demand, *, whole: bool) -> int:
    """A quick bound on how many slots there are. It is exact where hosts have no children, pools or caps."""
    topology, passing = window.topology, verdict(window, demand).passing
    if whole:
        return int(np.count_nonzero(passing & ~machines.claimed(window) & ~machines.leased(window)))
    copies: list[Counts] = []
    for name, amount in demand.specs.query.totals().items():
        free = np.maximum(window.free(name), 0)
        in_reach = columns.sum_over_trees(topology, free)
        for pool, served in columns.pools(topology).items():
            in_reach = in_reach + free[pool] * served
        copies.append(np.minimum(in_reach[passing] // amount, 2**31))
    return int(np.min(copies, axis=0).sum())


def earliest_start(
    outlook: Outlook, demand: Demand, count: int, after: Moment, length: int, *, whole: bool
) -> Moment | None:
    """The first later start at which all slots are found. With very many moments to try, one that works and is near."""
    decisions = 0

    def works(start: Moment) -> bool:
        nonlocal decisions
        window = outlook.during(start, start + length)
        if at_most(window, demand, whole=whole) < count or (decisions > MAX_DECISIONS and start != moments[-1]):
            return False
        found = find(window, demand, count, whole=whole).slots
        decisions += 1 if whole else len(found)
        return len(found) == count

    moments = outlook.openings(demand, after)
    if not moments or not works(moments[-1]):
        return None
    # Every so many are tried first, and then those skipped just before the first that works.
    while True:
        stride = -(-len(moments) // MAX_MOMENTS_TRIED)
        tried = range(stride - 1, len(moments) - 1, stride)
        first = next((index for index in tried if works(moments[index])), len(moments) - 1)
        if stride == 1:
            return moments[first]
        moments = moments[max(first - stride + 1, 0) : first + 1]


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


def with_slots(booking: Booking, slots: Sequence[Slot]) -> Booking:
    return replace(booking, slots=tuple(slots))


def overbooked(before: Snapshot, after: Snapshot, delta: Delta) -> tuple[str, str, Moment] | None:
    """A provider, counter and moment at which the change takes the load past the limit, or further past it."""
    calendar = after.calendar
    touched = {p for row in delta.used.values() for p, added in row.items() if added > 0} | delta.endings.keys()
    touched.update(provider for lease in delta.bookings for provider in calendar.booked.get(lease, ()))
    touched.update(provider for providers in delta.drawn.values() for provider in providers)
    for provider in sorted(touched & calendar.leases_on.keys()):
        for counter in sorted(calendar.counters_on(provider)):
            ceiling, loads = limit(after.topology, provider, counter), _loads(after, provider, counter)
            if max(load for _, load in loads) <= ceiling:
                continue
            earlier = _loads(before, provider, counter)
            for moment in sorted({moment for moment, _ in loads + earlier}):
                if highest(loads, moment, moment + 1) > max(ceiling, highest(earlier, moment, moment + 1)):
                    return provider, counter, moment
    return None


def _loads(snapshot: Snapshot, provider: str, counter: str) -> list[tuple[Moment, int]]:
    slot = snapshot.topology.slots.get(provider)
    used = 0 if slot is None else snapshot.used(counter).item(slot)
    return [(moment, used + extra) for moment, extra in snapshot.calendar.steps(provider, counter)]
