"""Finds a lease's slots. Each is decided like a request, against the peak over the lease's window."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from scheduler.engine import columns, machines
from scheduler.engine import explanation as explain
from scheduler.engine import metadata as keys
from scheduler.engine.budget import Budget, spend
from scheduler.engine.calendar import NEVER
from scheduler.engine.decide import decide, fixed_verdict, layout, verdict
from scheduler.engine.demand import Demand
from scheduler.engine.explanation import Explanation
from scheduler.engine.hardware import parts
from scheduler.engine.records import BUSY, GUESTS, Delta, Moment, Slot
from scheduler.engine.rules import Check, reserves
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Topology

# Bounds on one search: array cells read over all the windows that it tries, and slots decided one by one.
MAX_CELLS = 6_000_000
MAX_DECISIONS = 5000
CELLS_PER_STEP = 20
# Other people's leases can send a search out from under the lock, but must not use up its budget.
MOST_STEPS_FOR_CALENDAR = 50_000
MOST_STEPS_FOR_WINDOW = 2000


@dataclass(frozen=True, slots=True)
class FoundSlots:
    slots: list[Slot]
    explanation: Explanation
    """That of the first slot if all were found, and otherwise of the first that was not."""


class FutureLoad:
    """The fleet's future as flat arrays, so that many windows can be tried. `now` tells which claims are overdue."""

    def __init__(self, snapshot: Snapshot, now: Moment) -> None:
        calendar = snapshot.calendar
        spend(min(5 * (len(calendar.endings) + sum(map(len, calendar.booked.values()))), MOST_STEPS_FOR_CALENDAR))
        self.snapshot, self._spans = snapshot, calendar.spans(snapshot.topology, now)
        self._cells = 2000 + snapshot.topology.size + sum(each.shape[1] for each in self._spans.values())
        self.windows_allowed = max(MAX_CELLS // self._cells, 50)

    def during(self, start: Moment, end: Moment) -> Snapshot:
        """A private snapshot in which each inventory holds the most that it will within the window."""
        spend(min(self._cells // CELLS_PER_STEP, MOST_STEPS_FOR_WINDOW))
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

    def changes(self, demand: Demand, after: Moment, *, falls_only: bool = False) -> list[Moment]:
        """The later moments at which the load changes on a provider that the demand could use."""
        topology = self.snapshot.topology
        usable = fixed_verdict(topology, demand).passing.copy()
        children, roots = columns.children(topology)
        usable[children] = usable[roots]
        usable[list(columns.sharing(topology))] = True
        moments = []
        for slots, starts, _, extras in self._spans.values():
            rise = extras - np.roll(extras, 1)
            moments.append(starts[usable[slots] & (starts > after) & (rise < 0 if falls_only else rise != 0)])
        return np.unique(np.concatenate(moments)).tolist() if moments else []


def find(window: Snapshot, demand: Demand, count: int, *, whole: bool) -> FoundSlots:
    """Up to `count` slots. The window comes from `FutureLoad.during`, and is used up."""
    if whole:
        return _whole_hosts(window, demand, count)
    slots, first = list[Slot](), None
    for _ in range(count):
        decision = decide(window, demand)
        if not decision.host:
            return FoundSlots(slots, decision.explanation)
        first = first or decision.explanation
        slots.append(Slot(decision.host, decision.allocation))
        taken = Delta()
        taken.add_allocation(decision.allocation)
        taken.add_use(GUESTS, decision.host, 1)
        window.apply(taken)
    assert first
    return FoundSlots(slots, first)


def _whole_hosts(window: Snapshot, demand: Demand, count: int) -> FoundSlots:
    """The smallest that will do, which leaves the large ones for what needs them."""
    topology, ruled = window.topology, verdict(window, demand)
    names = columns.resource_classes(topology)
    sizes = {name: columns.sum_over_trees(topology, columns.capacity(topology, name)) for name in names}
    more = [
        Check("inventory", sum(sizes.values(), np.zeros(topology.size)) > 0, "no inventory"),
        Check("whole_host", ~machines.claimed(window), "in use at that time"),
        Check("whole_host_leased", ~machines.leased(window), "reserved by a lease at that time"),
    ]
    if kept := window.kept_room():
        more.append(Check(reserves.RULE, ~kept.hosts(), reserves.SUMMARY))
    passing, steps = explain.narrow(ruled.passing, more)
    free, budget, chosen = np.flatnonzero(passing), Budget(), list[int]()
    bulk = sum((size[free] / max(size.max(), 1) for size in sizes.values()), np.zeros(len(free)))
    for slot in free[np.argsort(bulk, kind="stable")].tolist():
        spend(5)
        if not demand.specs.query.parts or layout(window, demand, slot, budget):
            chosen.append(slot)
        if len(chosen) == count:
            break
    checks, steps, fits = ruled.checks + more, ruled.steps + steps, len(chosen) == count
    if not fits and passing.any():
        checks.append(Check("layout", ~passing | columns.among(topology, _ids(topology, chosen)), "too small"))
        checks.append(Check("count", ~passing, "free, but too few for the count"))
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
    return FoundSlots([Slot(topology.at(slot).id) for slot in chosen], explanation)


def _ids(topology: Topology, slots: Sequence[int]) -> frozenset[str]:
    return frozenset(topology.at(slot).id for slot in slots)


class WindowSearch:
    """When a lease of one size and count would be accepted. It stops deciding slot by slot once that grows long."""

    def __init__(self, future_load: FutureLoad, demand: Demand, count: int, *, whole: bool) -> None:
        self.future_load, self.demand, self.count, self.whole = future_load, demand, count, whole
        self.decisions_left = MAX_DECISIONS

    def works(self, start: Moment, end: Moment) -> bool:
        """Never true wrongly. Once the decisions are spent, it is false where counting cannot tell."""
        window = self.future_load.during(start, end)
        if self.whole:
            empty = ~machines.claimed(window) & ~machines.leased(window)
            if np.count_nonzero(fixed_verdict(window.topology, self.demand).passing & empty) < self.count:
                return False
        else:
            most, exact = _copies(window, self.demand)
            if most < self.count or exact:
                return most >= self.count
            if self.decisions_left <= 0:
                return False
            self.decisions_left -= self.count
        return len(find(window, self.demand, self.count, whole=self.whole).slots) == self.count

    def earliest_start(self, after: Moment, length: int) -> Moment | None:
        """The first later start that works. With very many moments to try, one that works and is near the first."""
        moments = self.future_load.changes(self.demand, after, falls_only=True)
        if not moments or not self.works(moments[-1], moments[-1] + length):
            return None
        # Every so many are tried first, and then those skipped just before the first that works.
        while True:
            stride = -(-len(moments) // self.future_load.windows_allowed)
            tried = range(stride - 1, len(moments) - 1, stride)
            first = next((i for i in tried if self.works(moments[i], moments[i] + length)), len(moments) - 1)
            if stride == 1:
                return moments[first]
            moments = moments[max(first - stride + 1, 0) : first + 1]

    def free_spans(self, start: Moment, end: Moment, budget: Budget) -> tuple[list[tuple[Moment, Moment]], Moment]:
        """Windows in which a lease could be booked from end to end, and how far the search got.

        Two that touch need different hosts.
        """
        cuts = [moment for moment in self.future_load.changes(self.demand, start) if moment < end]
        cuts = [start, *cuts[:: -(-len(cuts) // min(self.future_load.windows_allowed, 200)) or 1], end]
        spans: list[tuple[Moment, Moment]] = []

        def extend(since: Moment, until: Moment) -> bool:
            if spans and spans[-1][1] == since and self.works(spans[-1][0], until):
                spans[-1] = spans[-1][0], until
            elif self.works(since, until):
                spans.append((since, until))
            return True

        for since, until in pairwise(cuts):
            if not budget.attempt(partial(extend, since, until)):
                return spans, since
        return spans, end


def _copies(window: Snapshot, demand: Demand) -> tuple[int, bool]:
    """The most instances that could fit, and whether that many surely do."""
    topology, passing = window.topology, verdict(window, demand).passing
    caps = columns.metadata_numbers(topology, keys.MAX_GUESTS, np.inf)
    copies = np.ceil(caps - window.promised(GUESTS))[passing]
    for name, amount in demand.specs.query.totals().items():
        free, sources = np.maximum(window.free(name), 0), parts.sources(topology, demand, name)
        free = free if sources is None else free * sources
        in_reach = columns.sum_over_trees(topology, free)
        for pool, served in columns.pools(topology).items():
            in_reach = in_reach + free[pool] * served
        copies = np.minimum(copies, in_reach[passing] // amount)
    if kept := window.kept_room():
        copies = np.minimum(copies, kept.copies(window.free, demand.specs.query.totals())[passing])
    is_simple = parts.on_host_alone(topology, demand)[passing].all()
    return int(copies.sum()), len(demand.specs.query.parts) == 1 and bool(is_simple)
