"""Queue depth, placements and time to placement, over time. Derived from the requests' own times; nothing samples."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Avg, Count, FloatField, Func, Max
from django.db.models.expressions import Expression
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.errors import Invalid
from scheduler.models import Request, Status
from scheduler.models.requests import PENDING

PERIODS = {"15m": timedelta(minutes=15), "1h": timedelta(hours=1), "24h": timedelta(days=1), "7d": timedelta(days=7)}
POINTS = 60


class Activity(TypedDict):
    """Each list has one value per interval."""

    times: list[int]
    """The start of each interval, in seconds since 1970."""
    placed: list[int]
    queue_depth: list[int]
    """At the interval's end. A request that was placed again counts as queued until its latest placement."""
    mean_wait_seconds: list[float | None]
    longest_wait_seconds: list[float | None]


class Seconds(Func):
    """Since 1970. Django's own date functions call into Python for each row on SQLite."""

    template = "date_part('epoch', %(expressions)s)"
    output_field = FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="((julianday(%(expressions)s) - 2440587.5) * 86400)")


class WholePart(Func):
    function = "floor"

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="CAST(%(expressions)s AS INTEGER)")


def activity(actor: Actor, period: str) -> Activity:
    actor.require_fleet_view()
    if period not in PERIODS:
        raise Invalid(f"The period must be one of {', '.join(PERIODS)}.", field="period")
    step = int(PERIODS[period].total_seconds()) // POINTS
    start = (int(timezone.now().timestamp()) // step + 1 - POINTS) * step

    def by_interval(field: str, *figures: Expression, **only: Any) -> dict[int, list[Any]]:
        rows = Request.objects.filter(**{f"{field}__gte": datetime.fromtimestamp(start, UTC)}, **only)
        grouped = rows.annotate(interval=WholePart((Seconds(field) - start) / step)).values_list("interval")
        named = {f"figure{index}": figure for index, figure in enumerate([Count("*"), *figures])}
        return {int(interval): rest for interval, *rest in grouped.annotate(**named)}

    wait = Seconds("scheduled_at") - Seconds("created_at")
    placed = by_interval("scheduled_at", Avg(wait), Max(wait))
    arrived = by_interval("created_at")
    given_up = by_interval("status_at", scheduled_at=None, status__in=[Status.DELETED, Status.ERROR])

    # Going back from the present depth needs only the requests that moved within the period.
    depths = [Request.objects.filter(status__in=PENDING).count()]
    for index in range(POINTS - 1, 0, -1):
        came, left, dropped = (each.get(index, [0])[0] for each in (arrived, placed, given_up))
        depths.append(depths[-1] - came + left + dropped)

    def waits(figure: int) -> list[float | None]:
        return [round(placed[index][figure], 3) if index in placed else None for index in range(POINTS)]

    return Activity(
        times=[start + index * step for index in range(POINTS)],
        placed=[placed.get(index, [0])[0] for index in range(POINTS)],
        queue_depth=[max(depth, 0) for depth in reversed(depths)],
        mean_wait_seconds=waits(1),
        longest_wait_seconds=waits(2),
    )
