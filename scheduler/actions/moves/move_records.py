"""How a move's row, claims, quota and events are written, so that they never part."""

from datetime import datetime
from typing import Any
from uuid import UUID

from scheduler import events, redaction
from scheduler.actions.accounting import claims, quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.db import rows
from scheduler.engine.records import Allocation
from scheduler.models import Consumer, Decision, Flavor, Guest, Move, MoveStatus, Request
from scheduler.models.moves import OPEN
from scheduler.models.requests import STARTING
from scheduler.queries.moves import moves
from scheduler.queries.networks import wiring
from scheduler.queries.storage import disks

CONSUMER_TYPE = "MIGRATION"
_SIZE_FIELDS = (
    *("flavor_name", "flavor_resources", "flavor_specs", "own_resources", "resources"),
    *("literal_specs", "implied_specs", "off_leased_hosts"),
)


def end_of(request: Request, host_name: str, allocation: Allocation) -> dict[str, Any]:
    size = {field: getattr(request, field) for field in _SIZE_FIELDS}
    flavor_id = str(request.flavor_id) if request.flavor_id else None
    allocation = allocation | disks.root_claim(request, request.resources)
    return {"host": host_name, "allocation": allocation, "size": size, "flavor_id": flavor_id}


def cross(tx: Write, move: Move) -> None:
    """The guest is now at the other end, so the request and the move swap what they hold. `store` must follow."""
    request, consumer = move.request, Consumer.objects.get(id=move.request_id)
    move.arrived = not move.arrived
    for field, value in move.here["size"].items():
        setattr(request, field, value)
    request.flavor = Flavor.objects.filter(id=move.here["flavor_id"]).first()
    request.host_id = consumer.host_id = move.here_id
    consumer.generation += 1
    consumer.busy = request.status in STARTING
    holding = claims.Holding(consumer, move.here["allocation"], _end_of_claims(request), of=request)
    claims.replace(tx, release=[request.id], hold=[holding])
    if move.kind == Move.Kind.EVACUATE:
        Guest.objects.filter(request=request).update(address=None, power_action=None)


def store(
    tx: Write, move: Move, status: MoveStatus, reason: str | None = None, tenant_reason: str | None = None
) -> None:
    """The caller then announces and stores the request, which wakes the host at the request's end."""
    request = move.request
    if status != move.status:
        move.status, move.status_at, move.handover = status, tx.now, None
    if reason:
        move.reason, move.tenant_reason = reason, tenant_reason or reason
    claims.replace(tx, release=[move.id], hold=_other_end(move) if status in OPEN else [])
    request.move_id = move.id if status in OPEN else None
    if status not in OPEN and move.arrived and not move.in_place:
        decision = Decision(request=request, time=move.created_at, explanation=move.explanation)
        rows.upsert([decision], ["time", "explanation"])
    quotas.count_move(tx, move)
    revision = _announce(tx, move)
    if move._state.adding:
        move.sequence = revision
    move.save()


def _other_end(move: Move) -> list[claims.Holding]:
    request, allocation = move.request, moves.allocation_of(move)
    if not allocation:
        return []
    consumer = Consumer(
        id=move.id,
        kind=Consumer.Kind.MOVE,
        project=str(request.project_id),
        user=str(request.owner_id or request.owner),
        type=CONSUMER_TYPE,
        host_id=move.there_id,
        group_id=None if move.in_place else request.group_id,
        lease_id=request.lease_id,
        guest=not move.in_place,
        busy=move.status == MoveStatus.MOVING,
        plugs=None if move.in_place else wiring.plugs(request),
    )
    return [claims.Holding(consumer, allocation, _end_of_claims(request), of=request)]


def _end_of_claims(request: Request) -> datetime | None:
    """They keep the end of a lease that is over. Without it they would run into the next, and no report could land."""
    return Consumer.objects.get(id=request.id).ends_at if request.lease_id else request.ends_at


def _announce(tx: Write, move: Move) -> int:
    def name(host_id: UUID | None) -> str:
        return tx.snapshot.topology.provider(str(host_id)).name

    data = events.MoveData(
        id=move.id,
        request=move.request.name,
        request_id=move.request_id,
        kind=str(move.kind),
        status=str(move.status),
        leg=move.leg,
        source=name(move.source_id),
        destination=name(move.destination_id),
        reason=redaction.reason(move.reason, move.tenant_reason),
    )
    event = events.MOVE_CREATED if move._state.adding else events.MOVE_STATUS
    return tx.emit(event, data, project_id=move.request.project_id, host_id=move.there_id)


def open_move(request: Request) -> Move | None:
    """Its `request` is the very row given, so that changes to it are not lost."""
    if request.move_id is None:
        return None
    move = Move.objects.get(id=request.move_id)
    move.request = request
    return move
