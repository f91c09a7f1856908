"""What was held over time, and where the fleet's trend leads."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

import numpy as np
from django.db.models import Count, Min, Sum
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.db.expressions import WholePart
from scheduler.engine.records import NODE_CLASSES
from scheduler.models import UsageGroup, UsageInterval
from scheduler.queries.accounting import snapshots, usage
from scheduler.queries.usage import periods, prices, reports
from scheduler.queries.usage.periods import Period

STEPS = 60
TREND_SPAN, LEAST_TREND_SPAN = timedelta(days=30), timedelta(days=1)
HORIZON = timedelta(days=5 * 365)


class UsageHistory(TypedDict):
    times: list[int]
    """The start of each step, in seconds since 1970."""
    step_seconds: float
    held: dict[str, list[float]]
    """By class, the mean amount that was claimed during each step."""


class ClassTrend(TypedDict):
    resource_class: str
    capacity: int
    used: int
    per_day: float | None
    """The slope of a line through its use in the last 30 days. Null until there is a day of record."""
    runs_out_at: datetime | None
    """Null if the line does not reach the capacity within five years."""


def history(actor: Actor, period: Period) -> UsageHistory:
    with snapshots.one_state():
        scope = periods.scope_of(actor, period)
        start, end = scope.seconds
        if end <= start:
            return UsageHistory(times=[], step_seconds=0, held={})
        step = (end - start) / STEPS
        # Each start adds its amounts from then on, and each end takes them away.
        edges = [
            (sign, *row)
            for sign, edge in zip((1, -1), scope.clipped(), strict=True)
            for row in scope.intervals()
            .values_list("group_id", WholePart((edge - start) / step))
            .annotate(edges=Count("*"), offsets=Sum(edge - start))
        ]
        groups = reports.groups_by_id({row[1] for row in edges})
    levels, parts = (defaultdict[str, list[float]](lambda: [0.0] * (STEPS + 2)) for _ in range(2))
    for sign, group_id, index, count, offsets in edges:
        group, index = groups[group_id], int(index)
        for name, amount in group.amounts.items() if group.kind != UsageGroup.UNUSED_LEASE else ():
            parts[name][index] += sign * amount * (count * (index + 1) - offsets / step)
            levels[name][index + 1] += sign * amount * count
    held = {name: np.abs((np.cumsum(levels[name]) + parts[name])[:STEPS]).round(3).tolist() for name in sorted(levels)}
    return UsageHistory(times=[round(start + step * index) for index in range(STEPS)], step_seconds=step, held=held)


def trends(actor: Actor) -> list[ClassTrend]:
    actor.require_fleet_view()
    now, snapshot = timezone.now(), snapshots.current()
    totals = usage.Usage(snapshot).totals(usage.roots(snapshot.topology))
    older = UsageInterval.objects.filter(start__lte=(now - TREND_SPAN).timestamp()).values_list("start", flat=True)
    first = next(iter(older[:1]), None) or UsageInterval.objects.aggregate(first=Min("start"))["first"]
    known_since = prices.stored().complete_since or (datetime.fromtimestamp(first, UTC) if first else now)
    start = max(known_since, now - TREND_SPAN)
    past = history(actor, Period(start=start, end=now)) if now - start >= LEAST_TREND_SPAN else None
    found = []
    for name, capacity in totals["capacity"].items():
        if capacity and name not in NODE_CLASSES:
            used, per_day = totals["used"][name], _slope(past, name) if past else None
            days = max(capacity - used, 0) / per_day if per_day and per_day > 0 else 0 if used >= capacity else None
            runs_out_at = now + timedelta(days=days) if days is not None and days <= HORIZON.days else None
            found.append(
                ClassTrend(resource_class=name, capacity=capacity, used=used, per_day=per_day, runs_out_at=runs_out_at)
            )
    return found


def _slope(past: UsageHistory, name: str) -> float:
    days = np.arange(STEPS) * past["step_seconds"] / 86400
    return round(float(np.polyfit(days, past["held"].get(name, [0] * STEPS), 1)[0]), 3) + 0.0
