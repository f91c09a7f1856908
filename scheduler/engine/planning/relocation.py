"""Moves guests on a fork, one after another, so that each step is one that the move action would accept."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import assignment, columns, moves
from scheduler.engine.decide import Decision
from scheduler.engine.moves import MoveSpec
from scheduler.engine.records import DISABLED_TRAIT, Delta, Provider
from scheduler.engine.rules import groups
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
    note: str | None = None
    """What the move gives up, such as the request's candidate hosts."""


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
    return replace(move_spec, planned_hosts=frozenset([host_id]), with_group=with_group or move_spec.with_group)


def start_all(snapshot: Snapshot, move_specs: Sequence[MoveSpec]) -> tuple[Snapshot, list[Decision]]:
    """Start all the moves on a fork. If the last decision has no host, none was started."""
    trial, decisions = snapshot.fork(), []
    for move_spec in move_specs:
        decisions.append(decision := moves.decide_move(trial, move_spec))
        if not decision.host:
            return snapshot, decisions
        moves.begin(trial, move_spec, decision)
    return trial, decisions


def carry_out(snapshot: Snapshot, move_specs: Sequence[MoveSpec]) -> tuple[Snapshot, list[Decision]]:
    """Start all the moves on a fork, and then end them. If the last decision has no host, none was made."""
    trial, decisions = start_all(snapshot, move_specs)
    for move_spec, decision in zip(move_specs, decisions, strict=True) if decisions[-1].host else ():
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
    """Among the hosts that keep its soft group's rule best."""
    allowed = moves.destinations(snapshot, guest.move_spec)
    allowed = allowed if within is None else allowed & within
    if guest.move_spec.demand.group and allowed.any():
        strain = groups.strain(moves.apart_from_group(snapshot, guest.move_spec), guest.move_spec.demand)
        allowed = allowed & (strain == strain[allowed].min())
    return best_first(snapshot, allowed, -assignment.room_left(snapshot, guest.move_spec.demand))


def move_to_first(snapshot: Snapshot, guest: Guest, host_ids: Iterable[str]) -> tuple[Snapshot, Step] | None:
    for host_id in host_ids:
        moved, [decision] = carry_out(snapshot, [bound_for(guest.move_spec, host_id)])
        if decision.host:
            return moved, Step(guest, host_id, note=decision.explanation.get("note"))
    return None
