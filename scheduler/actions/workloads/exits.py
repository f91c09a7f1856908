"""A guest that ended by itself. With `on_exit: release` its host removes it, and only that frees the room."""

from scheduler import events
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import releases, statuses
from scheduler.models import Guest, Request, Status
from scheduler.queries.fleet import unknown_guests


def record(tx: Write, request: Request, exit_code: int | None) -> None:
    """The caller stores the request."""
    before = {"status": request.status, "exit_code": None}
    request.exited_at, request.exit_code = tx.now, exit_code
    statuses.change(tx, request, Status.STOPPED)
    data = events.ExitData(**statuses.data_of(tx, request), exit_code=exit_code)
    request.revision = tx.emit(events.REQUEST_EXITED, data, project_id=request.project_id, host_id=request.host_id)
    tx.audit("request", request, before, {"status": request.status, "exit_code": exit_code}, "reported the exit of")
    release_if_finished(tx, request)


def release_if_finished(tx: Write, request: Request) -> None:
    """The caller stores the request. A review holds this delete, since a restored `on_exit` may be out of date."""
    if not (request.on_exit == "release" and request.exited_at and request.status == Status.STOPPED):
        return
    if Guest.objects.filter(request=request, power_action="start").exists() or unknown_guests.has_copy(request):
        return
    ended = "It ended by itself" if request.exit_code is None else f"It exited with code {request.exit_code}"
    reason = f"{ended}, and on_exit is release."
    request.preempt_at = None
    releases.order_removal(tx, request, reason)
    tx.audit("request", request, {"status": Status.STOPPED}, {"status": request.status, "reason": reason}, "released")
