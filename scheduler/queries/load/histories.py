"""Measured use against claims, over time."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine.load.history import HOURLY, RECENT, Point, Reading, Resolution, size_of
from scheduler.errors import Invalid
from scheduler.models import GuestLoad, HostLoad, HostLoadHistory, Provider, Request, Status
from scheduler.models.load import UNSTORED
from scheduler.queries.load import levels

HostPeriod = Literal["6h", "24h", "7d"]
GuestPeriod = Literal["24h", "7d"]
GUEST_PERIODS = {"24h": (HOURLY, 24), "7d": (HOURLY, HOURLY.points_kept)}
HOST_PERIODS = {"6h": (RECENT, RECENT.points_kept), **GUEST_PERIODS}


class LoadHistory(TypedDict):
    """Each list has one value per interval, which is null where nothing was measured."""

    simulated: bool
    times: list[int]
    """The start of each interval, in seconds since 1970."""
    cpus: list[float | None]
    """The mean. Likewise the pressures."""
    peak_cpus: list[float | None]
    """In the busiest minute."""
    memory_mb: list[int | None]
    """The highest."""
    cpu_pressure: list[float | None]
    memory_pressure: list[float | None]
    claimed_cpus: list[int | None]
    claimed_memory_mb: list[int | None]


class GuestUse(TypedDict):
    measured_at: datetime
    cpus: float
    memory_mb: int
    cpu_pressure: float | None
    memory_pressure: float | None


class GuestLoadHistory(LoadHistory):
    latest: GuestUse | None
    """Null without fresh figures."""


def of_host(actor: Actor, host: Provider, period: str) -> LoadHistory:
    actor.require_fleet_view()
    resolution, count = _period(HOST_PERIODS, period)
    stored = HostLoadHistory.objects.filter(pk=host.id).values_list(resolution.name, flat=True).first() or []
    load = HostLoad.objects.filter(pk=host.id).first()
    points = [*stored, load.open_points[resolution.name]] if load else stored
    return _series(points, resolution, count, bool(load and load.use["simulated"]))


def of_guest(request: Request, period: str) -> GuestLoadHistory:
    """For anyone who may see the request. It says nothing of the host."""
    resolution, count = _period(GUEST_PERIODS, period)
    stored = GuestLoad.objects.filter(pk=request.id).values_list("hourly", "simulated").first()
    points: list[Sequence[Any]] = stored[0] if stored else []
    simulated, latest = bool(stored and stored[1]), None
    if request.host_id and (load := HostLoad.objects.filter(pk=request.host_id).first()):
        simulated, (cpus, memory_mb) = load.use["simulated"], size_of(request.resources)
        for held in (dict(load.open_points.get(UNSTORED, ())), load.open_points):
            if point := held.get(str(request.id)):
                points.append(Point(*point)._replace(claimed_cpus=cpus, claimed_memory_mb=memory_mb))
        is_current = request.status != Status.STOPPED and levels.is_fresh(load.measured_at, timezone.now())
        if is_current and (found := load.guests.get(str(request.id))):
            now = Reading(*found)
            latest = GuestUse(
                measured_at=load.measured_at,
                cpus=now.cpus,
                memory_mb=now.memory_mb,
                cpu_pressure=now.cpu_pressure,
                memory_pressure=now.memory_pressure,
            )
    return {**_series(points, resolution, count, simulated), "latest": latest}


def _period(periods: dict[str, tuple[Resolution, int]], period: str) -> tuple[Resolution, int]:
    if period not in periods:
        raise Invalid(f"The period must be one of {', '.join(periods)}.", field="period")
    return periods[period]


def _series(stored: Sequence[Sequence[Any]], resolution: Resolution, count: int, simulated: bool) -> LoadHistory:
    last, points = resolution.start(timezone.now().timestamp()), {each[0]: Point(*each) for each in stored}
    times = [last - back * resolution.seconds for back in reversed(range(count))]
    measures = (name for name in Point._fields if name in LoadHistory.__annotations__)
    series = {name: [getattr(points[time], name) if time in points else None for time in times] for name in measures}
    return {"simulated": simulated, "times": times, **series}  # type: ignore[typeddict-item]
