from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import ledger, write_limits
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import requests, statuses
from scheduler.actions.workloads.admission import RequestChange
from scheduler.actors import SCHEDULER
from scheduler.errors import Conflict
from scheduler.inputs import Input, parse
from scheduler.models import Lease, Request, Status
from scheduler.queries.leases import leases
from scheduler.queries.teams import lifetimes
from scheduler.queries.workloads import demands
from scheduler.request_options import Seconds

_PER_WRITE = 100


class Extension(Input):
    seconds: Seconds | None = None
    """It is cut down to the project's `max_lifetime`. By default all that this allows, or with none a week."""


def extend(tx: Write, request: Request, data: Extension) -> Request:
    tx.actor.require_member(request.project_id)
    if request.expires_at is None:
        raise Conflict(f"{request.name} does not expire.", code="no_expiry")
    if (later := lifetimes.extended(request, tx.now, data.seconds)) is None:
        raise Conflict(f"{request.name} has all the time that its project allows.", code="lifetime_too_long")
    return requests.update(tx, request, parse(RequestChange, {"expires_at": later}))


def follow_lease_start(tx: Write, lease: Lease, old_start: datetime) -> None:
    """The lifetimes of its requests count from its start, so the default moves with it and the ceiling binds anew."""
    if lease.project.max_lifetime is None or lease.start == old_start:
        return
    drawing = leases.undeleted_requests(lease).exclude(expires_at=None)
    write_limits.count_requests(tx, drawing, f"Moving lease {lease.name}")
    old_default = old_start + timedelta(seconds=lease.project.max_lifetime)
    for request in drawing.select_related(*demands.RELATED):
        latest = lifetimes.ceiling(request, tx.now)
        if latest and request.expires_at and (request.expires_at > latest or request.expires_at == old_default):
            requests.update(tx, request, RequestChange(expires_at=latest))


def warn_of_expiries() -> None:
    while _due().exists():
        with ledger.write(SCHEDULER) as tx:
            due = list(_due().select_related(*demands.RELATED)[:_PER_WRITE])
            for request in due:
                _warn(tx, request)
            statuses.store(tx, due, only=["warn_at"])


def _due() -> QuerySet[Request]:
    return Request.objects.filter(warn_at__lte=timezone.now())


def _warn(tx: Write, request: Request) -> None:
    request.warn_at, end = None, request.expires_at
    is_ending = request.status in (Status.REQUESTED_DELETE, Status.DELETED)
    if end and end > tx.now and not is_ending and (request.host_id or request.status != Status.ERROR):
        request.warn_at = lifetimes.next_warning(end, tx.now)
        data = events.ExpiryData(**statuses.data_of(tx, request), expires_at=end)
        request.revision = tx.emit(events.REQUEST_EXPIRING, data, project_id=request.project_id)
