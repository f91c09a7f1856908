"""Chooses a few moves that even out load, that empty hosts, or that make room for one demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns, moves
from scheduler.engine.budget import Budget
from scheduler.engine.decide import lasting_verdict, layout, verdict
from scheduler.engine.demand import Demand
from scheduler.engine.planning import relocation
from scheduler.engine.planning.relocation import Guest, MovableOn, Step
from scheduler.engine.planning.resumable import Resumable
from scheduler.engine.records import BUSY, DISABLED_TRAIT, GUESTS
from scheduler.engine.rules.leases import seen_by
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask

SOURCES_COMPARED = 4
SIZES_COMPARED = 8
MAX_FRUITLESS_HOSTS = 200
MIN_GAIN = 1e-4
"""In percentage points of imbalance."""
MAX_MOVES_FOR_ROOM = 5
HOSTS_TRIED_FOR_ROOM = 12


@dataclass(frozen=True, slots=True)
class Rebalance:
    steps: list[Step]
    before: float
    after: float


def optional(guests: Sequence[Guest]) -> list[Guest]:
    return [replace(guest, move_spec=replace(guest.move_spec, optional=True)) for guest in guests]


def serving(snapshot: Snapshot, within: Mask) -> Mask:
    topology = snapshot.topology
    up = topology.where(lambda state: state != "down", columns.attribute, "state")
    hypervisors = topology.where(lambda kind: kind == "hypervisor", columns.attribute, "kind")
    return within & columns.hosts(topology) & up & hypervisors & ~columns.with_trait(topology, DISABLED_TRAIT)


class _Loads:
    """Imbalance is the standard deviation of the hosts' load, in percentage points. Each host counts by its capacity,
    and the classes in use count equally."""

    def __init__(self, snapshot: Snapshot, scope: Mask) -> None:
        topology = self.topology = snapshot.topology
        self.classes: dict[str, tuple[NDArray[np.float64], NDArray[np.float64], float]] = {}
        self.excess, self.variance = np.zeros(topology.size), 0.0
        for name in columns.resource_classes(topology):
            capacity = columns.sum_over_trees(topology, columns.capacity(topology, name)) * scope.astype(np.float64)
            used = columns.sum_over_trees(topology, snapshot.used(name)) * (capacity > 0)
            if used.any():
                total, per_unit = capacity.sum(), (capacity > 0) / np.maximum(capacity, 1)
                above = (used * per_unit - used.sum() / total) * (capacity > 0)
                self.classes[name] = used * per_unit, per_unit, total
                self.excess += np.maximum(above, 0) ** 2
                self.variance += float(above**2 @ capacity / total)

    @property
    def imbalance(self) -> float:
        return 100 * (self.variance / max(len(self.classes), 1)) ** 0.5

    def relief(self, guest: Guest) -> NDArray[np.float64]:
        """For each destination, how far the variance would fall."""
        source, fall = self.topology.slots[guest.move_spec.host], np.zeros(self.topology.size)
        for name, amount in guest.amounts.items():
            if name in self.classes:
                load, per_unit, total = self.classes[name]
                fall += amount * (2 * (load[source] - load) - amount * (per_unit[source] + per_unit)) / total
        return fall


def even_out(snapshot: Snapshot, within: Mask, budget: int, movable_on: MovableOn) -> Resumable[Rebalance]:
    """Each step is the best among the guests of the few most overloaded hosts. Its gain is the fall in imbalance."""
    scope, steps, moved = serving(snapshot, within), list[Step](), set[str]()
    loads, fruitless = _Loads(snapshot, scope), np.zeros_like(scope)
    before = loads.imbalance
    while len(steps) < budget and np.count_nonzero(fruitless) < MAX_FRUITLESS_HOSTS:
        excess = np.where(scope & ~fruitless, loads.excess, 0)
        sources = [slot for slot in np.argsort(-excess)[:SOURCES_COMPARED].tolist() if excess[slot] > 0]
        if not sources:
            break
        options = []
        for slot in sources:
            guests = [each for each in movable_on(snapshot.topology.at(slot).id) if each.id not in moved]
            if option := _best_move(snapshot, loads, scope, optional(guests)):
                options.append(option)
            else:
                fruitless[slot] = True
            yield len(steps) / budget
        if options:
            snapshot, loads, step = min(options, key=lambda option: option[1].variance)
            steps.append(step)
            moved.add(step.guest.id)
    return Rebalance(steps, before, loads.imbalance)


def _best_move(
    snapshot: Snapshot, loads: _Loads, scope: Mask, guests: list[Guest]
) -> tuple[Snapshot, _Loads, Step] | None:
    options: list[tuple[float, Guest, Mask, NDArray[np.float64]]] = []
    kinds = {(guest.move_spec.demand, guest.move_spec.listed_hosts): guest for guest in guests}
    distinct = [(guest, loads.relief(guest)) for guest in kinds.values()]
    for guest, relief in sorted(distinct, key=lambda pair: -pair[1][scope].max()):
        if len(options) < SIZES_COMPARED and (allowed := scope & (relief > 0)).any():
            allowed &= moves.destinations(snapshot, guest.move_spec)
            if allowed.any():
                options.append((relief[allowed].max(), guest, allowed, relief))
    for _, guest, allowed, relief in sorted(options, key=lambda option: -option[0]):
        if made := relocation.move_to_first(snapshot, guest, relocation.best_first(snapshot, allowed, relief)):
            after = _Loads(made[0], scope)
            if (gain := loads.imbalance - after.imbalance) >= MIN_GAIN:
                return made[0], after, replace(made[1], gain=gain)
    return None


def _in_use(snapshot: Snapshot) -> Mask:
    topology = snapshot.topology
    counters = {GUESTS, *snapshot.counters()} - {BUSY}
    claimed = np.logical_or.reduce([snapshot.used(counter) > 0 for counter in counters])
    return columns.any_in_tree(topology, claimed)


def empty_hosts(snapshot: Snapshot, within: Mask, budget: int, movable_on: MovableOn) -> Resumable[Rebalance]:
    """The hosts that take fewest moves go first. A step's gain is its share of the host that it helps to empty."""
    topology, scope, steps = snapshot.topology, serving(snapshot, within), list[Step]()
    open_hosts, guests_on = scope & _in_use(snapshot), snapshot.used(GUESTS)
    before, fruitless = int(np.count_nonzero(open_hosts)), 0
    load = np.sum([np.zeros(topology.size), *(each for each, _, _ in _Loads(snapshot, scope).classes.values())], axis=0)
    candidates = np.flatnonzero(open_hosts & (guests_on > 0))
    for slot in candidates[np.lexsort((load[candidates], guests_on[candidates]))].tolist():
        host_id = topology.at(slot).id
        if guests_on[slot] > budget - len(steps) or fruitless >= MAX_FRUITLESS_HOSTS:
            break
        if any(step.destination == host_id for step in steps):
            continue
        open_hosts[slot] = False
        trial, made = snapshot, []
        for guest in sorted(optional(movable_on(host_id)), key=lambda guest: guest.size, reverse=True):
            if not (one := relocation.move_to_first(trial, guest, relocation.tightest_first(trial, guest, open_hosts))):
                break
            trial = one[0]
            made.append(one[1])
            yield len(steps) / budget
        if _in_use(trial)[slot] or len(made) > budget - len(steps):
            open_hosts[slot], fruitless = True, fruitless + 1
        else:
            snapshot = trial
            steps += [replace(step, gain=1 / len(made)) for step in made]
        yield len(steps) / budget
    return Rebalance(steps, before, int(np.count_nonzero(open_hosts)))


