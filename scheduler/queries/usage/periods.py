"""The time that a report covers, and the intervals in it that the caller may see."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from django.db.models import QuerySet, Sum, Value
from django.db.models.functions import Greatest, Least
from django.utils import timezone
from pydantic import BeforeValidator

from scheduler.actors import Actor
from scheduler.errors import Invalid
from scheduler.inputs import Input, Reference, Time
from scheduler.models import Project, UsageGroup, UsageInterval
from scheduler.queries.accounting import projects


def _day_as_time(value: Any) -> Any:
    """In a query, the + of an offset arrives as a space unless it was escaped."""
    if not isinstance(value, str):
        return value
    if len(value) > 20 and value[-6] == " ":
        return f"{value[:-6]}+{value[-5:]}"
    return f"{value}T00:00:00Z" if len(value) == len("2030-01-31") else value


Moment = Annotated[Time, BeforeValidator(_day_as_time)]


class Period(Input):
    start: Moment | None = None
    """A time, or a date in UTC. By default the start of the month in which the period ends."""
    end: Moment | None = None
    """Not included. By default now."""
    project: Reference | None = None


@dataclass(frozen=True)
class Scope:
    start: datetime
    end: datetime
    counted_until: datetime
    """Nothing is counted ahead of time."""
    groups: QuerySet[UsageGroup]

    @property
    def seconds(self) -> tuple[float, float]:
        return self.start.timestamp(), self.counted_until.timestamp()

    def intervals(self) -> QuerySet[UsageInterval]:
        start, end = self.seconds
        within = UsageInterval.objects.filter(end__gt=start, start__lt=end)
        if self.groups.query.has_filters():
            within = within.filter(group_id__in=self.groups.values("id"))
        return within if start < end else within.none()

    def clipped(self) -> tuple[Greatest, Least]:
        """An interval's start and end, kept within the period."""
        start, end = self.seconds
        return Greatest("start", Value(start)), Least("end", Value(end))

    def summed_seconds(self) -> Sum:
        start, end = self.clipped()
        return Sum(end - start)


def scope_of(actor: Actor, period: Period) -> Scope:
    now = timezone.now()
    end = period.end or max(now, period.start or now)
    last_moment = datetime.fromtimestamp(max(end.timestamp() - 0.001, 0), UTC)
    start = period.start or last_moment.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    if period.end and end <= start:
        raise Invalid("end must be after start.", field="end")
    groups = UsageGroup.objects.all()
    if period.project:
        groups = groups.filter(project=str(projects.chosen(actor, period.project).id))
    elif not actor.sees_fleet:
        groups = groups.filter(project__in=[str(id) for id in actor.projects])
    return Scope(start, end, min(end, now), groups)


def project_names() -> dict[str, str]:
    return {str(id): name for id, name in Project.objects.values_list("id", "name")}
