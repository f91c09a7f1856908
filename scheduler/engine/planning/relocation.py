"""Moves guests on a fork, one after another, so that each step is one that the move action would accept."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns, moves
from scheduler.engine.decide import Decision
from scheduler.engine.moves import MoveSpec
from scheduler.engine.planning.resumable import Resumable, stage
from scheduler.engine.records import DISABLED_TRAIT, Delta, Provider
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask

MAX_HOSTS_TRIED = 20


@dataclass(frozen=True, slots=True)
class Guest:
    id: str
    name: str
    project: str
    move_spec: MoveSpec

    @property
    def amounts(self) -> dict[str, int]:
        return self.move_spec.demand.specs.query.totals()

    @property
    def size(self) -> tuple[int, ...]:
        amounts = self.amounts
        return amounts.get("MEMORY_MB", 0), amounts.get("VCPU", 0), sum(amounts.values())


@dataclass(frozen=True, slots=True)
class Step:
    guest: Guest
    destination: str
    together: str | None = None
    """The affinity group whose steps must all start at once."""
    gain: float | None = None


@dataclass
class Relocation:
    snapshot: Snapshot
    """With every step made."""
    steps: list[Step] = field(default_factory=list)
    stuck: list[tuple[Guest, str]] = field(default_factory=list)


MovableOn = Callable[[str], Sequence[Guest]]
"""The guests on a host that are free to move."""


def altered(snapshot: Snapshot, host_ids: Iterable[str], change: Callable[[Provider], Provider]) -> Snapshot:
    fork, topology = snapshot.fork(), snapshot.topology
    changed = ((old, change(old)) for old in map(topology.provider, host_ids))
    fork.apply(Delta(providers={old.id: new for old, new in changed if new != old}))
    return fork


def disabled(host: Provider) -> Provider:
    return replace(host, traits=host.traits | {DISABLED_TRAIT})


def enabled(host: Provider) -> Provider:
    return replace(host, traits=host.traits - {DISABLED_TRAIT})


def down(host: Provider) -> Provider:
    return replace(host, state="down")


def bound_for(move_spec: MoveSpec, host_id: str, *, with_group: bool = False) -> MoveSpec:
    demand = replace(move_spec.demand, candidate_hosts=frozenset([host_id]))
    return replace(move_spec, demand=demand, with_group=with_group or move_spec.with_group)


def carry_out(snapshot: Snapshot, move_specs: Sequence[MoveSpec]) -> tuple[Snapshot, list[Decision]]:
    """Start all the moves on a fork, and then end them. If the last decision has no host, none was made."""
    trial, decisions = snapshot.fork(), []
    for move_spec in move_specs:
        decisions.append(decision := moves.decide_move(trial, move_spec))
        if not decision.host:
            return snapshot, decisions
        moves.begin(trial, move_spec, decision)
    for move_spec, decision in zip(move_specs, decisions, strict=True):
        moves.finish(trial, move_spec, decision)
    return trial, decisions


def best_first(snapshot: Snapshot, allowed: Mask, merit: NDArray[np.float64]) -> Iterator[str]:
    """The ids of a few allowed hosts. More than one is needed only if the first has no layout that suits."""
    merit = np.where(allowed, merit, -np.inf)
    for _ in range(min(MAX_HOSTS_TRIED, int(np.count_nonzero(allowed)))):
        slot = int(merit.argmax())
        merit[slot] = -np.inf
        yield snapshot.topology.at(slot).id


def copies_that_fit(snapshot: Snapshot, amounts: dict[str, int]) -> list[NDArray[np.float64]]:
    """For each class, roughly. Pools are left aside."""
    return [columns.sum_over_trees(snapshot.topology, snapshot.free(name)) / each for name, each in amounts.items()]


def tightest_first(snapshot: Snapshot, guest: Guest, within: Mask | None = None) -> Iterator[str]:
    allowed = moves.destinations(snapshot, guest.move_spec)
    room = np.sum(copies_that_fit(snapshot, guest.amounts), axis=0)
    return best_first(snapshot, allowed if within is None else allowed & within, -room)


def move_to_first(snapshot: Snapshot, guest: Guest, host_ids: Iterable[str]) -> tuple[Snapshot, Step] | None:
    for host_id in host_ids:
        moved, [decision] = carry_out(snapshot, [bound_for(guest.move_spec, host_id)])
        if decision.host:
            return moved, Step(guest, host_id)
    return None


def relocate(snapshot: Snapshot, guests: Sequence[Guest]) -> Resumable[Relocation]:
    """A new host for as many as it can. The hosts that they leave must already be closed to them.

    First each goes where the scheduler would put it. If that strands some for want of room, it tries packing tightly,
    and then doing so with the stranded ones first. That is not exhaustive, so a very tight fit can be missed.
    """
    units = _units(snapshot, sorted(guests, key=lambda guest: guest.size, reverse=True))
    best = yield from stage(_attempt(snapshot, units, tightly=False), 0, 0.8)
    stuck = {guest.id for guest, _ in best.stuck if moves.destinations(snapshot, guest.move_spec).any()}
    hopeless = len(best.stuck) - len(stuck)
    for order, start in ((units, 0.8), (sorted(units, key=lambda unit: unit[0].id not in stuck), 0.9)):
        if len(best.stuck) > hopeless:
            other = yield from stage(_attempt(snapshot, order, tightly=True), start, start + 0.1)
            best = min(best, other, key=lambda result: len(result.stuck))
    return best


def _units(snapshot: Snapshot, guests: Sequence[Guest]) -> list[list[Guest]]:
    """A guest, or an affinity group that is whole on one host and so can only leave as one."""
    by_group: dict[tuple[str | None, str], list[Guest]] = {}
    for guest in guests:
        group = snapshot.groups.get(guest.move_spec.demand.group or "")
        bound = group and group.policy == "affinity"
        by_group.setdefault((group.id, guest.move_spec.host) if group and bound else (None, guest.id), []).append(guest)
    units = []
    for (group_id, host_id), members in by_group.items():
        if group_id and len(members) > 1 and snapshot.members.get(group_id) == {host_id: len(members)}:
            units.append([replace(each, move_spec=replace(each.move_spec, with_group=True)) for each in members])
        else:
            units += [[each] for each in members]
    return units


def _attempt(snapshot: Snapshot, units: list[list[Guest]], *, tightly: bool) -> Resumable[Relocation]:
    result, pending, seen = Relocation(snapshot), units, 0
    while True:
        failed = []
        for unit in pending:
            if reason := _move(result, unit, tightly):
                failed.append((unit, reason))
            seen += 1
            yield min(seen / len(units), 1)
        # A later step may have cleared the rack or zone that a group's rule kept an earlier guest out of.
        again = [unit for unit, _ in failed if unit[0].move_spec.demand.group]
        settled = len(failed) == len(pending) or not again
        result.stuck += [
            (guest, reason)
            for unit, reason in failed
            if settled or not unit[0].move_spec.demand.group
            for guest in unit
        ]
        if settled:
            return result
        pending = again


def _move(result: Relocation, unit: list[Guest], tightly: bool) -> str | None:
    """Adds the unit's steps, or returns why it cannot."""
    lead, *rest = (guest.move_spec for guest in unit)

    def leads() -> Iterator[MoveSpec]:
        if tightly and not rest:
            yield from (bound_for(lead, host_id) for host_id in tightest_first(result.snapshot, unit[0]))
        yield lead
        if rest:
            room = np.min(copies_that_fit(result.snapshot, unit[0].amounts), axis=0)
            roomiest = best_first(result.snapshot, moves.destinations(result.snapshot, lead), room)
            yield from (bound_for(lead, host_id) for host_id in roomiest)

    reason = ""
    for tried in leads():
        moved, decisions = carry_out(result.snapshot, [tried, *rest])
        if decisions[-1].host:
            together = lead.demand.group if rest else None
            result.snapshot = moved
            result.steps += [Step(each, str(to.host), together) for each, to in zip(unit, decisions, strict=True)]
            return None
        if tried is lead:
            reason = str(decisions[-1].explanation["reason"])
    return f"Its affinity group of {len(unit)} must move as one. {reason}" if rest else reason
