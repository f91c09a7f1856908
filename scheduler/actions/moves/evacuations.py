"""Everything off a dead host at once. A guest that fits nowhere does not hold up the others.

`search` looks for hosts without the lock, just as a loss study does. `start` then checks each of them under the lock.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal
from uuid import UUID

import numpy as np
from typing_extensions import TypedDict

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import hosts
from scheduler.actions.leases import lease_repair
from scheduler.actions.moves import moves
from scheduler.actions.planning import plans, previews
from scheduler.actors import Actor
from scheduler.engine import columns
from scheduler.engine.planning import emptying, relocation
from scheduler.engine.planning.emptying import Emptied
from scheduler.engine.planning.resumable import finished
from scheduler.engine.records import GUESTS
from scheduler.errors import Conflict, NotFound
from scheduler.inputs import Input
from scheduler.models import Move, Provider
from scheduler.queries.accounting import snapshots
from scheduler.queries.fleet import hosts as host_queries
from scheduler.queries.moves import movability
from scheduler.queries.planning.occupancy import Occupancy
from scheduler.queries.workloads import demands

MAX_GUESTS_OF_OTHER_HOSTS = 1000


class Evacuation(Input):
    is_off: Literal[True]
    """An admin's word that the host is off, so that no guest runs twice."""
    auto_confirm: bool = False


class Remark(TypedDict):
    id: UUID
    name: str
    reason: str


@dataclass
class EvacuationResult:
    moves: list[Move] = field(default_factory=list)
    left: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)


def search(actor: Actor, reference: str) -> Emptied | None:
    """None if there is no such host, or it is up. The write then refuses, or repeats its earlier reply."""
    actor.require_admin("evacuate")
    try:
        host = host_queries.find(actor, reference)
    except NotFound:
        return None
    if host.state == Provider.State.UP:
        return None
    host_id, close = str(host.id), relocation.down if host.state == Provider.State.DOWN else relocation.disabled
    fleet = Occupancy(finished(previews.with_hosts(snapshots.current(), [host_id], close)).snapshot)
    guests = finished(fleet.of([host_id], lost=True)).guests
    alone = finished(emptying.search(fleet.snapshot, guests))
    if not guests or not (others := finished(fleet.of(_other_dead_hosts(fleet, host_id), lost=True)).guests):
        return alone
    # When a rack is lost its hosts are evacuated in turn, so this one leaves the others the hosts that they need.
    together = finished(emptying.search(fleet.snapshot, [*guests, *others]))
    together.steps = [step for step in together.steps if step.guest.move_spec.host == host_id]
    together.stuck = alone.stuck
    return together if together.destinations.keys() == alone.destinations.keys() else alone


def _other_dead_hosts(fleet: Occupancy, host_id: str) -> list[str]:
    topology, guests = fleet.snapshot.topology, fleet.snapshot.used(GUESTS)
    slots = np.flatnonzero(topology.where(lambda state: state == "down", columns.attribute, "state") & (guests > 0))
    slots = slots[guests[slots].cumsum() <= MAX_GUESTS_OF_OTHER_HOSTS]
    return [each for slot in slots.tolist() if (each := topology.at(slot).id) != host_id]


def start(
    tx: Write, host: Provider, data: Evacuation, found: Emptied | None, only: Collection[str] | None = None
) -> EvacuationResult:
    """`found` comes from `search`. A guest that it does not know, or whose host has filled up, goes where it can.

    `only` has the ids of the requests to evacuate, if not all.
    """
    tx.actor.require_admin("evacuate")
    if host.state == Provider.State.UP:
        raise Conflict(movability.STILL_UP, code="move_refused")
    if host.state == Provider.State.UNMANAGED and (not host.disabled_by_admin or plans.is_disabled_by_drain(host)):
        # With no heartbeat to miss, it would go on getting work: at once, or when the drain is cancelled.
        hosts.update(tx, host, hosts.HostChange(enabled=False, disabled_reason="Evacuated"))
        # Leases get room first, as they do when a host goes down.
        lease_repair.repair_touched(tx)
    fleet = Occupancy(tx.snapshot)
    occupants = finished(fleet.of([str(host.id)], lost=True))
    rows = host.requests.select_related(*demands.RELATED, "host").order_by("sequence")
    requests = {str(each.id): each for each in rows if only is None or str(each.id) in only}
    guests = [guest for guest in occupants.guests if guest.id in requests]
    checked = finished(emptying.follow(fleet.snapshot, guests, found.destinations if found else {}))
    each, outcome = moves.NewMove(evacuate=True, auto_confirm=data.auto_confirm), EvacuationResult()
    for step in checked.steps:
        request = requests.pop(step.guest.id)
        outcome.moves.append(moves.start(tx, request, each, moves.Planned(step.destination)))
        outcome.notes += [Remark(id=request.id, name=request.name, reason=step.note)] if step.note else []
    reasons = {guest.id: reason for guest, reason in checked.stuck}
    if found and checked.destinations == found.destinations:
        reasons |= {guest.id: reason for guest, reason in found.stuck}
    for id, request in requests.items():
        reason = movability.why_not(request, "evacuate") or reasons[id]
        outcome.left.append(Remark(id=request.id, name=request.name, reason=reason))
    return outcome
