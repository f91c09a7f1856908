"""How a request's row, its events and its part of the quota are written, so that they never part."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID

from scheduler import events, redaction
from scheduler.actions.accounting import quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.db import rows
from scheduler.models import Request, Status
from scheduler.models.requests import PENDING
from scheduler.queries.workloads import demands

_FIELDS = [column.name for column in Request._meta.concrete_fields if not column.primary_key]
_STATUS_FIELDS = ["status", "status_at", "reason", "tenant_reason", "revision", "shape", "counted"]


@dataclass
class WithVolumes:
    """The requests of this write whose volumes may have to follow them."""

    request_ids: set[UUID] = field(default_factory=set)


@dataclass
class Deleted:
    """The requests and batches of this write that may have had an approval pending."""

    subject_ids: set[UUID] = field(default_factory=set)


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
    may_be_asked_for = request.status == Status.PENDING_APPROVAL or request.host_id or left_host
    if status in (Status.REQUESTED_DELETE, Status.DELETED) and may_be_asked_for:
        tx.notes(Deleted).subject_ids.add(request.unit_id)
    if status != request.status:
        request.status, request.status_at = status, tx.now
    if status != Status.DEPLOYING:
        request.rebuild = None
    if status == Status.RUNNING:
        request.exited_at = request.exit_code = None
    request.reason, request.tenant_reason = reason, tenant_reason or reason
    tx.queued_work |= status == Status.REQUESTED_NEW
    announce(tx, request, events.REQUEST_STATUS, left_host=left_host)


def announce(
    tx: Write, request: Request, event: events.EventType[events.RequestData], *, left_host: UUID | None = None
) -> None:
    host_id = request.host_id or left_host
    request.revision = tx.emit(event, data_of(tx, request), project_id=request.project_id, host_id=host_id)


def data_of(tx: Write, request: Request) -> events.RequestData:
    return events.RequestData(
        id=request.id,
        name=request.name,
        project=request.project.name,
        status=str(request.status),
        host=tx.snapshot.topology.provider(str(request.host_id)).name if request.host_id else None,
        attempt=request.attempt,
        reason=redaction.reason(request.reason, request.tenant_reason),
    )


def store(tx: Write, requests: Sequence[Request], *, only: Sequence[str] | None = None) -> None:
    """`only` names all that changed in these stored rows, besides what `change` sets."""
    for request in requests:
        request.shape = demands.shape(request) if request.status in PENDING else ""
        quotas.count_request(tx, request)
        if request.volume_pools:
            tx.notes(WithVolumes).request_ids.add(request.id)
    if only is not None:
        rows.update(requests, [*_STATUS_FIELDS, *only])
    elif all(request._state.adding for request in requests):
        rows.insert(requests)
    else:
        rows.upsert(requests, _FIELDS)
