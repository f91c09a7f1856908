"""Which hosts are up. Silence counts only while a web process was listening, so an outage of ours downs no host."""

import threading
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Case, F, Q, QuerySet, Value, When
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import providers
from scheduler.actors import SCHEDULER
from scheduler.db.chunks import chunked
from scheduler.models import Agent, ListeningPeriod, Provider

_heard: set[UUID] = set()
_lock = threading.Lock()


def heartbeat_seconds() -> float:
    return settings.HOST_DOWN_SECONDS / 4


def flush_seconds() -> float:
    return settings.HOST_DOWN_SECONDS / 12


def heard(host_id: UUID) -> None:
    """Only a note in memory. If this process dies with it, the next heartbeat serves as well."""
    with _lock:
        _heard.add(host_id)


def flush() -> None:
    """Store the heartbeats that this process has heard, and that it was listening. Does not take the ledger's lock."""
    with _lock:
        host_ids = sorted(_heard)
        _heard.clear()
    if not Agent.objects.exists():
        return
    now = timezone.now()
    gap = timedelta(seconds=heartbeat_seconds())
    # A clock that was set back breaks the stretch as well.
    since = Case(When(until__range=(now - gap, now + gap), then=F("since")), default=Value(now))
    with transaction.atomic():
        # This row comes first, so two processes never update the agents at once, in different orders.
        if not ListeningPeriod.objects.filter(pk=1).update(since=since, until=now):
            ListeningPeriod.objects.bulk_create([ListeningPeriod(1, now, now)], ignore_conflicts=True)
        for some in chunked(host_ids):
            Agent.objects.filter(host_id__in=some).exclude(digest=None).update(heard_at=now)


def listened_since(seconds: float) -> datetime | None:
    """The start of the last `seconds` of listening, or None if the server has not listened that long unbroken."""
    period = ListeningPeriod.objects.first()
    start = period and period.until - timedelta(seconds=seconds)
    return start if period and start and start >= period.since else None


def update_states() -> None:
    if not _due().exists():
        return
    with ledger.write(SCHEDULER) as tx:
        hosts = list(_due())
        with providers.editing_all(tx, hosts):
            for host in hosts:
                host.state = Provider.State.DOWN if host.state == Provider.State.UP else Provider.State.UP
        for host in hosts:
            if host.state == Provider.State.DOWN:
                tx.emit(events.HOST_DOWN, events.Named(id=host.id, name=host.name))


def _due() -> QuerySet[Provider]:
    now = timezone.now()
    # A time far ahead was stored before the clock went back, and is no sign of life.
    lately = now - timedelta(seconds=2 * heartbeat_seconds()), now + timedelta(seconds=settings.HOST_DOWN_SECONDS)
    due = Q(state=Provider.State.DOWN, agent__heard_at__range=lately, agent__digest__isnull=False)
    if start := listened_since(settings.HOST_DOWN_SECONDS):
        due |= Q(state=Provider.State.UP, agent__heard_at__lt=start)
    return Provider.objects.filter(due)
