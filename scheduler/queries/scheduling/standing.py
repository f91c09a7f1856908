"""Stored requests and projects, in the terms of the engine's queue."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from django.conf import settings

from scheduler.db.chunks import chunked
from scheduler.engine import columns
from scheduler.engine.queue import order
from scheduler.engine.queue.fair_share import Account, Shares
from scheduler.engine.queue.order import Entry, Policy, Queue
from scheduler.engine.queue.units import Unit
from scheduler.engine.records import SECOND, Booking
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Topology
from scheduler.models import Project, Request
from scheduler.queries.accounting import quotas, records
from scheduler.queries.scheduling.queue import Brief
from scheduler.queries.workloads import demands


def policy() -> Policy:
    after = settings.HOLD_AFTER_SECONDS
    return Policy(
        hold_after=None if after is None else after * SECOND,
        grace=settings.PREEMPTION_GRACE_SECONDS * SECOND,
        linger=settings.OVERDUE_SECONDS * SECOND,
    )


@columns.kept
def capacity(topology: Topology) -> dict[str, float]:
    return {
        name: float(columns.capacity(topology, name).sum(dtype=float)) for name in columns.resource_classes(topology)
    }


def projects(ids: Collection[UUID], known: Iterable[Project] = ()) -> dict[UUID, Project]:
    found = {project.id: project for project in known}
    return found | {
        row.id: row for some in chunked(set(ids) - found.keys()) for row in Project.objects.filter(id__in=some)
    }


def account(project: Project, now: datetime) -> Account:
    served = {int(priority): moment for priority, moment in project.overdue_served.items()}
    return Account(project.share, quotas.held(project.use), quotas.recent_use(project, now), served)


def empty_queue(snapshot: Snapshot, competing: Iterable[Project], now: datetime) -> Queue:
    accounts = {str(project.id): account(project, now) for project in competing}
    return Queue(Shares(accounts, capacity(snapshot.topology)), policy(), records.moment(now))


def entry(brief: Brief, holds: dict[str, Booking]) -> Entry:
    booking = holds.get(str(brief.id)) if holds else None
    return Entry(
        sequence=brief.sequence,
        project=str(brief.project_id),
        since=records.moment(_waiting_since(brief)),
        priority=brief.priority,
        runtime=brief.max_runtime and brief.max_runtime * SECOND,
        held_since=booking.hold.since if booking and booking.hold else None,
    )


def _waiting_since(request: Brief | Request) -> datetime:
    return request.queued_at or request.created_at


def overdue(requests: Iterable[Request], now: datetime) -> list[Request]:
    latest = records.time_of(order.overdue_if_since(records.moment(now)))
    return [request for request in requests if _waiting_since(request) <= latest]


def unit(requests: Sequence[Request], first: Entry, known: demands.ByShape) -> Unit:
    """A batch runs as long as its longest member."""
    if len(requests) > 1:
        runs = [(request.max_runtime or 0) * SECOND for request in requests]
        first = replace(first, runtime=max(runs) if all(runs) else None)
    wanted = [known.of(request) for request in requests]
    names = [request.name for request in requests]
    return Unit(str(requests[0].id), first, wanted, names, may_wait=all(request.wait for request in requests))
