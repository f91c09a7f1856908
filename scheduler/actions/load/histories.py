"""Adds finished points to the histories of hosts and guests. Each history is one row of a bounded length."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from scheduler.db import rows
from scheduler.db.chunks import chunked
from scheduler.engine.load import history
from scheduler.engine.load.history import HOURLY, Point, Resolution
from scheduler.models import GuestLoad, HostLoad, HostLoadHistory, Request

HostPoint = tuple[HostLoad, Resolution, Point]
GuestPoint = tuple[HostLoad, UUID, Point]


def of_hosts(ended: Sequence[HostPoint]) -> list[HostLoadHistory]:
    found = HostLoadHistory.objects.in_bulk({load.pk for load, _, _ in ended})
    for load, resolution, point in ended:
        row = found.setdefault(load.pk, HostLoadHistory.new(host_id=load.pk))
        row.measured_at = load.measured_at
        setattr(row, resolution.name, history.appended(getattr(row, resolution.name), point, resolution))
    return list(found.values())


def of_guests(ended: Sequence[GuestPoint]) -> list[GuestLoad]:
    """A host is believed only about the requests that are on it."""
    made = []
    for some in chunked(ended):
        ids = [id for _, id, _ in some]
        requests = Request.objects.filter(id__in=ids).values_list("id", "host_id", "resources")
        sizes = {(id, host_id): history.size_of(resources) for id, host_id, resources in requests}
        stored = dict(GuestLoad.objects.filter(pk__in=ids).values_list("pk", "hourly"))
        for load, id, point in some:
            if size := sizes.get((id, load.pk)):
                sized = point._replace(claimed_cpus=size[0], claimed_memory_mb=size[1])
                hourly = stored[id] = history.appended(stored.get(id, ()), sized, HOURLY)
                made.append(judged(id, hourly, load.measured_at, simulated=load.use["simulated"]))
    return made


def judged(request_id: UUID, hourly: list[list[Any]], measured_at: datetime, *, simulated: bool) -> GuestLoad:
    last = Point(*hourly[-1])
    return GuestLoad.new(
        request_id=request_id,
        measured_at=measured_at,
        hourly=hourly,
        simulated=simulated,
        claimed_cpus=last.claimed_cpus,
        claimed_memory_mb=last.claimed_memory_mb,
        **history.summary(hourly)._asdict(),
    )


def store(hosts: Sequence[HostLoadHistory], guests: Sequence[GuestLoad]) -> None:
    for model, some in ((HostLoadHistory, hosts), (GuestLoad, guests)):
        rows.upsert(some, [field.name for field in model._meta.concrete_fields if not field.primary_key])
