"""A move as the agents see it: each host's part in the present leg."""

from collections.abc import Collection
from uuid import UUID

from django.db.models import Q

from scheduler.agent.protocol import Holding, Leg, Role
from scheduler.db.chunks import chunked
from scheduler.models import Guest, Ledger, Move, MoveStatus, Order, Status
from scheduler.models.moves import OPEN
from scheduler.queries.accounting import reviews
from scheduler.queries.moves import moves

DISK = "DISK_GB"
UNDER_WAY = Q(status=MoveStatus.MOVING, by_agents=True)
"""The moves that agents are at work on."""


def role_of(move: Move, host_id: UUID | None) -> Role | None:
    evacuation = move.kind == Move.Kind.EVACUATE
    if move.status not in OPEN or host_id not in (move.source_id, move.destination_id):
        return None
    if evacuation and host_id == move.source_id:
        return "hold"
    if move.status != MoveStatus.MOVING or not move.by_agents:
        return None
    if evacuation:
        return "drop" if move.arrived else "rebuild"
    if move.in_place:
        return "resize"
    return "send" if host_id == move.here_id else "receive"


def is_unstarted(move: Move) -> bool:
    """Whether the leg can be called off. Until the receiver's handover is stored, the sender does nothing."""
    return role_of(move, move.there_id) == "receive" and move.handover is None


def is_held(ledger: Ledger, move: Move) -> bool:
    return move.status == MoveStatus.MOVING and move.by_agents and reviews.is_held(ledger, Order.MOVE, move)


def was_sent(move: Move) -> bool:
    return any(number == move.leg and step == "sent" for number, step, _ in move.heard)


def for_host(host_id: UUID) -> dict[UUID, tuple[Leg | None, dict[str, int]]]:
    """By request: the host's leg, if it has one, and the size that the guest must have there."""
    found = {}
    for move in Move.objects.filter(moves.touching(host_id), status__in=OPEN).defer("explanation"):
        role = role_of(move, host_id)
        if role or host_id == move.here_id:
            leg = Leg(move=move.id, number=move.leg, role=role, handover=move.handover) if role else None
            found[move.request_id] = leg, _size(move, role)
    return found


def _size(move: Move, role: Role | None) -> dict[str, int]:
    old, new = move.before["size"]["resources"], move.after["size"]["resources"]
    if role == "hold":
        return old
    if move.kind == Move.Kind.EVACUATE:
        # A root disk in a pool is the same one after a revert, so it too grows only once the move is confirmed.
        return new | {DISK: old[DISK]} if new.get(DISK) != old.get(DISK) and move.request.root_pool_id else new
    here, there = move.here["size"]["resources"], move.there["size"]["resources"]
    if role == "send":
        # The guest must fit the claim at both ends while it travels, so it shrinks first and grows afterwards.
        size = {name: min(amount, there.get(name, amount)) for name, amount in here.items()}
    else:
        size = dict(there if role else here)
    if DISK in old and DISK in new:
        # Most disks cannot shrink again, so one grows only once the move is confirmed.
        size[DISK] = min(size[DISK], old[DISK])
    return size


def left_behind(host_id: UUID, strays: Collection[Holding]) -> set[UUID]:
    """The guests whose leaving this host the ledger can account for. A move that it never saw means a restore."""
    return {guest for some in chunked(strays) for guest in _left_behind(host_id, some)}


def _left_behind(host_id: UUID, strays: Collection[Holding]) -> set[UUID]:
    ids = [holding.id for holding in strays]
    known = Move.objects.filter(moves.touching(host_id), request_id__in=ids)
    # If the guest is missing where an abandoned move left it, this copy may be the only one.
    known = known.exclude(status=MoveStatus.FAILED, request__status=Status.ERROR)
    requests = dict(known.values_list("id", "request_id"))
    moved = set(requests.values())
    adopted = {None, *Guest.objects.filter(request_id__in=ids).values_list("adopted_move", flat=True)}
    return {each.id for each in strays if (each.id in moved if each.move in adopted else each.move in requests)}
