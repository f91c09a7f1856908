"""Hosts' present load. Figures that are stale count as unknown."""

from collections.abc import Collection
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.agent.load.messages import REPORT_SECONDS
from scheduler.db.chunks import chunked
from scheduler.engine.load import heat
from scheduler.engine.load.heat import Heat
from scheduler.engine.topology import Topology
from scheduler.models import HostLoad

FRESH_FOR = timedelta(seconds=3 * REPORT_SECONDS)
SUSTAINED = timedelta(minutes=5)
"""The time over which the use of CPUs is smoothed."""
REMEMBERED_FOR = timedelta(seconds=10)
# The clocks of two servers differ a little. Figures from further ahead mean that the clock was set back.
_SKEW = timedelta(seconds=30)


class LoadView(TypedDict):
    measured_at: datetime
    simulated: bool
    """The figures are made up by a simulated agent."""
    cpus: float
    """How many were busy, over the last minute."""
    total_cpus: int
    memory_mb: int
    total_memory_mb: int
    cpu_pressure: float | None
    """The share of the time in which some work waited for a CPU. Likewise `memory_pressure`."""
    memory_pressure: float | None
    level: float
    """The share of its CPUs or its memory that is wanted, whichever is higher. It can pass 1."""
    hot: bool


def is_fresh(measured_at: datetime, now: datetime) -> bool:
    return -_SKEW <= now - measured_at <= FRESH_FOR


def fresh() -> QuerySet[HostLoad]:
    now = timezone.now()
    return HostLoad.objects.filter(measured_at__range=(now - FRESH_FOR, now + _SKEW))


def above(level: float) -> Q:
    return Q(cpu_level__gt=level) | Q(memory_level__gt=level)


def is_reporting(topology: Topology, host_id: object) -> bool:
    slot = topology.slots.get(str(host_id))
    return slot is not None and bool(heat.reporting(topology)[slot])


def of_hosts(topology: Topology, host_ids: Collection[UUID] | None = None) -> dict[UUID, LoadView]:
    """Those that are known, of these hosts or of all."""
    rows = fresh().values_list("pk", "measured_at", "use", "cpu_level", "memory_level")
    if host_ids is None:
        found = list(rows) if heat.reporting(topology).any() else []
    else:
        asked = [id for id in host_ids if is_reporting(topology, id)]
        found = [row for some in chunked(asked) for row in rows.filter(pk__in=some)]
    limits = heat.limits(topology)
    return {
        id: {"measured_at": time, **use, "level": max(both), "hot": bool(max(both) > limits[topology.slots[str(id)]])}  # type: ignore[typeddict-item]
        for id, time, use, *both in found
        if is_reporting(topology, id)
    }


_remembered: tuple[datetime, float, Heat | None] | None = None


def forget() -> None:
    global _remembered
    _remembered = None


def heat_of(topology: Topology) -> Heat | None:
    """None while no host is warm. It is read anew every few seconds, and not for each decision."""
    global _remembered
    if (warm_from := topology.memo("warm_from", _warm_from, topology)) is None:
        return None
    now, known = timezone.now(), _remembered
    if known is None or known[1] != warm_from or not known[0] <= now < known[0] + REMEMBERED_FOR:
        warm = fresh().filter(above(warm_from))
        found = {str(id): max(both) for id, *both in warm.values_list("pk", "cpu_level", "memory_level")}
        known = _remembered = now, warm_from, Heat(found) if found else None
    return known[2]


def _warm_from(topology: Topology) -> float | None:
    """The lowest level at which any host with an agent is warm. None if there is no such host."""
    limits = heat.limits(topology)[heat.reporting(topology)]
    return float(limits.min()) - heat.MARGIN if len(limits) else None
