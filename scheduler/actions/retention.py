"""Removes what nobody will read again, so that the database stops growing."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Max
from django.utils import timezone

from scheduler.actions import ledger
from scheduler.actors import SCHEDULER
from scheduler.models import AuditEntry, Change, Event, IdempotentReply, Request, Status

CHANGES_KEPT = 10_000
IDEMPOTENCY_WINDOW = timedelta(hours=24)
# Keeps each hold of the lock short.
ROWS_PER_PASS = 5000


def prune() -> None:
    while _prune_some():
        pass


def _prune_some() -> bool:
    now, kept = timezone.now(), settings.RETENTION_DAYS
    with ledger.write(SCHEDULER) as tx:
        oldest_events = Event.objects.order_by("revision").values("revision")[:ROWS_PER_PASS]
        stale = Event.objects.filter(revision__in=oldest_events, time__lt=now - timedelta(days=kept["events"]))
        if last := stale.aggregate(last=Max("revision"))["last"]:
            tx.ledger.replayable_after = max(tx.ledger.replayable_after, last)
        spare = Change.objects.order_by("-revision").values_list("revision", flat=True)[CHANGES_KEPT : CHANGES_KEPT + 1]
        doomed = [
            Event.objects.filter(revision__lte=tx.ledger.replayable_after),
            Change.objects.filter(revision__lte=max(spare, default=0)).order_by("revision"),
            IdempotentReply.objects.filter(created_at__lt=now - IDEMPOTENCY_WINDOW),
            AuditEntry.objects.filter(time__lt=now - timedelta(days=kept["audit"])),
            Request.objects.filter(status=Status.DELETED, status_at__lt=now - timedelta(days=kept["requests"])),
        ]
        removed = [rows.model.objects.filter(pk__in=rows.values("pk")[:ROWS_PER_PASS]).delete()[0] for rows in doomed]
    return max(removed) >= ROWS_PER_PASS
