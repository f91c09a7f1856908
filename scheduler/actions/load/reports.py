"""Stores what agents measure. It changes no claim, so it does not take the ledger's lock."""

import logging
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from pydantic import ValidationError

from scheduler.actions.load import histories
from scheduler.agent.load.messages import MAX_REPORT_CHARACTERS, MOST_MEASURED_GUESTS, LoadReport, Use
from scheduler.db import rows
from scheduler.db.chunks import chunked
from scheduler.engine.load import heat, history
from scheduler.engine.load.history import HOURLY, RECENT, Point, Reading
from scheduler.engine.snapshot import Snapshot
from scheduler.models import HostLoad
from scheduler.models.load import UNSTORED
from scheduler.queries.accounting import snapshots
from scheduler.queries.load import levels

logger = logging.getLogger(__name__)
FLUSH_SECONDS = 10
# SQLite has one writer at a time, so each write is kept short.
HOSTS_PER_WRITE = 100
# An hour ends for all guests at once. Their histories are then written over the following minutes.
GUEST_HISTORIES_PER_FLUSH = 400
_STORED = ["measured_at", "measured_since", "use", "cpu_level", "memory_level", "own_cpus", "guests", "open_points"]

_heard: dict[UUID, tuple[datetime, str]] = {}
_lock = threading.Lock()


def heard(host_id: UUID, text: str) -> None:
    """Only a note in memory, which replaces the host's last. However often an agent reports, one is read per flush."""
    if len(text) <= MAX_REPORT_CHARACTERS:
        with _lock:
            _heard[host_id] = timezone.now(), text


def flush() -> None:
    with _lock:
        taken = sorted(_heard.items())
        _heard.clear()
    allowance = GUEST_HISTORIES_PER_FLUSH
    for some in chunked(taken, HOSTS_PER_WRITE):
        batch = _Batch(allowance)
        _store(list(_parsed(some)), batch)
        allowance -= len(batch.ended_of_guests)
    if taken:
        levels.forget()


def _parsed(taken: Sequence[tuple[UUID, tuple[datetime, str]]]) -> Iterator[tuple[UUID, datetime, LoadReport]]:
    for host_id, (time, text) in taken:
        try:
            yield host_id, time, LoadReport.model_validate_json(text)
        except ValidationError as error:
            logger.info("Host %s sent a frame that is no report of load: %s", host_id, error.errors()[0]["msg"])


def _store(reports: list[tuple[UUID, datetime, LoadReport]], batch: "_Batch") -> None:
    snapshot = snapshots.current()
    earlier = HostLoad.objects.in_bulk([host_id for host_id, _, _ in reports])
    for host_id, time, report in reports:
        if str(host_id) in snapshot.topology.slots:
            batch.take(snapshot, host_id, time, report, earlier.get(host_id))
    of_hosts, of_guests = histories.of_hosts(batch.ended_of_hosts), histories.of_guests(batch.ended_of_guests)
    with transaction.atomic():
        rows.upsert(batch.latest, _STORED)
        histories.store(of_hosts, of_guests)


@dataclass
class _Batch:
    allowance: int
    latest: list[HostLoad] = field(default_factory=list)
    ended_of_hosts: list[histories.HostPoint] = field(default_factory=list)
    ended_of_guests: list[histories.GuestPoint] = field(default_factory=list)

    def take(self, snapshot: Snapshot, host_id: UUID, time: datetime, report: LoadReport, old: HostLoad | None) -> None:
        use, (cpus, memory_mb), claimed = report.host, *_size_and_claims(snapshot, str(host_id))
        use.total_cpus, use.total_memory_mb = use.total_cpus or cpus or 1, use.total_memory_mb or memory_mb or 1
        unbroken = old if old and levels.is_fresh(old.measured_at, time) else None
        weight = -math.expm1((unbroken.measured_at - time) / levels.SUSTAINED) if unbroken else 1
        before = {id: Reading(*each).sustained_cpus for id, each in unbroken.guests.items()} if unbroken else {}
        guests = {
            id: _reading(each, _smoothed(before.get(id, each.cpus), each.cpus, weight))
            for id, each in report.guests.items()
        }
        # Each guest is smoothed apart, so that its host's level falls as soon as it has left.
        own_cpus = use.cpus - sum(each.cpus for each in guests.values())
        own_cpus = _smoothed(unbroken.own_cpus, own_cpus, weight) if unbroken else own_cpus
        sustained = max(own_cpus + sum(each.sustained_cpus for each in guests.values()), 0)
        row = HostLoad.new(
            host_id=host_id,
            measured_at=time,
            measured_since=unbroken.measured_since if unbroken else time,
            use=use.model_dump(),
            cpu_level=round(heat.level(sustained, use.total_cpus, use.cpu_pressure), 4),
            memory_level=round(heat.level(use.memory_mb, use.total_memory_mb, use.memory_pressure), 4),
            own_cpus=own_cpus,
            guests={id: list(each) for id, each in guests.items()},
            open_points={},
        )
        points = old.open_points if old else {}
        self._add_to_host(row, points, _reading(use, sustained), claimed)
        self._add_to_guests(row, points, guests)
        self.latest.append(row)

    def _add_to_host(self, row: HostLoad, points: dict[str, list], reading: Reading, claimed: tuple[int, int]) -> None:
        for resolution in (RECENT, HOURLY):
            start, stored = resolution.start(row.measured_at.timestamp()), points.pop(resolution.name, None)
            if stored and stored[0] != start:
                self.ended_of_hosts.append((row, resolution, Point(*stored)))
            point = history.added(stored, start, reading)
            row.open_points[resolution.name] = list(
                point._replace(claimed_cpus=claimed[0], claimed_memory_mb=claimed[1])
            )

    def _add_to_guests(self, row: HostLoad, points: dict[str, list], guests: dict[str, Reading]) -> None:
        start, waiting, ended = HOURLY.start(row.measured_at.timestamp()), points.pop(UNSTORED, []), []
        for id, reading in guests.items():
            row.open_points[id] = list(history.added(points.get(id), start, reading))
        for id, stored in points.items():
            if stored[0] != start:
                ended.append([id, stored])
            elif len(row.open_points) < MOST_MEASURED_GUESTS:
                row.open_points.setdefault(id, stored)  # It has stopped, and keeps its part of the hour.
        # No point waits for more than an hour.
        if len(self.ended_of_guests) < self.allowance or (waiting and ended):
            self.ended_of_guests += [(row, UUID(id), Point(*stored)) for id, stored in waiting + ended]
        elif waiting or ended:
            row.open_points[UNSTORED] = waiting + ended


def _reading(use: Use, sustained: float) -> Reading:
    return Reading(use.cpus, use.memory_mb, use.cpu_pressure, use.memory_pressure, sustained)


def _smoothed(earlier: float, latest: float, weight: float) -> float:
    return round(earlier + weight * (latest - earlier), 3)


def _size_and_claims(snapshot: Snapshot, host_id: str) -> tuple[tuple[int, int], tuple[int, int]]:
    topology, totals, claimed = snapshot.topology, dict[str, int](), dict[str, int]()
    for slot in topology.tree(host_id):
        for name, inventory in topology.at(slot).inventories.items():
            totals[name] = totals.get(name, 0) + inventory.total
            claimed[name] = claimed.get(name, 0) + int(snapshot.used(name)[slot])
    return history.size_of(totals), history.size_of(claimed)
