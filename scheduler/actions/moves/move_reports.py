"""The hosts' side of a move, and the clock's. The leg's number tells a current report from a late one."""

from django.conf import settings

from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import heartbeats
from scheduler.actions.moves import move_records, move_steps
from scheduler.actors import SCHEDULER
from scheduler.agent.protocol import LegReport
from scheduler.errors import Conflict, Invalid
from scheduler.models import Move, MoveStatus, Order
from scheduler.queries.accounting import reviews, snapshots
from scheduler.queries.moves import legs, moves

_STEPS_BY_ROLE = {
    "receive": ("prepared", "arrived", "failed"),
    "send": ("sent", "failed"),
    "resize": ("arrived", "failed"),
    "rebuild": ("arrived", "failed"),
    "drop": ("cleared",),
}
# Keeps each hold of the lock short when many fall due together.
_PER_WRITE = 100


def report(tx: Write, move: Move, data: LegReport) -> Move:
    host_id, before = tx.actor.host_id, {"status": str(move.status)}
    if host_id is None:
        tx.actor.require_admin_or_service("report for a host")
    if data.step == "prepared" and data.handover is None:
        raise Invalid("A report of prepared needs a handover.", field="handover")
    said = [data.number, data.step, host_id and str(host_id)]
    # The sender's word may trail the receiver's, and then adds nothing.
    trailing = data.step == "sent" and any(heard[:2] == [data.number, "arrived"] for heard in move.heard)
    if said in move.heard or trailing:
        return move
    if objection := _objection(tx, move, data):
        raise Conflict(objection, code="stale_report")
    move.heard = [*move.heard, said]
    _take(tx, move, data)
    tx.audit("move", move, before, {"status": str(move.status)}, "reported")
    return move


def _objection(tx: Write, move: Move, data: LegReport) -> str | None:
    if move.status != MoveStatus.MOVING:
        return f"The move is {move.status}."
    if legs.is_held(tx.ledger, move):
        return "The ledger was restored while the move was under way, so it waits for an admin's review."
    if data.number != move.leg:
        return f"The report is for leg {data.number}, and the move is on leg {move.leg}."
    if not move.by_agents:
        fits = tx.actor.host_id is None and data.step in ("arrived", "failed")
        return None if fits else "No agent carries out this move. Its automation reports arrived or failed."
    role = legs.role_of(move, tx.actor.host_id)
    if data.step not in _STEPS_BY_ROLE.get(role or "", ()):
        return f"Only the agent whose part it is may report {data.step}."
    if data.step in ("sent", "arrived") and legs.is_unstarted(move):
        return "The receiving host is not prepared yet."
    # From the handover on, only the sender can know that the guest has stayed with it.
    if data.step == "failed" and move.handover is not None and (role == "receive" or legs.was_sent(move)):
        return "The guest is past the point where this could fail."
    return None


def _take(tx: Write, move: Move, data: LegReport) -> None:
    reporter = tx.snapshot.topology.provider(str(tx.actor.host_id)).name if tx.actor.host_id else tx.actor.name
    cause = f"{reporter} reports: {data.reason or 'no reason given'}"
    if data.step == "failed":
        move_steps.fail_leg(tx, move, cause)
    elif data.step in ("prepared", "sent"):
        move.handover = data.handover if data.step == "prepared" else move.handover
        move_steps.change(tx, move, MoveStatus.MOVING)
    elif data.reason and not move.arrived and legs.role_of(move, tx.actor.host_id) == "receive":
        move.failing, trouble = True, "The guest could not take its new size"
        move_records.cross(tx, move)
        move_steps.turn_back(tx, move, f"{trouble}. {cause}", f"{trouble}.")
    else:
        move_steps.arrive(tx, move)


def time_out_unstarted() -> None:
    """Only a leg in which nothing has moved yet. Any other waits for the agents, or for an admin to abandon it."""
    cause = f"the receiving host was not ready within {settings.DEPLOY_TIMEOUT_SECONDS:g} seconds."
    while _overdue():
        with ledger.write(SCHEDULER) as tx:
            for move in _overdue()[:_PER_WRITE]:
                move_steps.fail_leg(tx, move, cause)
                tx.audit("move", move, {"status": MoveStatus.MOVING}, {"status": move.status}, "timed out")


def _overdue() -> list[Move]:
    waiting = moves.rows().filter(status=MoveStatus.MOVING, by_agents=True, handover__isnull=True)
    start = waiting.exists() and heartbeats.listened_since(settings.DEPLOY_TIMEOUT_SECONDS)
    if not start:
        return []
    late = waiting.filter(status_at__lt=start).exclude(reviews.held(snapshots.head(), Order.MOVE))
    return list(filter(legs.is_unstarted, late))
