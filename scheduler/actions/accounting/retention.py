"""Removes what nobody will read again, so that the database stops growing."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Max, QuerySet
from django.utils import timezone

from scheduler.actions.accounting import clock_jumps, ledger
from scheduler.actors import SCHEDULER
from scheduler.models import (
    Approval,
    AuditEntry,
    Change,
    Event,
    Failover,
    GuestLoad,
    HostLoad,
    HostLoadHistory,
    IdempotentReply,
    JoinToken,
    Lease,
    Plan,
    Request,
    Status,
    Study,
)
from scheduler.models.plans import UNDER_WAY
from scheduler.queries.accounting import snapshots
from scheduler.queries.planning import plan_hosts

CHANGES_KEPT = 10_000
STUDIES_KEPT = timedelta(days=7)
LOAD_KEPT = timedelta(days=7)
IDEMPOTENCY_WINDOW = timedelta(hours=24)
# Keeps each hold of the lock short.
ROWS_PER_WRITE = 900
# A worker that prunes places nothing, so a large backlog is spread over several runs.
WRITES_PER_TABLE = 50


def prune() -> None:
    now = timezone.now()
    clock_jumps.watch()
    for stale in _stale(now):
        for _ in range(WRITES_PER_TABLE):
            if _remove_some(stale) < ROWS_PER_WRITE:
                break


def _stale(now: datetime) -> Iterator[QuerySet]:
    before = {name: now - timedelta(days=days) for name, days in settings.RETENTION_DAYS.items()}
    spare = Change.objects.order_by("-revision").values_list("revision", flat=True)[CHANGES_KEPT : CHANGES_KEPT + 1]
    yield Change.objects.filter(revision__lte=max(spare, default=0)).order_by("revision")
    if snapshots.head().review:
        return  # The rest goes by the clock, which may be wrong.
    yield _leading(Event.objects.all(), before["events"])
    yield _leading(AuditEntry.objects.all(), before["audit"])
    yield JoinToken.objects.filter(expires_at__lt=before["events"])
    yield Study.objects.filter(plan=None, created_at__lt=now - STUDIES_KEPT)
    for model in (HostLoad, HostLoadHistory, GuestLoad):
        yield model.objects.filter(measured_at__lt=now - LOAD_KEPT)
    ended = Plan.objects.exclude(status__in=UNDER_WAY).exclude(id__in=plan_hosts.away().values("plan_id"))
    yield ended.filter(status_at__lt=before["requests"])
    yield Failover.objects.filter(ended_at__lt=before["audit"])
    yield Approval.objects.filter(decided_at__lt=before["requests"])
    yield IdempotentReply.objects.filter(created_at__lt=now - IDEMPOTENCY_WINDOW)
    yield Request.objects.filter(status=Status.DELETED, status_at__lt=before["requests"])
    yield Lease.objects.filter(due_at=None, consumers=None, end__lt=before["requests"])


def _leading(log: QuerySet, before: datetime) -> QuerySet:
    """The entries ahead of the first one that must stay. That leaves no hole, and needs no index on time."""
    log = log.order_by("pk")
    first_kept = log.filter(time__gte=before).values_list("pk", flat=True).first()
    return log.filter(time__lt=before) if first_kept is None else log.filter(pk__lt=first_kept)


def _remove_some(stale: QuerySet) -> int:
    # The search is made before the lock is taken.
    keys = list(stale.values_list("pk", flat=True)[:ROWS_PER_WRITE])
    if keys:
        with ledger.write(SCHEDULER) as tx:
            rows = stale.filter(pk__in=keys)
            if stale.model is Event:
                last = rows.aggregate(last=Max("revision", default=0))["last"]
                tx.ledger.replayable_after = max(tx.ledger.replayable_after, last)
            rows.delete()
    return len(keys)
