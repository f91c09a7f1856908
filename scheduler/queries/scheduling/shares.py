"""Each project's share against its use, now and over time. A part of the fleet goes by the dominant resource."""

from datetime import datetime
from uuid import UUID

from django.db.models import Count
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine.queue import fair_share
from scheduler.errors import Invalid
from scheduler.models import Project, Request, ShareSample, Status
from scheduler.queries.accounting import snapshots
from scheduler.queries.scheduling import standing
from scheduler.redaction import Private, redacted

POINTS = 60
STEP_MINUTES = {"1h": 1, "24h": 24, "7d": 7 * 24}
"""By period. Each step is a multiple of the one before, so that the periods can share their samples."""


class ShareView(TypedDict):
    project_id: UUID
    project: str
    share: float
    waiting: int
    over_share: bool
    """Its waiting requests then go behind those of projects that are not."""
    held: dict[str, int]
    part_held: Private[float]
    """Of the fleet, from 0 to 1."""
    part_due: Private[float]
    """Its share of what the projects with waiting requests hold between them. Null if it has none waiting."""
    part_lately: Private[float]
    """A mean that counts the last week for half."""


class ProjectHistory(TypedDict):
    project_id: UUID
    project: str
    part_held: list[float | None]
    part_due: list[float | None]


class History(TypedDict):
    """Each list has one value per time, which is null if no worker took a sample then."""

    times: list[int]
    """In seconds since 1970."""
    projects: list[ProjectHistory]


@redacted
def describe(actor: Actor) -> list[ShareView]:
    """Of the projects that hold something or wait for it: those that wait first, and then the largest."""
    now, capacity = timezone.now(), standing.capacity(snapshots.current().topology)
    waiting = dict(Request.objects.filter(status=Status.WAITING).values_list("project_id").annotate(count=Count("*")))
    accounts = {project: standing.account(project, now) for project in Project.objects.all()}
    competing = {str(project.id): account for project, account in accounts.items() if project.id in waiting}
    shares = fair_share.Shares(competing, capacity)
    views = [
        ShareView(
            project_id=project.id,
            project=project.name,
            share=project.share,
            waiting=waiting.get(project.id, 0),
            over_share=project.id in waiting and shares.is_ahead(str(project.id)),
            held=account.held,
            part_held=round(fair_share.dominant(account.held, capacity), 4),
            part_due=round(shares.due(str(project.id)), 4) if project.id in waiting else None,
            part_lately=round(fair_share.dominant(account.recent, capacity) / fair_share.MEAN_LIFE_SECONDS, 4),
        )
        for project, account in accounts.items()
        if (account.held or project.id in waiting) and (actor.sees_fleet or project.id in actor.projects)
    ]
    return sorted(views, key=lambda view: (not view["waiting"], -(view["part_held"] or 0), view["project"]))


def minute_of(time: datetime) -> int:
    return int(time.timestamp()) // 60


def history(actor: Actor, period: str) -> History:
    actor.require_fleet_view()
    if period not in STEP_MINUTES:
        raise Invalid(f"The period must be one of {', '.join(STEP_MINUTES)}.", field="period")
    step = STEP_MINUTES[period]
    last = minute_of(timezone.now()) // step
    minutes = [step * number for number in range(last + 1 - POINTS, last + 1)]
    samples = dict(ShareSample.objects.filter(minute__in=minutes).values_list("minute", "projects"))
    sampled = {id for sample in samples.values() for id in sample}

    def series(id: UUID, name: str) -> ProjectHistory:
        pairs = [samples[each].get(str(id), (0, None)) if each in samples else (None, None) for each in minutes]
        held, due = map(list, zip(*pairs, strict=True))
        return ProjectHistory(project_id=id, project=name, part_held=held, part_due=due)

    named = Project.objects.order_by("name").values_list("id", "name")
    return History(
        times=[60 * minute for minute in minutes],
        projects=[series(id, name) for id, name in named if str(id) in sampled],
    )
