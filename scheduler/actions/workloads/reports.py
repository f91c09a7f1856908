"""The host's side of a request's life. `attempt` tells a current report from a late one."""

from typing import Annotated, Literal

from pydantic import Field

from scheduler.actions.accounting import claims
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.recovery import crashes
from scheduler.actions.workloads import exits, rebuilds, releases, statuses
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Amount, Input, LongText
from scheduler.models import Provider, Request, Status
from scheduler.models.requests import STARTING
from scheduler.queries import lookup
from scheduler.queries.workloads import demands

MAX_ATTEMPTS = 3
MAX_REASON = 2000
MAY_FOLLOW = {
    Status.DEPLOYING: {Status.SCHEDULED_DEPLOY},
    Status.RUNNING: {*STARTING, Status.STOPPED},
    Status.STOPPED: {Status.RUNNING},
    Status.ERROR: {*STARTING, Status.RUNNING, Status.STOPPED},
    Status.DELETED: {Status.REQUESTED_DELETE},
}


class Report(Input):
    status: Literal["DEPLOYING", "RUNNING", "STOPPED", "ERROR", "DELETED"]
    attempt: Amount
    reason: LongText | None = None
    """For ERROR or STOPPED. Only admins read it, since it may name the host."""
    for_tenant: bool = False
    """The reason says nothing of the host, and the request's owner should read it too."""
    untouched: bool = False
    """With ERROR during a rebuild: the old guest is as it was."""
    exited: bool = False
    """With STOPPED: the guest ended by itself, and nobody stopped it. An `exit_code` implies this."""
    exit_code: Annotated[int, Field(strict=True, ge=-(2**31), lt=2**31)] | None = None


def report_as_agent(tx: Write, reference: str, data: Report) -> dict[str, object]:
    """The request may have left the agent's host by now, so the answer tells nothing else about it."""
    request_id = lookup.as_uuid(reference)
    request = (
        Request.objects.select_related(*demands.RELATED, "host").filter(id=request_id).first() if request_id else None
    )
    if request is None or not (request.host_id == tx.actor.host_id or _is_repeat(request, data, _said(tx, data))):
        raise Conflict("The request holds no claim on this host.", code="stale_report")
    report(tx, request, data)
    return {"status": data.status, "attempt": data.attempt}


def _said(tx: Write, data: Report) -> str:
    return f"{data.attempt}:{data.status}:{tx.actor.host_id.hex[:16] if tx.actor.host_id else ''}"


def report(tx: Write, request: Request, data: Report) -> Request:
    if tx.actor.host_id is None:
        tx.actor.require_admin_or_service("report for a host")
    status, before, said = Status(data.status), request.status, _said(tx, data)
    exited = data.exited or data.exit_code is not None
    if exited and status != Status.STOPPED:
        raise Invalid("Only a report of STOPPED can tell of an exit.", field="exited" if data.exited else "exit_code")
    if data.untouched and status != Status.ERROR:
        raise Invalid("Only a report of ERROR can say that a rebuild left the guest untouched.", field="untouched")
    if data.untouched and not request.rebuild and data.attempt == request.attempt:
        return request
    is_known = _is_repeat(request, data, said) or (status, data.attempt) == (before, request.attempt)
    if is_known and not (exited and before == Status.STOPPED and not request.exited_at):
        return request
    _require_current(tx, request, status, data.attempt)
    request.last_report = said
    if exited and not request.rebuild:
        exits.record(tx, request, data.exit_code)
        crashes.note_report(tx, request, in_good_order=not data.exit_code)
        statuses.store(tx, [request])
        return request
    cause = (data.reason or "no reason given")[:MAX_REASON]
    if status == Status.DELETED:
        releases.release(tx, request, status, request.reason, request.tenant_reason)
    elif request.rebuild:
        _end_rebuild(tx, request, data, cause)
    elif status == Status.ERROR and before in STARTING:
        fail_deploy(tx, request, cause, for_tenant=data.for_tenant)
    else:
        if status == Status.RUNNING and before in STARTING:
            claims.set_presence(tx, request.id, busy=False)
        if status == Status.ERROR or (status == Status.STOPPED and data.reason):
            for_tenant = cause if data.for_tenant else "The host reported an error."
            statuses.change(tx, request, status, f"{request.host} reports: {cause}", for_tenant)
        else:
            statuses.change(tx, request, status)
        if before not in STARTING:
            # A job that stopped for a reason of its host's may have finished.
            crashes.note_report(tx, request, in_good_order=request.on_exit == "release" and bool(data.reason))
        statuses.store(tx, [request])
    tx.audit("request", request, {"status": before}, {"status": request.status}, "reported")
    return request


def _end_rebuild(tx: Write, request: Request, data: Report, cause: str) -> None:
    if data.status != Status.ERROR:
        rebuilds.finish(tx, request, Status(data.status))
        return
    failed = f"The rebuild failed, and the old guest is {'as it was' if data.untouched else 'gone'}."
    reasons = f"{failed} {request.host} reports: {cause}", f"{failed} {cause}" if data.for_tenant else failed
    if data.untouched:
        rebuilds.call_off(tx, request, *reasons)
    else:
        rebuilds.finish(tx, request, Status.ERROR, *reasons)


def _is_repeat(request: Request, data: Report, said: str) -> bool:
    # A 200 for DEPLOYING is leave to start the guest, so it holds only while that is still the status.
    return request.last_report == said and (data.status != Status.DEPLOYING or request.status == data.status)


def _require_current(tx: Write, request: Request, status: Status, attempt: int) -> None:
    if attempt != request.attempt:
        message = f"The report is for attempt {attempt}, and {request.name} is on attempt {request.attempt}."
    elif not request.host or tx.actor.host_id not in (None, request.host_id):
        message = f"{request.name} is {request.status} and holds no claim there."
    elif request.status not in {status, *MAY_FOLLOW[status]} and not (request.rebuild and status == Status.STOPPED):
        message = f"{request.name} is {request.status}, which {status} cannot follow."
    elif (request.status, status) == (Status.SCHEDULED_DEPLOY, Status.RUNNING) and (
        request.host.state != Provider.State.UNMANAGED
    ):
        message = f"{request.host.name} has an agent, so DEPLOYING must be reported first."
    else:
        return
    raise Conflict(message, code="stale_report")


def fail_deploy(tx: Write, request: Request, cause: str, *, for_tenant: bool = False) -> None:
    """Release the claim and try again, on another host if one fits. Also for a deploy that timed out."""
    failed = f"Attempt {request.attempt} of {MAX_ATTEMPTS} failed"
    reasons = f"{failed} on {request.host}: {cause}", f"{failed}: {cause}" if for_tenant else f"{failed}."
    request.failed_hosts = [*request.failed_hosts, str(request.host_id)]
    if len(request.failed_hosts) >= MAX_ATTEMPTS:
        releases.release(tx, request, Status.ERROR, *reasons)
    else:
        request.attempt += 1
        releases.release(tx, request, Status.REQUESTED_NEW, *reasons)
