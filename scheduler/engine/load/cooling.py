"""Chooses a few moves that take measured load off hot hosts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns, moves
from scheduler.engine.load import heat
from scheduler.engine.planning import rebalancing, relocation
from scheduler.engine.planning.rebalancing import Rebalance
from scheduler.engine.planning.relocation import Guest, Step
from scheduler.engine.planning.resumable import Resumable
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask

Pair = tuple[float, float]
"""CPUs and MB of memory, or the level of each."""
MIN_RELIEF = 0.01


@dataclass(frozen=True, slots=True)
class MeasuredHost:
    size: Pair
    levels: Pair


@dataclass(frozen=True, slots=True)
class MeasuredGuest:
    guest: Guest
    wants: Pair
    left_hosts: frozenset[str]
    """Those that it was once moved off for their load."""


def cool_down(
    snapshot: Snapshot,
    within: Mask,
    budget: int,
    hosts: Mapping[str, MeasuredHost],
    unsettled: frozenset[str],
    measured_on: Callable[[str], Sequence[MeasuredGuest]],
) -> Resumable[Rebalance]:
    """Always from the host that is furthest over. A step's gain is the fall in points above the hot hosts' targets.

    The figures of `unsettled` hosts are about to change, so those neither give nor take.
    """
    fleet = _Fleet(snapshot, within, hosts)
    usable = fleet.known & ~columns.among(snapshot.topology, unsettled)
    before, steps, fruitless = fleet.overload, list[Step](), 0
    sources, destinations = usable & fleet.hot, usable & ~fleet.hot
    while len(steps) < budget and fruitless < rebalancing.MAX_FRUITLESS_HOSTS and (over := fleet.over * sources).any():
        slot, moved = int(over.argmax()), {step.guest.id for step in steps}
        guests = [each for each in measured_on(snapshot.topology.at(slot).id) if each.guest.id not in moved]
        if step := fleet.relieve(slot, guests, destinations):
            steps.append(step)
        else:
            sources[slot], fruitless = False, fruitless + 1
        yield len(steps) / budget
    return Rebalance(steps, before, fleet.overload)


class _Fleet:
    """The levels that the moves so far should leave. Each array has a row for CPUs and one for memory."""

    def __init__(self, snapshot: Snapshot, within: Mask, hosts: Mapping[str, MeasuredHost]) -> None:
        self.snapshot, topology = snapshot, snapshot.topology
        self.sizes, self.levels = np.ones((2, topology.size)), np.zeros((2, topology.size))
        for host_id, host in hosts.items():
            self.sizes[:, topology.slots[host_id]], self.levels[:, topology.slots[host_id]] = host.size, host.levels
        self.known = rebalancing.serving(snapshot, within) & columns.among(topology, frozenset(hosts))
        self.limits = heat.limits(topology)
        self.hot = self.known & (self.levels.max(axis=0) > self.limits)
        # A host that was left just under its limit would soon be hot again.
        self.targets = self.limits - heat.MARGIN / 2

    @property
    def over(self) -> NDArray[np.float64]:
        return np.maximum(self.levels - self.targets, 0).sum(axis=0) * self.hot

    @property
    def overload(self) -> float:
        return 100 * float(self.over.sum())

    def relieve(self, source: int, guests: Sequence[MeasuredGuest], destinations: Mask) -> Step | None:
        """Moves the guest that helps most, and among equals the one with least memory to copy."""
        excess = np.maximum(self.levels[:, source] - self.targets[source], 0)
        reliefs = [(float(np.minimum(each.wants / self.sizes[:, source], excess).sum()), each) for each in guests]
        for relief, each in sorted(reliefs, key=lambda pair: (-round(pair[0], 3), pair[1].wants[1])):
            if relief >= MIN_RELIEF and (step := self._move(source, each, destinations)):
                return replace(step, gain=100 * relief)
        return None

    def _move(self, source: int, measured: MeasuredGuest, destinations: Mask) -> Step | None:
        topology, [guest] = self.snapshot.topology, rebalancing.optional([measured.guest])
        shares = np.array(measured.wants)[:, None] / self.sizes
        after = (self.levels + shares).max(axis=0)
        allowed = destinations & (after <= self.limits - heat.MARGIN) & ~columns.among(topology, measured.left_hosts)
        if not allowed.any():
            return None
        allowed &= moves.destinations(self.snapshot, guest.move_spec)
        made = relocation.move_to_first(self.snapshot, guest, relocation.best_first(self.snapshot, allowed, -after))
        if made is None:
            return None
        self.snapshot, step = made
        ends, had = [source, topology.slots[step.destination]], self.levels.max(axis=0)
        self.levels[:, ends] = np.maximum(self.levels[:, ends] + shares[:, ends] * (-1, 1), 0)
        falls, rises = (f"from {had[end]:.0%} to {self.levels[:, end].max():.0%}" for end in ends)
        why = f"Load should go {falls} on {topology.at(source).name}, and {rises} on {topology.at(ends[1]).name}."
        return replace(step, note=" ".join(filter(None, (why, step.note))))
