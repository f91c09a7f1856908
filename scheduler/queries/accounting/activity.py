"""Queue depth, placements and time to placement, over time. Derived from the requests' own times; nothing samples."""

from datetime import UTC, datetime, timedelta
from itertools import accumulate

from django.core.cache import cache
from django.db.models import Avg, Count, Max, QuerySet
from django.db.models.expressions import Expression
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.db.expressions import Seconds, WholePart
from scheduler.errors import Invalid
from scheduler.models import Request, Status
from scheduler.models.requests import PENDING

PERIODS = {"15m": timedelta(minutes=15), "1h": timedelta(hours=1), "24h": timedelta(days=1), "7d": timedelta(days=7)}
POINTS = 60
LONG_HISTORY = 5000
REMEMBERED_SECONDS = 300
ALL_COMMITTED_AFTER = timedelta(seconds=30)


class Activity(TypedDict):
    """Each list has one value per interval."""

    times: list[int]
    """The start of each interval, in seconds since 1970."""
    placed: list[int]
    queue_depth: list[int]
    """At the interval's end. A request that was placed again counts as queued until its latest placement."""
    mean_wait_seconds: list[float | None]
    longest_wait_seconds: list[float | None]


def _stays(rows: QuerySet[Request], left: str, step: int, **figures: Expression) -> list[tuple]:
    """Counts by the intervals, numbered from 1970, in which requests entered and left the queue."""
    spans = rows.annotate(came=WholePart(Seconds("created_at") / step), went=WholePart(Seconds(left) / step))
    return list(spans.values_list("came", "went").annotate(count=Count("*"), **figures))


def _placements(since: datetime, step: int) -> list[tuple]:
    """An open dashboard asks every second in a burst, so a long history is remembered and only the rest is read."""

    def between(**times: datetime) -> list[tuple]:
        wait = Seconds("scheduled_at") - Seconds("created_at")
        return _stays(Request.objects.filter(**times), "scheduled_at", step, mean=Avg(wait), most=Max(wait))

    key = f"placements-{step}"
    until, history = cache.get(key, (None, []))
    if until is None:
        until = timezone.now() - ALL_COMMITTED_AFTER
        history = between(scheduled_at__gte=since, scheduled_at__lt=until)
        if sum(count for _, _, count, *_ in history) >= LONG_HISTORY:
            cache.set(key, (until, history), REMEMBERED_SECONDS)
    return [row for row in history if row[1] * step >= since.timestamp()] + between(scheduled_at__gte=until)


def activity(actor: Actor, period: str) -> Activity:
    actor.require_fleet_view()
    if period not in PERIODS:
        raise Invalid(f"The period must be one of {', '.join(PERIODS)}.", field="period")
    step = int(PERIODS[period].total_seconds()) // POINTS
    start = (int(timezone.now().timestamp()) // step + 1 - POINTS) * step

    since = datetime.fromtimestamp(start, UTC)
    ended = Request.objects.filter(status__in=[Status.DELETED, Status.ERROR], status_at__gte=since)
    placements = _placements(since, step)
    given_up = _stays(ended.filter(scheduled_at=None), "status_at", step)
    pending = _stays(Request.objects.filter(status__in=PENDING), "created_at", step)

    def index(interval: float) -> int:
        """A request that came before the period counts from its first interval."""
        return min(max(int(interval) - start // step, 0), POINTS - 1)

    change, placed, waited, longest = [0] * POINTS, [0] * POINTS, [0.0] * POINTS, [0.0] * POINTS
    for came, _, count, *_ in (*placements, *given_up, *pending):
        change[index(came)] += count
    for _, went, count, *_ in (*placements, *given_up):
        change[index(went)] -= count
    for _, went, count, mean, most in placements:
        placed[index(went)] += count
        waited[index(went)] += count * mean
        longest[index(went)] = max(longest[index(went)], most)
    return Activity(
        times=[start + number * step for number in range(POINTS)],
        placed=placed,
        queue_depth=list(accumulate(change)),
        mean_wait_seconds=[round(total / n, 3) if n else None for total, n in zip(waited, placed, strict=True)],
        longest_wait_seconds=[round(most, 3) if n else None for most, n in zip(longest, placed, strict=True)],
    )
