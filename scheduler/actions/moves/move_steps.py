"""A move's changes of status. Callers have checked who is asking, and that the step may follow."""

from scheduler import events
from scheduler.actions.accounting import reviews
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import move_records
from scheduler.actions.workloads import statuses
from scheduler.models import Move, MoveStatus, Order, Status
from scheduler.models.requests import STARTING


def change(
    tx: Write, move: Move, status: MoveStatus, reason: str | None = None, tenant_reason: str | None = None
) -> None:
    """Stores the move and its request, with an event for each end."""
    move_records.store(tx, move, status, reason, tenant_reason)
    statuses.announce(tx, move.request, events.REQUEST_MOVE)
    statuses.store(tx, [move.request])


def arrive(tx: Write, move: Move, *, confirmed: bool = False) -> None:
    """The leg is done, whichever way it went."""
    request = move.request
    rebuilt = move.kind == Move.Kind.EVACUATE and not move.arrived
    if rebuilt and (request.status == Status.ERROR or (move.by_agents and request.status in STARTING)):
        request.last_report = ""
        statuses.change(tx, request, Status.RUNNING)
    elif move.arrived and "rebuild" in move.before and request.status != Status.REQUESTED_DELETE:
        # It was evacuated during a rebuild, and only its old host knows how far that had got there.
        request.rebuild, request.last_report = move.before["rebuild"], ""
        statuses.change(tx, request, Status.DEPLOYING)
    move_records.cross(tx, move)
    if not move.arrived:
        change(tx, move, MoveStatus.FAILED if move.failing else MoveStatus.REVERTED)
    else:
        change(tx, move, MoveStatus.CONFIRMED if confirmed or move.auto_confirm else MoveStatus.AWAITING_CONFIRM)


def turn_back(tx: Write, move: Move, reason: str | None = None, tenant_reason: str | None = None) -> None:
    move.leg, move.handover, move.status_at = move.leg + 1, None, tx.now
    reviews.note_fresh(tx, Order.MOVE, move.id)
    change(tx, move, MoveStatus.MOVING, reason, tenant_reason)


def fail_leg(tx: Write, move: Move, cause: str) -> None:
    """The guest is where it was when the leg began."""
    if move.arrived:
        what, status = "The revert failed", MoveStatus.AWAITING_CONFIRM
    else:
        what, status = "The move failed", MoveStatus.FAILED
    change(tx, move, status, f"{what}: {cause}", f"{what}.")
