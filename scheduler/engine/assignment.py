"""Finds the best hosts for several demands at once, by branch and bound. Batches and relocations both use it.

The best assignment leaves out the fewest demands, then takes the fewest off their candidate hosts, and then strains
soft groups least. The rules themselves say where each demand may go, and counting cuts the branches that cannot win.
Work is measured in steps, not in time, so the same fleet always gives the same answer.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns, counting, trees, weighers
from scheduler.engine import metadata as keys
from scheduler.engine.budget import Budget
from scheduler.engine.counting import Copies, Tally
from scheduler.engine.decide import fixed_verdict, hold, layout, verdict
from scheduler.engine.demand import Demand
from scheduler.engine.hardware import parts
from scheduler.engine.planning.resumable import Resumable
from scheduler.engine.records import BUSY, GUESTS, Group
from scheduler.engine.rules import groups
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Mask

# Costs, each beyond any sum of the next. A pair of members that strains a soft rule costs 1.
LEFT_OUT = 2**45
OFF_LIST = 2**30
# A step checks one kind of demand against this many providers, or looks at this many hosts or layouts within one.
PROVIDERS_PER_STEP = 1000
LOOKS_PER_STEP = 20


@dataclass(frozen=True, slots=True)
class Item:
    demand: Demand
    listed_hosts: frozenset[str] | None = None
    """It goes elsewhere only if it must."""


@dataclass(frozen=True, slots=True)
class Assignment:
    picks: list[tuple[int, str]] | None
    """The index and host of each item that is placed, in the order to place them. None if nothing better was found."""
    complete: bool
    """False if the steps ran out, so that a better one may exist."""


@dataclass(frozen=True, slots=True)
class _Node:
    snapshot: Snapshot
    left: dict[int, int]
    """Kind → how many are still to be placed. Equal items are one kind."""
    tried: dict[int, Mask]
    """Kind → the hosts with which an earlier branch has covered every assignment."""
    picks: tuple[tuple[int, str], ...] = ()
    cost: int = 0


def search(snapshot: Snapshot, items: Sequence[Item], *, cheaper_than: int, steps: int) -> Resumable[Assignment]:
    """With `cheaper_than` at most LEFT_OUT, all are placed or none. The snapshot is left as it was."""
    return _Search(snapshot, items, cheaper_than, steps).run()


def cost_of(snapshot: Snapshot, items: Sequence[Item], hosts: Sequence[str | None]) -> int:
    trial, cost, strict = snapshot.fork(), 0, strict_groups(snapshot, [item.demand for item in items])
    for item, host in zip(items, hosts, strict=True):
        if host is None:
            cost += LEFT_OUT
            continue
        cost += OFF_LIST * (item.listed_hosts is not None and host not in item.listed_hosts)
        if item.demand.group in strict:
            cost += groups.strain(trial, item.demand).item(trial.topology.slots[host])
            hold(trial, item.demand, host, {})
    return cost


def room_left(snapshot: Snapshot, demand: Demand) -> NDArray[np.float64]:
    """For each host, a measure that is lowest where the demand is the tightest fit. Pools are left aside."""
    topology, totals = snapshot.topology, demand.specs.query.totals().items()
    return np.sum([columns.sum_over_trees(topology, snapshot.free(name)) / each for name, each in totals], axis=0)


def strict_groups(snapshot: Snapshot, demands: Sequence[Demand]) -> set[str]:
    """The soft groups whose rule no admin has given a multiplier, on any host that these demands may use."""
    soft, weighed = set(), set()
    for demand in {each for each in demands if each.group}:
        if (group := snapshot.groups.get(str(demand.group))) and groups.is_soft(group):
            soft.add(group.id)
            usable = fixed_verdict(snapshot.topology, demand).passing
            if (usable & weighers.weighing_soft_rule(snapshot.topology, group)).any():
                weighed.add(group.id)
    return soft - weighed


class _Search:
    def __init__(self, snapshot: Snapshot, items: Sequence[Item], bound: int, steps: int) -> None:
        self.snapshot, self.topology, self.bound = snapshot, snapshot.topology, bound
        self.steps, self.steps_left = steps, float(steps)
        indexes = defaultdict(list)
        for index, item in enumerate(items):
            indexes[item].append(index)
        self.kinds, self.indexes = list(indexes), list(indexes.values())
        self.strict = strict_groups(snapshot, [kind.demand for kind in self.kinds])
        self.classes = sorted({name for kind in self.kinds for name in kind.demand.specs.query.totals()})
        self.simple_hosts = np.logical_and.reduce(
            [parts.on_host_alone(self.topology, each.demand) for each in self.kinds]
        )
        widest = max(len(trees.cut(kind.demand.specs.query)) for kind in self.kinds)
        self.steps_per_kind = (1 + self.topology.size // PROVIDERS_PER_STEP) * (1 + widest // 8)

    def run(self) -> Resumable[Assignment]:
        root = _Node(self.snapshot, {kind: len(each) for kind, each in enumerate(self.indexes)}, {})
        best, branches = None, [iter([root])]
        while branches:
            if (node := next(branches[-1], None)) is None:
                branches.pop()
            elif node.cost >= self.bound:
                continue
            elif not node.left:
                best, self.bound = node, node.cost
            else:
                self.steps_left -= len(node.left) * self.steps_per_kind
                if self.steps_left < 0:
                    break
                branches.append(self._branches(node))
                yield 1 - self.steps_left / self.steps
        unplaced = [iter(each) for each in self.indexes]
        picks = [(next(unplaced[kind]), host) for kind, host in best.picks] if best else None
        return Assignment(picks, complete=self.steps_left >= 0)

    def _branches(self, node: _Node) -> Iterator[_Node]:
        """The kind with the fewest hosts on each of them in turn, and last on none."""
        snapshot, wanted = node.snapshot, dict[int, Copies]()
        for kind, count in node.left.items():
            demand = self.kinds[kind].demand
            hosts = verdict(snapshot, demand).passing
            wanted[kind] = Copies(demand, count, hosts & ~node.tried[kind] if kind in node.tried else hosts)
            if not wanted[kind].hosts.any():
                yield self._leaving_out(node, kind)
                return
        in_groups = counting.by_group(snapshot, list(wanted.values()))
        tallies = {group: Tally(snapshot, some) for group, some in in_groups.items()}
        floor = node.cost + self._least_cost(snapshot, wanted, tallies)
        if floor >= self.bound:
            return
        kind = min(wanted, key=lambda kind: np.count_nonzero(wanted[kind].hosts))
        demand, tried = wanted[kind].demand, node.tried.get(kind, np.zeros(self.topology.size, np.bool_))
        costs, beyond = self._costs(snapshot, self.kinds[kind]), self._cost_to_group(snapshot, demand, tallies)
        slots, seen = np.flatnonzero(wanted[kind].hosts), set[Hashable]()
        for slot in slots[np.lexsort((room_left(snapshot, demand)[slots], (costs + beyond)[slots]))].tolist():
            if floor >= self.bound or self.steps_left < 0:
                return
            if node.cost + costs[slot] >= self.bound:
                continue
            self.steps_left -= (1 + len(wanted) // 8) / LOOKS_PER_STEP
            if (likeness := self._likeness(snapshot, wanted, tallies, slot)) not in seen:
                seen.add(likeness)
                if child := self._placing(node, kind, slot, costs.item(slot), tried):
                    yield child
            tried = tried.copy()
            tried[slot] = True
        yield self._leaving_out(node, kind)

    def _leaving_out(self, node: _Node, kind: int) -> _Node:
        left = {other: count for other, count in node.left.items() if other != kind}
        return replace(node, left=left, cost=node.cost + LEFT_OUT * node.left[kind])

    def _placing(self, node: _Node, kind: int, slot: int, cost: int, tried: Mask) -> _Node | None:
        demand, host, budget = self.kinds[kind].demand, self.topology.at(slot).id, Budget()
        allocation = budget.attempt(lambda: layout(node.snapshot, demand, slot, budget))
        self.steps_left -= (budget.limit - budget.steps) // LOOKS_PER_STEP + (not allocation)
        if not allocation:
            return None
        snapshot = node.snapshot.fork()
        hold(snapshot, demand, host, allocation)
        left = dict(Counter(node.left) - Counter([kind]))
        return _Node(snapshot, left, node.tried | {kind: tried}, (*node.picks, (kind, host)), node.cost + cost)

    def _least_cost(self, snapshot: Snapshot, wanted: dict[int, Copies], tallies: dict[Group | None, Tally]) -> int:
        """What placing the rest must cost at least."""
        every = list(wanted.values())
        short = sum(tally.count - tally.most(group) for group, tally in tallies.items())
        if len(tallies) > 1:
            whole = Tally(snapshot, every)
            short = max(short, whole.count - whole.in_fleet())
        if len(every) > len(tallies):
            short = max(short, sum(each.count - Tally(snapshot, [each]).in_fleet() for each in every if each.count > 1))
        if short:
            return LEFT_OUT * short
        off_list = sum(
            copies.count - Tally(snapshot, [replace(copies, hosts=copies.hosts & self._listed(kind))]).in_fleet()
            for kind, copies in wanted.items()
            if self.kinds[kind].listed_hosts is not None
        )
        strain = sum(tally.least_strain(group) for group, tally in tallies.items() if group and group.id in self.strict)
        return OFF_LIST * off_list + strain

    def _listed(self, kind: int) -> Mask:
        return columns.among(self.topology, self.kinds[kind].listed_hosts or frozenset())

    def _costs(self, snapshot: Snapshot, item: Item) -> Counts:
        costs = groups.strain(snapshot, item.demand) * (item.demand.group in self.strict)
        return (
            costs if item.listed_hosts is None else costs + OFF_LIST * ~columns.among(self.topology, item.listed_hosts)
        )

    def _cost_to_group(self, snapshot: Snapshot, demand: Demand, tallies: dict[Group | None, Tally]) -> Counts | int:
        """For ordering hosts only: an affinity group tries the places with room for all of it first."""
        group = snapshot.groups.get(demand.group or "")
        if group is None or not groups.is_affine(group):
            return 0
        apart = tallies[group].count - tallies[group].around_each_host(group)
        return apart if groups.is_soft(group) else apart * LEFT_OUT

    def _likeness(
        self, snapshot: Snapshot, wanted: dict[int, Copies], tallies: dict[Group | None, Tally], slot: int
    ) -> Hashable:
        """Equal for two hosts that the rest of the search could swap, so that only one need be tried."""
        topology, host = self.topology, self.topology.at(slot)
        if not self.simple_hosts[slot] or snapshot.calendar.booked_on(host.id):
            return slot
        return (
            *(snapshot.free(name).item(slot) for name in self.classes),
            *(copies.hosts.item(slot) for copies in wanted.values()),
            *(host.id in (self.kinds[kind].listed_hosts or ()) for kind in wanted),
            *(
                columns.metadata_numbers(topology, key, np.inf).item(slot) - snapshot.used(counter).item(slot)
                for counter, key in ((GUESTS, keys.MAX_GUESTS), (BUSY, keys.MAX_BUSY))
            ),
            *(
                snapshot.members.get(group.id, {}).get(host.id, 0)
                if group.scope == groups.HOST_SCOPE
                else groups.places(topology, host, group.scope)
                for group in tallies
                if group
            ),
        )
