"""Is there room: in each resource class, and under the caps on guests and on work under way?"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns, machines, units
from scheduler.engine import metadata as keys
from scheduler.engine.demand import Demand
from scheduler.engine.hardware import parts
from scheduler.engine.records import BUSY, GUESTS
from scheduler.engine.rules.registry import Check, live_rule
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Mask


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

    def open_to_it() -> Counts:
        free = np.maximum(snapshot.free(resource_class), 0)
        return free if sources is None else free * sources

    def free_in_reach() -> Counts:
        free = open_to_it()
        total = columns.sum_over_trees(topology, free)
        for pool, served in columns.pools(topology).items():
            total = total + free[pool] * served
        return total

    def detail(slot: int) -> str:
        each = open_to_it()[columns.reach(topology, slot)].tolist()
        said = f"{units.amount(resource_class, sum(each))} free"
        if sum(each) < wanted:
            return said
        if max(each) < max(pieces):
            return f"{said}, but at most {units.amount(resource_class, max(each))} in one place"
        return f"{said}, but its inventory's units do not allow a claim of this size"

    def closeness() -> "NDArray[np.float64]":
        return np.minimum(free_in_reach() / wanted, 1.0)

    roomy = snapshot.with_room(resource_class, max(pieces))
    passes = columns.room_in_reach(topology, resource_class, roomy if sources is None else roomy & sources)
    if len(pieces) > 1:
        passes = passes & (free_in_reach() >= wanted)
    is_arranged = sources is not None or demand.specs.profile
    if is_arranged and (sharers := parts.divisible_among(topology, demand, resource_class)) is not None:
        passes = passes | (columns.sum_over_trees(topology, open_to_it() * sharers) >= wanted)
    is_huge = resource_class == "MEMORY_MB" and sources is not None and (each := demand.specs.profile) and each.page_kib
    noun = "memory in huge pages" if is_huge else units.noun(resource_class)
    summary = f"too little {noun}, {units.amount(resource_class, wanted)} wanted"
    return Check(f"resources:{resource_class}", passes, summary, detail, closeness)


@live_rule(20)
def caps(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    yield from _cap(snapshot, keys.MAX_GUESTS, GUESTS, "at the limit of requests per host")
    yield from _cap(snapshot, keys.MAX_BUSY, BUSY, "at the limit of deploys and moves under way")


def _cap(snapshot: Snapshot, key: str, counter: str, summary: str) -> Iterator[Check]:
    topology = snapshot.topology
    limits = columns.metadata_numbers(topology, key, np.inf)
    if topology.memo(("capped", key), lambda: np.isfinite(limits).any()):
        counts = snapshot.promised(counter)
        yield Check(key, counts < limits, summary, lambda slot: f"{counts[slot]} of {limits[slot]:.0f}")


@live_rule(30)
def whole_machine(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    if demand.kind == "baremetal":
        yield Check("whole_machine", ~machines.claimed(snapshot), "in use")
