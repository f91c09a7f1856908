"""Leases and holds over time, in rows: one per host, per aggregate or per project."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Annotated, Literal
from uuid import UUID

from django.utils import timezone
from pydantic import Field
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine.topology import Topology
from scheduler.inputs import Input, Reference, Time
from scheduler.models import Aggregate, Hold, Lease, Project
from scheduler.queries import lookup
from scheduler.queries.accounting import snapshots
from scheduler.queries.leases import leases
from scheduler.queries.scheduling import holds

MAX_ROWS = 200
MAX_BARS_PER_ROW = 100


class View(Input):
    by: Literal["host", "aggregate", "project"] = "project"
    aggregate: Reference | None = None
    """Only the hosts in this one."""
    start: Time | None = None
    days: Annotated[int, Field(ge=1, le=366)] = 7


class Bar(TypedDict):
    id: UUID
    name: str
    project: str
    status: str
    start: datetime
    end: datetime
    whole_hosts: bool
    count: int
    """The instances or hosts that it has in this row."""
    short: int


class HoldBar(TypedDict):
    request_id: UUID
    request: str
    project: str
    start: datetime
    """Now, if its room is kept as it comes free."""
    end: datetime
    """That of the timeline, if it has none."""
    start_is_known: bool


class Row(TypedDict):
    id: UUID
    name: str
    leases: list[Bar]
    """The 100 that start first."""
    lease_count: int
    holds: list[HoldBar]


class Timeline(TypedDict):
    start: datetime
    end: datetime
    rows: list[Row]
    """The first 200 by name, of those that have a lease or a hold in this time."""
    row_count: int


def timeline(actor: Actor, view: View) -> Timeline:
    if view.by != "project" or view.aggregate:
        actor.require_fleet_view()
    start = view.start or timezone.now()
    end, topology = start + timedelta(days=view.days), snapshots.current().topology
    within = view.aggregate and str(lookup.resolve(Aggregate.objects.all(), view.aggregate, "aggregate").id)
    shown = leases.visible(actor).filter(start__lt=end, end__gt=start)
    shown = shown.exclude(status__in=[Lease.Status.CANCELLED, Lease.Status.PENDING_APPROVAL])
    bars: dict[tuple[str, str], list[Bar]] = defaultdict(list)
    for lease in shown.defer("explanation").order_by("start", "sequence"):
        counts, short = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for slot in lease.slots:
            for row in _rows_of(topology, lease.project, slot["host"], view.by, within):
                counts[row] += 1
                short[row] += slot["short"] and lease.degraded
        for row, count in counts.items():
            bars[row].append(_bar(lease, count, short[row]))
    held: dict[tuple[str, str], list[HoldBar]] = defaultdict(list)
    for hold in holds.visible(actor):
        if (bar := _hold_bar(hold, end))["start"] < end and bar["end"] > start:
            project = hold.request.project
            for row in {
                row for slot in hold.slots for row in _rows_of(topology, project, slot["host"], view.by, within)
            }:
                held[row].append(bar)
    every = sorted(bars.keys() | held.keys())
    rows = [
        Row(
            id=UUID(id),
            name=name,
            leases=bars[name, id][:MAX_BARS_PER_ROW],
            lease_count=len(bars[name, id]),
            holds=sorted(held[name, id], key=itemgetter("start")),
        )
        for name, id in every[:MAX_ROWS]
    ]
    return Timeline(start=start, end=end, rows=rows, row_count=len(every))


def _rows_of(topology: Topology, project: Project, host_id: str, by: str, within: str | None) -> list[tuple[str, str]]:
    """The name and id of each row in which a slot on this host shows."""
    host = topology.provider(host_id) if host_id in topology.slots else None
    if within and not (host and within in host.aggregates):
        return []
    if by == "project":
        return [(project.name, str(project.id))]
    if host is None:
        return []
    return [(host.name, host.id)] if by == "host" else [(topology.aggregates[id].name, id) for id in host.aggregates]


def _hold_bar(hold: Hold, latest: datetime) -> HoldBar:
    return HoldBar(
        request_id=hold.request_id,
        request=hold.request.name,
        project=hold.request.project.name,
        start=hold.start or timezone.now(),
        end=hold.end or latest,
        start_is_known=hold.start_is_known,
    )


def _bar(lease: Lease, count: int, short: int) -> Bar:
    return Bar(
        id=lease.id,
        name=lease.name,
        project=lease.project.name,
        status=lease.status,
        start=lease.start,
        end=lease.end,
        whole_hosts=lease.whole_hosts,
        count=count,
        short=short,
    )
