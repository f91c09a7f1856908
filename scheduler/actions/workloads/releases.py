"""A request gives up all that it holds: when it is deleted, and when a deploy fails."""

from scheduler.actions.accounting import claims
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import move_records
from scheduler.actions.workloads import statuses
from scheduler.models import MoveStatus, Request, Status


def release(
    tx: Write, request: Request, status: Status, reason: str | None = None, tenant_reason: str | None = None
) -> None:
    """The caller has the host's word, or an admin's, that no guest uses the room. `status` must hold no claim."""
    release_unstored(tx, request, status, reason, tenant_reason)
    statuses.store(tx, [request])


def release_unstored(
    tx: Write, request: Request, status: Status, reason: str | None = None, tenant_reason: str | None = None
) -> None:
    """For a caller that stores many rows at once."""
    if move := move_records.open_move(request):
        if move.status == MoveStatus.AWAITING_CONFIRM:
            move_records.store(tx, move, MoveStatus.CONFIRMED)
        else:
            move_records.store(
                tx, move, MoveStatus.FAILED, "The request gave up its claim before the move was finished."
            )
    if host_id := request.host_id:
        claims.replace(tx, release=[request.id])
    if request.batch:
        tx.retry_waiting()  # The rest of its batch may fit without it.
    request.host, request.off_leased_hosts = None, False
    statuses.change(tx, request, status, reason, tenant_reason, left_host=host_id)
