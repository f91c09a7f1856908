"""The guests of a silent host, sorted by what its failover can do for them."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Q

from scheduler.models import Failover, Move, MoveStatus, Request
from scheduler.models.moves import OPEN
from scheduler.queries.moves import legs, moves
from scheduler.queries.recovery import eligibility

MAX_FAILED_RESTARTS = 10
NOTHING_TO_RESTART = "It has no guest that would be restarted, so it is not powered off."
AT_EITHER_END = "It was migrating, and may be at either end. It waits for the other host's word, or for an admin."
GAVE_UP = f"{MAX_FAILED_RESTARTS} restarts of it have failed. Tell the failover to proceed once the cause is mended."


@dataclass
class Casualties:
    to_restart: list[Request] = field(default_factory=list)
    """The highest priority first."""
    moves_to_end: list[Move] = field(default_factory=list)
    """They wait for the host, and can be ended once it is off."""
    on_their_way: list[Request] = field(default_factory=list)
    stranded: list[tuple[Request, str]] = field(default_factory=list)
    left: list[tuple[Request, str]] = field(default_factory=list)
    failed_at: dict[UUID, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By request: the hosts on which a restart has failed."""


def hosts_with_work(host_ids: Collection[UUID | None]) -> set[UUID | None]:
    """Those that have a guest to restart, or that one is moving to."""
    here = Request.objects.filter(host_id__in=host_ids, ha=True).select_related("guest")
    touching = Q(source_id__in=host_ids) | Q(destination_id__in=host_ids)
    moving = Move.objects.filter(touching, legs.UNDER_WAY, request__ha=True).select_related("request__guest")
    found = {request.host_id for request in here if not eligibility.why_left(request)}
    return found | {move.there_id for move in moving if not eligibility.why_left(move.request)}


def of(failover: Failover) -> Casualties:
    assert failover.host_id
    found, host_id = Casualties(), failover.host_id
    failed = Move.objects.filter(source_id=host_id, kind=Move.Kind.EVACUATE, status=MoveStatus.FAILED)
    failed = failed.filter(sequence__gt=max(failover.sequence, failover.approved_revision))
    for request_id, destination_id in failed.values_list("request_id", "destination_id"):
        found.failed_at[request_id].append(str(destination_id))
    moving = {move.request_id: move for move in moves.rows().filter(moves.touching(host_id), status__in=OPEN)}
    requests = Request.objects.filter(Q(host_id=host_id) | Q(id__in=moving)).select_related("guest")
    for request in requests.order_by("-priority", "sequence"):
        move, reason = moving.get(request.id), eligibility.why_left(request)
        if request.host_id != host_id:
            is_coming = move and not reason and move.status == MoveStatus.MOVING and move.by_agents
            if move and is_coming and _is_certain(move, host_id):
                found.moves_to_end.append(move)
            elif is_coming:
                found.stranded.append((request, AT_EITHER_END))
        elif move and move.kind == Move.Kind.EVACUATE and move.source_id == host_id:
            found.on_their_way.append(request)
        elif reason:
            found.left.append((request, reason))
        elif move and (move.status == MoveStatus.AWAITING_CONFIRM or _is_certain(move, host_id)):
            found.moves_to_end.append(move)
        elif move:
            found.stranded.append((request, AT_EITHER_END))
        elif len(found.failed_at[request.id]) >= MAX_FAILED_RESTARTS:
            found.stranded.append((request, GAVE_UP))
        else:
            found.to_restart.append(request)
    return found


def _is_certain(move: Move, host_id: UUID) -> bool:
    """Whether the ledger knows where the guest is, given that this host is off."""
    role = legs.role_of(move, host_id)
    if role in ("send", "receive"):
        return legs.is_unstarted(move) or (role == "receive" and legs.was_sent(move))
    return role in ("resize", "rebuild", "drop")
