"""Is there room: in each resource class, and under the caps on guests and on work under way?"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns, machines, units
from scheduler.engine import metadata as keys
from scheduler.engine.demand import Demand
from scheduler.engine.hardware import parts
from scheduler.engine.records import BUSY, GUESTS
from scheduler.engine.rules.registry import Check, live_rule
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Mask, Topology

_CAPS = {
    keys.MAX_GUESTS: (GUESTS, "at the limit of requests per host"),
    keys.MAX_BUSY: (BUSY, "at the limit of deploys and moves under way"),
}


@live_rule(10)
def resources(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    pieces: dict[str, list[int]] = {}
    for part in demand.specs.query.parts:
        for resource_class, amount in part.resources:
            pieces.setdefault(resource_class, []).append(amount)
    for resource_class, amounts in pieces.items():
        room = _room(snapshot, demand, resource_class, amounts)
        if not snapshot.has_leased(resource_class):
            yield room
            continue
        unleased = _room(snapshot.view({}), demand, resource_class, amounts)
        yield unleased
        wanted = f"{units.amount(resource_class, sum(amounts))} wanted"
        summary = f"{units.noun(resource_class)} is reserved by leases, {wanted}"
        if demand.lease and not demand.placed:
            summary = f"too little {units.noun(resource_class)} left in the lease, {wanted}"
        passes = room.passes | ~unleased.passes
        if snapshot.calendar.holds:
            held = snapshot.held_hosts()
            yield _held(snapshot, resource_class, passes | ~held, wanted, room)
            passes = passes | held
        yield Check(f"leased:{resource_class}", passes, summary, room.detail, room.closeness)


def _held(snapshot: Snapshot, resource_class: str, passes: Mask, wanted: str, room: Check) -> Check:
    def detail(slot: int) -> str:
        holds, host = snapshot.calendar.holds.values(), snapshot.topology.at(slot).id
        names = ", ".join(hold.name for hold in holds if any(each.host == host for each in hold.slots))
        return f"{room.detail(slot) if room.detail else 'too little'} beside what is held for {names}"

    summary = f"{units.noun(resource_class)} is held for a request that is ahead in the queue, {wanted}"
    return Check(f"held:{resource_class}", passes, summary, detail, room.closeness)


def _room(snapshot: Snapshot, demand: Demand, resource_class: str, pieces: list[int]) -> Check:
    topology, wanted = snapshot.topology, sum(pieces)
    sources = parts.sources(topology, demand, resource_class)
    free = _Free(snapshot, resource_class, pieces, sources)
    roomy = snapshot.with_room(resource_class, max(pieces))
    passes = columns.room_in_reach(topology, resource_class, roomy if sources is None else roomy & sources)
    if len(pieces) > 1:
        passes = passes & (free.in_reach() >= wanted)
    is_arranged = sources is not None or demand.specs.profile
    if is_arranged and (sharers := parts.divisible_among(topology, demand, resource_class)) is not None:
        passes = passes | (columns.sum_over_trees(topology, free.on_each() * sharers) >= wanted)
    is_huge = resource_class == "MEMORY_MB" and sources is not None and (each := demand.specs.profile) and each.page_kib
    rule, summary = _wording(resource_class, wanted, bool(is_huge))
    return Check(rule, passes, summary, free.detail, free.closeness)


@lru_cache(128)
def _wording(resource_class: str, wanted: int, in_huge_pages: bool) -> tuple[str, str]:
    noun = "memory in huge pages" if in_huge_pages else units.noun(resource_class)
    return f"resources:{resource_class}", f"too little {noun}, {units.amount(resource_class, wanted)} wanted"


@dataclass(slots=True)
class _Free:
    """What is free of one class for a demand that wants it in these pieces."""

    snapshot: Snapshot
    resource_class: str
    pieces: list[int]
    sources: Mask | None

    def on_each(self) -> Counts:
        free = np.maximum(self.snapshot.free(self.resource_class), 0)
        return free if self.sources is None else free * self.sources

    def in_reach(self) -> Counts:
        free, topology = self.on_each(), self.snapshot.topology
        total = columns.sum_over_trees(topology, free)
        for pool, served in columns.pools(topology).items():
            total = total + free[pool] * served
        return total

    def detail(self, slot: int) -> str:
        each = self.on_each()[columns.reach(self.snapshot.topology, slot)].tolist()
        said = f"{units.amount(self.resource_class, sum(each))} free"
        if sum(each) < sum(self.pieces):
            return said
        if max(each) < max(self.pieces):
            return f"{said}, but at most {units.amount(self.resource_class, max(each))} in one place"
        return f"{said}, but its inventory's units do not allow a claim of this size"

    def closeness(self) -> NDArray[np.float64]:
        return np.minimum(self.in_reach() / sum(self.pieces), 1.0)


@live_rule(20)
def caps(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    for key, limits in _caps_in_force(snapshot.topology).items():
        yield _cap(snapshot, key, limits)


@columns.kept
def _caps_in_force(topology: Topology) -> dict[str, NDArray[np.float64]]:
    every = {key: columns.metadata_numbers(topology, key, np.inf) for key in _CAPS}
    return {key: limits for key, limits in every.items() if np.isfinite(limits).any()}


def _cap(snapshot: Snapshot, key: str, limits: NDArray[np.float64]) -> Check:
    counter, summary = _CAPS[key]
    counts = snapshot.promised(counter)
    return Check(key, counts < limits, summary, lambda slot: f"{counts[slot]} of {limits[slot]:.0f}")


@live_rule(30)
def whole_machine(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    if demand.kind == "baremetal":
        yield Check("whole_machine", ~machines.claimed(snapshot), "in use")
