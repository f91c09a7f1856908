"""A request gives up all that it holds: when it is deleted, and when a deploy fails."""

from scheduler import events
from scheduler.actions.accounting import claims
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import move_records, move_steps
from scheduler.actions.networks import interfaces
from scheduler.actions.storage import attachments, request_disks
from scheduler.actions.workloads import statuses
from scheduler.models import MoveStatus, Request, Status
from scheduler.queries.moves import legs

_OF_ONE_LIFE = {
    *("id", "status", "reason", "tenant_reason", "revision", "counted", "scheduled_at"),
    *("attempt", "failed_hosts", "last_report", "exited_at", "exit_code"),
    *("rebuild", "adopted", "delete_disks"),
}


def order_removal(tx: Write, request: Request, reason: str | None) -> None:
    """The claim stays until the host reports DELETED, and `reports.report` releases it. The caller stores the row."""
    # A leg that has started must run to its end, unless a review keeps it from going on.
    if (move := move_records.open_move(request)) and (legs.is_unstarted(move) or legs.is_held(tx.ledger, move)):
        move_steps.fail_leg(tx, move, "the request is being deleted.")
    statuses.change(tx, request, Status.REQUESTED_DELETE, reason)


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
        if request.networks:
            interfaces.take_back(tx, [request.id], [request.id])
        if status != Status.REQUESTED_NEW:
            request_disks.leave_root_disk(tx, request)
    if request.batch:
        tx.retry_waiting()  # The rest of its batch may fit without it.
    again = status == Status.DELETED and request.preempt_at and request.requeue and not request.exited_at
    request.host, request.off_leased_hosts = None, False
    request.runs_until = request.preempt_at = request.preempted_for = None
    statuses.change(tx, request, status, reason, tenant_reason, left_host=host_id)
    if again and (request.expires_at is None or request.expires_at > tx.now):
        _submit_again(tx, request)


def _submit_again(tx: Write, preempted: Request) -> None:
    """A new request takes over its name and its place in the queue."""
    asked = {field.attname: getattr(preempted, field.attname) for field in Request._meta.fields}
    request = Request.new(**{name: value for name, value in asked.items() if name not in _OF_ONE_LIFE})
    request.queued_at, request.created_at, request.status_at = (
        preempted.queued_at or preempted.created_at,
        tx.now,
        tx.now,
    )
    preempted.sequence = preempted.revision
    statuses.store(tx, [preempted])
    statuses.announce(tx, request, events.REQUEST_CREATED)
    tx.audit("request", request, {"follows": None}, {"follows": preempted.id}, "requeued")
    statuses.store(tx, [request])
    if request.volume_pools:
        attachments.pass_on(preempted, request)
    tx.queued_work = True
