"""What the passing of time does to leases. The engine has no clock, so time moves for it only here."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q, QuerySet, Subquery
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import claims, clock_jumps, ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.leases import lease_records, lease_repair
from scheduler.actions.leases.lease_guard import LeaseNotes
from scheduler.actions.workloads import requests, statuses
from scheduler.actors import SCHEDULER
from scheduler.db.prepared import Prepared
from scheduler.models import Consumer, Lease, Ledger, Order, Request, Status
from scheduler.models.leases import LIVE
from scheduler.queries.accounting import records, reviews, snapshots
from scheduler.queries.leases import leases
from scheduler.queries.workloads import demands

_LONG_AGO = records.time_of(0)
_NEXT_DUE = Prepared(
    lambda time: Lease.objects.filter(due_at__gte=time).order_by("due_at").values_list("due_at")[:1], _LONG_AGO
)


def advance() -> None:
    """One query when there are no leases, and no lock unless something is due."""
    now, next_due = timezone.now(), next((due for (due,) in _NEXT_DUE(_LONG_AGO)), None)
    if next_due is None:
        return
    if not (
        (next_due <= now and _due(snapshots.head(), now).exists())
        or _overdue(now).exists()
        or _worth_retrying().exists()
    ):
        return
    with ledger.write(SCHEDULER) as tx:
        clock_jumps.check(tx)
        tx.notes(LeaseNotes).time_passed = True
        # By end, so that a lease ends before the one that follows it starts, however late this runs.
        for lease in _due(tx.ledger, tx.now):
            _step(tx, lease)
        claims.set_end(tx, _overdue(tx.now), None)
        longest_untried = _worth_retrying().order_by("mended_revision", "sequence")[: lease_repair.SEARCHES_PER_WRITE]
        tx.notes(LeaseNotes).to_recheck.update(map(str, longest_untried.values_list("id", flat=True)))


def _due(head: Ledger, now: datetime) -> QuerySet[Lease]:
    only_held_end_left = Q(status=Lease.Status.ACTIVE, warned=True) & reviews.held(head, Order.LEASE_END)
    return leases.rows().filter(due_at__lte=now).exclude(only_held_end_left).order_by("end", "sequence")


def _overdue(now: datetime) -> QuerySet[Consumer]:
    late = Consumer.objects.filter(ends_at__lt=now - timedelta(seconds=settings.OVERDUE_SECONDS))
    return late.exclude(lease__status__in=LIVE)


def _worth_retrying() -> QuerySet[Lease]:
    opened = Subquery(Ledger.objects.values("opened_revision"))
    return Lease.objects.filter(due_at__isnull=False, degraded=True, mended_revision__lt=opened)


def _step(tx: Write, lease: Lease) -> None:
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
        statuses.store(tx, warned)
    if lease.end <= tx.now and not reviews.is_held(tx.ledger, Order.LEASE_END, lease):
        close(tx, lease, Lease.Status.ENDED)


def _requests(lease: Lease) -> QuerySet[Request]:
    live = lease.requests.exclude(status__in=[Status.REQUESTED_DELETE, Status.DELETED])
    return live.select_related(*demands.RELATED).order_by("sequence")


def close(tx: Write, lease: Lease, status: Lease.Status) -> None:
    """Its guests keep their claims until their hosts report them gone."""
    event = events.LEASE_ENDED if status == Lease.Status.ENDED else events.LEASE_CANCELLED
    tx.audit("lease", lease, {"status": lease.status}, {"status": status}, event.name)
    lease.status, lease.degraded, lease.reason = status, False, None
    lease_records.store(tx, lease, event)
    for request in _requests(lease):
        ended = "ended" if status == Lease.Status.ENDED else "was cancelled"
        requests.delete(tx, request, reason=f"Its lease {lease.name} {ended}.")
