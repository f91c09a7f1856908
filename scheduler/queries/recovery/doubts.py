"""When a silence may be no failure of the host, so that an admin must decide."""

from bisect import bisect_left, bisect_right
from datetime import datetime, timedelta
from functools import cached_property

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from scheduler.models import Agent, Failover, Ledger, ListeningPeriod, Provider
from scheduler.queries.accounting import reviews

TOGETHER = timedelta(minutes=5)
AWAY = "Moorage was itself away, or its clock was set, after this host was last heard. It may only have lost touch."
REVOKED = "The host's credential was revoked, so its silence says nothing of its guests."
RESTORED = "The ledger was restored during this failover, so what it says of the host may be out of date."


class Doubts:
    """Reads the fleet once, for any number of failovers."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.now = ledger, timezone.now()
        self.missed_two_heartbeats = self.now - timedelta(seconds=settings.HOST_DOWN_SECONDS / 2)

    def about_fencing(self, failover: Failover) -> str | None:
        if reason := self.about_the_ledger(failover):
            return reason
        if failover.approved_revision:
            return None
        if failover.host_id in self._revoked:
            return REVOKED
        return self.about_the_silence(failover.silent_since)

    def about_the_ledger(self, failover: Failover) -> str | None:
        review = reviews.of(self.ledger)
        if review and failover.approved_revision <= review.clock_revision:
            return f"A review is open. {review.reason}"
        return RESTORED if max(failover.sequence, failover.approved_revision) <= self.ledger.doubted_revision else None

    def about_the_silence(self, since: datetime) -> str | None:
        period = self._listening
        if period is None or since < period.since or period.until < self.missed_two_heartbeats:
            return AWAY
        silent = bisect_right(self._silences, since + TOGETHER) - bisect_left(self._silences, since - TOGETHER)
        if not self._heard:
            return "No other host is heard either, so the fault may be Moorage's own network."
        if silent > settings.FENCE_AT_MOST or silent >= max(self._heard, 2):
            return (
                f"{silent:,} hosts went silent within {TOGETHER.seconds // 60} minutes of it, and {self._heard:,} "
                "are still heard. The fault may be in the network, with their guests running."
            )
        return None

    @cached_property
    def _listening(self) -> ListeningPeriod | None:
        return ListeningPeriod.objects.first()

    @cached_property
    def _revoked(self) -> set[object]:
        return set(Agent.objects.filter(digest=None).values_list("host_id", flat=True))

    @cached_property
    def _heard(self) -> int:
        return Agent.objects.filter(host__state=Provider.State.UP, heard_at__gte=self.missed_two_heartbeats).count()

    @cached_property
    def _silences(self) -> list[datetime]:
        """A host that an admin has disabled and emptied is expected to go silent."""
        silent = Agent.objects.filter(heard_at__lt=self.missed_two_heartbeats).exclude(digest=None)
        in_service = Q(host__disabled_by_admin=False) | Q(host__requests__isnull=False)
        return sorted(dict(silent.filter(in_service).values_list("host_id", "heard_at").distinct()).values())
