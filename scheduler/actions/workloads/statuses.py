"""How a request's row and its events are written, so that the two never part."""

from collections.abc import Sequence
from uuid import UUID

from scheduler import events, redaction
from scheduler.actions.accounting import claims, quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import move_records
from scheduler.db import rows
from scheduler.models import Request, Status
from scheduler.models.requests import PENDING
from scheduler.queries.accounting.projects import counts_against_quota
from scheduler.queries.workloads import demands

_FIELDS = [field.name for field in Request._meta.concrete_fields if not field.primary_key]
_STATUS_FIELDS = ["status", "status_at", "reason", "tenant_reason", "revision", "shape"]


def change(
    tx: Write,
    request: Request,
    status: Status,
    reason: str | None = None,
    tenant_reason: str | None = None,
    *,
    left_host: UUID | None = None,
) -> None:
    """Set the status and emit its event; `store` must follow. Tenants read `reason` unless given one of their own."""
    if status != request.status:
        request.status, request.status_at = status, tx.now
    request.reason, request.tenant_reason = reason, tenant_reason or reason
    tx.queued_work |= status == Status.REQUESTED_NEW
    announce(tx, request, events.REQUEST_STATUS, left_host=left_host)


def announce(
    tx: Write, request: Request, event: events.EventType[events.RequestData], *, left_host: UUID | None = None
) -> None:
    data = events.RequestData(
        id=request.id,
        name=request.name,
        project=request.project.name,
        status=str(request.status),
        host=tx.snapshot.topology.provider(str(request.host_id)).name if request.host_id else None,
        attempt=request.attempt,
        reason=redaction.reason(request.reason, request.tenant_reason),
    )
    request.revision = tx.emit(event, data, project_id=request.project_id, host_id=request.host_id or left_host)


def let_go(
    tx: Write, request: Request, status: Status, reason: str | None = None, tenant_reason: str | None = None
) -> None:
    """Release the claim, if there is one, and store the request with a status that holds none."""
    counted, host_id = counts_against_quota(request), request.host_id
    if host_id:
        move_records.end_with_request(tx, request)
        claims.replace(tx, release=[request.id])
        request.host = None
    change(tx, request, status, reason, tenant_reason, left_host=host_id)
    if counted and not counts_against_quota(request):
        quotas.refund(tx, [request])
    store([request])


def store(requests: Sequence[Request], *, only: Sequence[str] | None = None) -> None:
    """`only` names all that changed in these stored rows, besides what `change` sets."""
    for request in requests:
        request.shape = demands.shape(request) if request.status in PENDING else ""
    if only is not None:
        rows.update(requests, [*_STATUS_FIELDS, *only])
    elif all(request._state.adding for request in requests):
        rows.insert(requests)
    else:
        rows.upsert(requests, _FIELDS)
