"""Everything off a dead host at once. A guest that fits nowhere does not hold up the others."""

from dataclasses import dataclass, field
from typing import Literal

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import hosts
from scheduler.actions.moves import moves
from scheduler.errors import Conflict
from scheduler.inputs import Input
from scheduler.models import Move, Provider
from scheduler.queries.moves import movability
from scheduler.queries.workloads import demands


class Evacuation(Input):
    is_off: Literal[True]
    """An admin's word that the host is off, so that no guest runs twice."""
    auto_confirm: bool = False


@dataclass
class EvacuationResult:
    moves: list[Move] = field(default_factory=list)
    left: list[dict[str, object]] = field(default_factory=list)
    """The `id`, `name` and `reason` of each request that stays."""


def start(tx: Write, host: Provider, data: Evacuation) -> EvacuationResult:
    tx.actor.require_admin("evacuate")
    if host.state == Provider.State.UP:
        raise Conflict(movability.STILL_UP, code="move_refused")
    if host.state == Provider.State.UNMANAGED and not host.disabled_by_admin:
        # With no heartbeat to miss, it would go on getting work.
        hosts.update(tx, host, hosts.HostChange(enabled=False, disabled_reason="Evacuated"))
    each, outcome = moves.NewMove(evacuate=True, auto_confirm=data.auto_confirm), EvacuationResult()
    guests = host.requests.select_related(*demands.RELATED, "host").order_by("sequence")
    # The largest go first, while there are still large gaps.
    for request in sorted(guests, key=lambda request: -request.resources.get("MEMORY_MB", 0)):
        if reason := movability.why_not(request, "evacuate") or moves.explain(tx.actor, request, each)["reason"]:
            outcome.left.append({"id": request.id, "name": request.name, "reason": reason})
        else:
            outcome.moves.append(moves.start(tx, request, each))
    return outcome
