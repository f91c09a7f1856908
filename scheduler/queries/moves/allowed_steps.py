"""Who may confirm, revert or abandon a move, and when. Actions raise these refusals, and pages show their buttons."""

from collections.abc import Callable

from scheduler.actors import SERVICE, Actor
from scheduler.engine.rules.moves import sharing_a_pool
from scheduler.errors import Conflict, Refusal
from scheduler.models import Move, MoveStatus, Provider, Status
from scheduler.models.moves import OPEN
from scheduler.queries.accounting import snapshots
from scheduler.queries.fleet import unknown_guests
from scheduler.queries.moves import legs

_REPEATS = {"confirm": MoveStatus.CONFIRMED, "revert": MoveStatus.REVERTED}


def require(actor: Actor, move: Move, doing: str) -> None:
    """A repeat passes, and the action then changes nothing."""
    if doing == "abandon" or move.kind == Move.Kind.EVACUATE:
        (actor.require_admin if move.by_agents else actor.require_admin_or_service)(f"{doing} this move")
    elif not move.by_agents and (doing == "revert" or move.status == MoveStatus.MOVING):
        # Either frees an end at once, and only whoever does the work knows that it is empty.
        actor.require_admin_or_service(f"{doing} a move that no agent carries out")
    elif move.by_agents or actor.role != SERVICE:
        actor.require_member(move.request.project_id)
    if move.status not in OPEN and move.status != _REPEATS.get(doing):
        raise Conflict(f"The move has ended as {move.status}.", code="move_ended")
    if move.status in OPEN and (reason := _OBSTACLES[doing](move)):
        raise Conflict(reason, code="move_refused")


def open_to(actor: Actor, move: Move) -> list[str]:
    """The steps that would be taken now, and would change something."""
    if move.status not in OPEN:
        return []
    going_back = move.status == MoveStatus.MOVING and move.arrived
    return [doing for doing in _OBSTACLES if _passes(actor, move, doing) and not (doing == "revert" and going_back)]


def _passes(actor: Actor, move: Move, doing: str) -> bool:
    try:
        require(actor, move, doing)
    except Refusal:
        return False
    return True


def _why_no_confirm(move: Move) -> str | None:
    if move.status == MoveStatus.MOVING and move.by_agents:
        return "The guest is on its way back." if move.arrived else "The guest has not arrived yet."
    return None


def _why_no_revert(move: Move) -> str | None:
    if not move.by_agents:
        return None
    if move.status == MoveStatus.MOVING:
        can = move.arrived or legs.is_unstarted(move)
        return None if can else "The hosts are at work on it. It can be reverted once the guest has arrived."
    if move.request.status == Status.REQUESTED_DELETE:
        return f"{move.request.name} is being deleted."
    if unknown_guests.has_copy(move.request):
        return unknown_guests.HAS_COPY
    if _silent_workers(move):
        return "A host that it needs is down."
    topology = snapshots.current().topology
    can_go_live = sharing_a_pool(topology, topology.provider(str(move.here_id)))[topology.slots[str(move.there_id)]]
    if move.kind != Move.Kind.EVACUATE and move.request.status != Status.STOPPED and not can_go_live:
        return "Its old host is in another migration pool. Stop the guest first."
    return None


def _why_no_abandon(move: Move) -> str | None:
    if move.status != MoveStatus.MOVING or not move.by_agents:
        return "No agent is at work on it. Confirm or revert it."
    return None if _silent_workers(move) else "The hosts at work on it are up, so their word must decide."


def _silent_workers(move: Move) -> bool:
    workers = [move.destination] if move.kind == Move.Kind.EVACUATE else [move.source, move.destination]
    return any(host and host.state != Provider.State.UP for host in workers)


_OBSTACLES: dict[str, Callable[[Move], str | None]] = {
    "confirm": _why_no_confirm,
    "revert": _why_no_revert,
    "abandon": _why_no_abandon,
}
