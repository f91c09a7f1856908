"""Measured use over time, and what it says of a guest's size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

HOUR = 3600
HOURS_TO_JUDGE = 24
IDLE_CPUS = 0.05
HEADROOM = 1.25
MEMORY_STEP_MB = 256


@dataclass(frozen=True)
class Resolution:
    name: str
    seconds: int
    points_kept: int

    def start(self, time: float) -> int:
        return int(time) // self.seconds * self.seconds


RECENT, HOURLY = Resolution("recent", 300, 72), Resolution("hourly", HOUR, 168)


class Reading(NamedTuple):
    """One report's figures. These and points are stored as plain lists."""

    cpus: float
    memory_mb: int
    cpu_pressure: float | None
    memory_pressure: float | None
    sustained_cpus: float


class Point(NamedTuple):
    """The reports of one interval. `cpus` and the pressures are means, and `memory_mb` is the highest."""

    start: int
    reports: int
    cpus: float
    peak_cpus: float
    memory_mb: int
    cpu_pressure: float | None
    memory_pressure: float | None
    claimed_cpus: int = 0
    claimed_memory_mb: int = 0


def added(stored: Sequence[Any] | None, start: int, reading: Reading) -> Point:
    """The interval's point with one more report in it."""
    cpus, memory_mb, cpu_pressure, memory_pressure, _ = reading
    if not stored or stored[0] != start:
        return Point(start, 1, cpus, cpus, memory_mb, cpu_pressure, memory_pressure)
    old = Point(*stored)
    reports = old.reports + 1
    return Point(
        start,
        reports,
        round(old.cpus + (cpus - old.cpus) / reports, 3),
        max(old.peak_cpus, cpus),
        max(old.memory_mb, memory_mb),
        _mean(old.cpu_pressure, cpu_pressure, reports),
        _mean(old.memory_pressure, memory_pressure, reports),
    )


def _mean(earlier: float | None, latest: float | None, count: int) -> float | None:
    return latest if earlier is None or latest is None else round(earlier + (latest - earlier) / count, 3)


def appended(stored: Sequence[list[Any]], point: Point, resolution: Resolution) -> list[list[Any]]:
    """Points that are not older than the new one go, since the clock has then been set back."""
    return [*(each for each in stored if each[0] < point.start), list(point)][-resolution.points_kept :]


def size_of(resources: Mapping[str, int]) -> tuple[int, int]:
    return resources.get("VCPU", 0) + resources.get("PCPU", 0), resources.get("MEMORY_MB", 0)


def enough(peak_cpus: float, peak_memory_mb: int, claimed_cpus: int, claimed_memory_mb: int) -> tuple[int, int]:
    """The CPUs and memory that would have held the peaks with room to spare, and no more than it has."""
    memory_mb = max(math.ceil(HEADROOM * peak_memory_mb / MEMORY_STEP_MB), 1) * MEMORY_STEP_MB
    return min(max(math.ceil(HEADROOM * peak_cpus), 1), claimed_cpus), min(memory_mb, claimed_memory_mb)


class Summary(NamedTuple):
    hours: int
    mean_cpus: float
    peak_cpus: float
    peak_memory_mb: int
    finding: str | None


def summary(hourly: Sequence[Sequence[Any]]) -> Summary:
    """Of the week up to the last point, against the size that the guest had then."""
    last = Point(*hourly[-1])
    week = (each for each in hourly if each[0] > last.start - HOURLY.points_kept * HOUR)
    _, _, means, peaks, memories, *_ = zip(*week, strict=True)
    claimed, finding = (last.claimed_cpus, last.claimed_memory_mb), None
    if len(means) >= HOURS_TO_JUDGE:
        needed = enough(max(peaks), max(memories), *claimed)
        if max(means) < IDLE_CPUS:
            finding = "idle"
        elif any(0 < 2 * need <= has for need, has in zip(needed, claimed, strict=True)):
            finding = "oversized"
    return Summary(len(means), round(sum(means) / len(means), 3), max(peaks), max(memories), finding)
