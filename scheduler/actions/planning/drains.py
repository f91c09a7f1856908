"""Where the guests of some hosts would go if those were drained. It only reads."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scheduler.actions.planning import previews
from scheduler.engine import columns, moves
from scheduler.engine.planning import emptying, relocation
from scheduler.engine.planning.emptying import Emptied
from scheduler.engine.planning.relocation import Guest
from scheduler.engine.planning.resumable import Resumable, stage
from scheduler.engine.rules import groups
from scheduler.engine.snapshot import Snapshot
from scheduler.models import PlanStep
from scheduler.queries.accounting import snapshots
from scheduler.queries.fleet.impact import LeaseOutcome
from scheduler.queries.planning.occupancy import Blocker, Occupancy

MAX_FAILURES = 3


@dataclass(frozen=True)
class Drained:
    fleet: Occupancy
    """With the hosts disabled, and no move made."""
    moved: Emptied
    blockers: list[Blocker]
    leases: list[LeaseOutcome]


def work_out(
    host_ids: Sequence[str], made: Sequence[PlanStep], last_resort: frozenset[str] = frozenset()
) -> Resumable[Drained]:
    """`made` are the plan's moves so far. Guests go to the hosts of `last_resort` only if they must."""
    closed = yield from stage(previews.with_hosts(snapshots.current(), host_ids, relocation.disabled), 0, 0.1)
    fleet = Occupancy(closed.snapshot)
    host_ids = [each for each in host_ids if each in fleet.snapshot.topology.slots]
    occupants = yield from stage(fleet.of(host_ids), 0.1, 0.2)
    failures, causes = defaultdict(list), dict[str, str | None]()
    for step in made:
        if step.status == PlanStep.Status.FAILED:
            failures[str(step.request_id)].append(str(step.destination_id))
            causes[str(step.request_id)] = step.reason
    guests, blockers = [], occupants.blockers
    for guest in occupants.guests:
        if len(failed := failures[guest.id]) >= MAX_FAILURES:
            reason = f"Its move failed {MAX_FAILURES} times. This plan will not try again, so move it yourself."
            blockers.append(fleet.blocker(guest, f"{reason} {causes[guest.id] or ''}".strip()))
        elif failed or not last_resort or _would_strain(fleet.snapshot, guest, last_resort):
            guests.append(_avoiding(guest, frozenset(failed)))
        else:
            guests.append(_avoiding(guest, last_resort))
    moved = yield from stage(emptying.search(fleet.snapshot, guests), 0.2, 1)
    blockers += [fleet.blocker(guest, reason) for guest, reason in moved.stuck]
    return Drained(fleet, moved, blockers, closed.leases)


def _avoiding(guest: Guest, host_ids: frozenset[str]) -> Guest:
    known = guest.move_spec.demand.failed_hosts
    demand = replace(guest.move_spec.demand, failed_hosts=known | host_ids if known else host_ids)
    return replace(guest, move_spec=replace(guest.move_spec, demand=demand))


def _would_strain(snapshot: Snapshot, guest: Guest, avoided: frozenset[str]) -> bool:
    """Whether its soft group's rule holds best on one of those hosts."""
    move_spec = guest.move_spec
    if not move_spec.demand.group:
        return False
    strain = groups.strain(moves.apart_from_group(snapshot, move_spec), move_spec.demand)
    hosts = moves.destinations(snapshot, move_spec)
    others = hosts & ~columns.among(snapshot.topology, avoided)
    return bool(others.any() and np.min(strain[others]) > np.min(strain[hosts]))
