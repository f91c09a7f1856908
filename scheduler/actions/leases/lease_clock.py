"""What the passing of time does to leases. The engine has no clock, so time moves for it only here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import claims, clock_jumps, ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.leases import lease_mending, lease_records
from scheduler.actions.leases.lease_guard import LeaseNotes
from scheduler.actions.leases.lease_mending import confined
from scheduler.actions.teams import approval_records
from scheduler.actions.workloads import requests, statuses
from scheduler.actors import SCHEDULER
from scheduler.db.chunks import chunked
from scheduler.db.prepared import Prepared
from scheduler.models import Consumer, Lease, Ledger, Order, Request
from scheduler.models.leases import LIVE
from scheduler.queries.accounting import records, reviews, snapshots
from scheduler.queries.leases import leases
from scheduler.queries.workloads import demands

LEASES_PER_WRITE = 50
REQUESTS_PER_WRITE = 1000
_LONG_AGO = records.time_of(0)
_NEXT_DUE = Prepared(
    lambda time: Lease.objects.filter(due_at__gte=time).order_by("due_at").values_list("due_at")[:1], _LONG_AGO
)


def advance() -> None:
    """One query when there are no leases, and no lock unless something is due."""
    now, next_due = timezone.now(), next((due for (due,) in _NEXT_DUE(_LONG_AGO)), None)
    if next_due is None:
        return
    due = list(_due(snapshots.head(), now).values_list("id", flat=True)) if next_due <= now else []
    for some in chunked(due, LEASES_PER_WRITE):
        if not confined(some, partial(_catch_up, some)) and len(some) > 1:
            for lease_id in some:
                confined([lease_id], partial(_catch_up, [lease_id]))
    if _overdue(now).exists():
        _catch_up([])
    lease_mending.mend_some()


@dataclass
class _Deleted:
    requests: int = 0


def _catch_up(lease_ids: Sequence[UUID]) -> None:
    more = True
    while more:
        with ledger.write(SCHEDULER) as tx:
            clock_jumps.check(tx)
            tx.notes(LeaseNotes).time_passed = True
            # By end, so that a lease ends before the one that follows it starts, however late this runs.
            for lease in _due(tx.ledger, tx.now).filter(id__in=lease_ids):
                if tx.notes(_Deleted).requests < REQUESTS_PER_WRITE:
                    _step(tx, lease)
            claims.set_end(tx, _overdue(tx.now), None)
            more = tx.notes(_Deleted).requests >= REQUESTS_PER_WRITE


def _due(head: Ledger, now: datetime) -> QuerySet[Lease]:
    only_held_end_left = Q(status=Lease.Status.ACTIVE, warned=True) & reviews.held(head, Order.LEASE_END)
    return leases.rows().filter(due_at__lte=now).exclude(only_held_end_left).order_by("end", "sequence")


def _overdue(now: datetime) -> QuerySet[Consumer]:
    late = Consumer.objects.filter(ends_at__lt=now - timedelta(seconds=settings.OVERDUE_SECONDS))
    return late.exclude(lease__status__in=LIVE)


def _step(tx: Write, lease: Lease) -> None:
    if lease.status == Lease.Status.PENDING_APPROVAL:
        close(tx, lease, Lease.Status.CANCELLED, "Its end came before anyone approved it.")
        return
    if lease.status == Lease.Status.PENDING:
        lease.status = Lease.Status.ACTIVE
        tx.notes(LeaseNotes).to_recheck.add(str(lease.id))
        lease_records.store(tx, lease, events.LEASE_STARTED)
        tx.audit("lease", lease, {"status": Lease.Status.PENDING}, {"status": lease.status}, "started")
    if not lease.warned and lease_records.warning_time(lease) <= tx.now:
        lease.warned = True
        lease_records.store(tx, lease, events.LEASE_ENDING)
        warned = list(_requests(lease))
        for request in warned:
            statuses.announce(tx, request, events.REQUEST_LEASE_ENDING)
        statuses.store(tx, warned, only=[])
    if lease.end <= tx.now and not reviews.is_held(tx.ledger, Order.LEASE_END, lease):
        if _requests(lease)[REQUESTS_PER_WRITE:].exists():
            _delete_requests(tx, lease, Lease.Status.ENDED, list(_requests(lease)[:REQUESTS_PER_WRITE]))
        else:
            close(tx, lease, Lease.Status.ENDED)


def _requests(lease: Lease) -> QuerySet[Request]:
    return leases.undeleted_requests(lease).prefetch_related(*demands.RELATED).order_by("sequence")


def _delete_requests(tx: Write, lease: Lease, status: Lease.Status, rows: Sequence[Request]) -> None:
    ended = "ended" if status == Lease.Status.ENDED else "was cancelled"
    requests.delete_all(tx, rows, reason=f"Its lease {lease.name} {ended}.")
    tx.notes(_Deleted).requests += len(rows)


def close(tx: Write, lease: Lease, status: Lease.Status, reason: str | None = None) -> None:
    """Its guests keep their claims until their hosts report them gone."""
    event = events.LEASE_ENDED if status == Lease.Status.ENDED else events.LEASE_CANCELLED
    tx.audit("lease", lease, {"status": lease.status}, {"status": status}, event.name)
    lease.status, lease.degraded, lease.reason = status, False, reason
    lease_records.store(tx, lease, event)
    approval_records.withdraw(tx, [lease.id], reason or "The lease is over.")
    _delete_requests(tx, lease, status, list(_requests(lease)))