def ways_to_make_room(snapshot: Snapshot, demand: Demand, movable_on: MovableOn) -> list[list[Step]]:
    """For each of the hosts that lack least, the moves off it after which the demand fits there. Shortest first."""
    allowed = lasting_verdict(snapshot, demand).passing
    for name, amount in demand.specs.query.totals().items():
        largest = columns.sum_over_trees(snapshot.topology, columns.capacity(snapshot.topology, name))
        allowed = allowed & columns.any_in_reach(snapshot.topology, largest >= amount)
    room = relocation.copies_that_fit(seen_by(snapshot, demand), demand.specs.query.totals())
    nearest = list(relocation.best_first(snapshot, allowed, np.minimum(room, 1).sum(axis=0)))[:HOSTS_TRIED_FOR_ROOM]
    ways = (_clear(snapshot, demand, host_id, optional(movable_on(host_id))) for host_id in nearest)
    return sorted(filter(None, ways), key=len)


def _clear(snapshot: Snapshot, demand: Demand, host_id: str, guests: list[Guest]) -> list[Step] | None:
    slot, steps = snapshot.topology.slots[host_id], list[Step]()
    while not (verdict(snapshot, demand).passing[slot] and layout(snapshot, demand, slot, Budget())):
        if len(steps) == MAX_MOVES_FOR_ROOM:
            return None
        for guest in _most_helpful(snapshot, demand, slot, guests):
            guests.remove(guest)
            moved, [decision] = relocation.carry_out(snapshot, [guest.move_spec])
            if decision.host:
                snapshot = moved
                steps.append(Step(guest, decision.host, note=decision.explanation.get("note")))
                break
        else:
            return None
    return steps


def _most_helpful(snapshot: Snapshot, demand: Demand, slot: int, guests: list[Guest]) -> Iterator[Guest]:
    """Those that free most of what the host lacks, and among them the smallest."""
    wanted = demand.specs.query.totals()
    room = relocation.copies_that_fit(seen_by(snapshot, demand), wanted)
    lacking = {name: amount * (1 - each[slot]) for (name, amount), each in zip(wanted.items(), room, strict=True)}

    def order(guest: Guest) -> tuple:
        freed = sum(min(guest.amounts.get(name, 0) / lack, 1) for name, lack in lacking.items() if lack > 0)
        rival = demand.group is not None and guest.move_spec.demand.group == demand.group
        return not rival, -freed, -len(guest.amounts.keys() & wanted.keys()), guest.size

    return iter(sorted(guests, key=order)[: relocation.MAX_HOSTS_TRIED])
