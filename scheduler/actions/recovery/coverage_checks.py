"""Tries a failover for each host that has `ha` guests, on a copy of the fleet, and stores what it finds.

A sweep is a generator in one worker's memory. Each host's result is stored at once, and the next sweep begins with
those that were checked longest ago, so a worker that dies loses one host's work.
"""

import logging
import time
from dataclasses import dataclass, field
from uuid import UUID

import numpy as np
from django.db.models import Count, Min
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import ledger
from scheduler.actions.planning import losses, studies
from scheduler.actions.recovery import restarts
from scheduler.actors import SCHEDULER
from scheduler.engine import columns, reserves
from scheduler.engine.planning import emptying
from scheduler.engine.planning.resumable import Resumable
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Coverage, Fencing, Request
from scheduler.queries.accounting import snapshots
from scheduler.queries.planning.occupancy import Occupancy
from scheduler.queries.recovery import coverage, eligibility

logger = logging.getLogger(__name__)
SLICE_SECONDS = 0.1
SECONDS_BETWEEN_SWEEPS = 5
MAX_NAMED = 3
_FOUND = ("host_id", "covered", "loss", "destination", "reason")


@dataclass
class _Trial:
    """One loss. Both tables are by request id."""

    destinations: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def has(self, request: Request) -> bool:
        return str(request.id) in self.destinations or str(request.id) in self.reasons


@dataclass
class _Sweeps:
    work: Resumable[bool] | None = None
    began_at: float = -SECONDS_BETWEEN_SWEEPS
    swept: tuple[int, str] | None = None
    """The ledger's revision and stamp when the last one began."""


_sweeps = _Sweeps()


def advance() -> None:
    """One slice. A fleet that has not changed is not swept again."""
    work, _sweeps.work = _sweeps.work, None
    if work is None:
        if time.monotonic() - _sweeps.began_at < SECONDS_BETWEEN_SWEEPS:
            return
        head, _sweeps.began_at = snapshots.head(), time.monotonic()
        if _sweeps.swept == (head.revision, head.stamp):
            return
        work, _sweeps.swept = sweep(), (head.revision, head.stamp)
    _sweeps.work = None if studies.within(SLICE_SECONDS, work) else work


def sweep() -> Resumable[bool]:
    began, trials = timezone.now(), dict[frozenset[str], _Trial]()
    by_host = coverage.guests().values("host_id")
    due = by_host.annotate(
        unchecked=Count("id", filter=coverage.STATES["unchecked"]), oldest=Min("coverage__checked_at")
    )
    for host_id in list(due.order_by("-unchecked", "oldest").values_list("host_id", flat=True)):
        guests = coverage.guests().filter(host_id=host_id)
        # Another worker may have been here since.
        if guests.exclude(coverage.CHECKED, coverage__checked_at__gt=began).exists():
            try:
                yield from _check(host_id, list(guests.select_related("coverage")), trials)
            except Exception:
                _sweeps.swept = None
                logger.exception("The guests of host %s could not be checked, and are tried again", host_id)
        yield 0
    return True


def _check(host_id: UUID, requests: list[Request], trials: dict[frozenset[str], _Trial]) -> Resumable[None]:
    today, now = Occupancy(), timezone.now()
    if str(host_id) not in today.snapshot.topology.slots:
        return
    tried = {}
    for loss, lost in _losses(today.snapshot, str(host_id)).items():
        known = trials.get(lost)
        # The hosts of a rack share one trial, unless a guest has come since.
        if not known or not all(map(known.has, requests)):
            known = trials[lost] = yield from _try(today, sorted(lost))
        tried[loss] = known
    unfenced, found = _why_not_fenced(host_id), []
    for request in requests:
        id = str(request.id)
        loss, trial = min(tried.items(), key=lambda each: id in each[1].destinations)
        if trial.has(request):
            reason = " ".join(filter(None, [unfenced, trial.reasons.get(id)])) or None
            outcome = {"covered": not reason, "destination": trial.destinations.get(id), "reason": reason}
            found.append(Coverage(request_id=request.id, host_id=host_id, loss=loss, checked_at=now, **outcome))
    _store(today.snapshot.topology.provider(str(host_id)).name, requests, found)


def _losses(snapshot: Snapshot, host_id: str) -> dict[str, frozenset[str]]:
    """What the host's aggregates keep room for, or else the host alone. By name."""
    topology, found = snapshot.topology, dict[str, frozenset[str]]()
    host, declared = topology.provider(host_id), reserves.declared(topology)
    for reserve in (declared[each] for each in sorted(host.aggregates & declared.keys())):
        if reserve.scope != columns.HOST_SCOPE:
            for place in columns.places(topology, host, reserve.scope):
                there = columns.hosts(topology) & topology.where({place}.intersection, columns.places, reserve.scope)
                found[f"{reserve.scope} {place}"] = frozenset(
                    topology.at(slot).id for slot in np.flatnonzero(there).tolist()
                )
        elif reserve.count > 1:
            others = [each for each in map(topology.at, _roomiest(snapshot, reserve)) if each.id != host_id]
            lost = [host, *others[: reserve.count - 1]]
            more = f" and {len(lost) - MAX_NAMED:,} more" if len(lost) > MAX_NAMED else ""
            found[", ".join(each.name for each in lost[:MAX_NAMED]) + more] = frozenset(each.id for each in lost)
    return found or {host.name: frozenset([host_id])}


def _roomiest(snapshot: Snapshot, reserve: reserves.Reserve) -> list[int]:
    """Trying every set of hosts would take too long, so those that the guests would count on most are lost."""
    topology, room = snapshot.topology, np.zeros(len(reserve.hosts))
    for name, needed in zip(columns.resource_classes(topology), reserve.needed, strict=True):
        room += columns.sum_over_trees(topology, np.maximum(snapshot.free(name), 0))[reserve.hosts] / max(needed, 1)
    return reserve.hosts[np.argsort(-room, kind="stable")[: reserve.count]].tolist()


def _try(today: Occupancy, host_ids: list[str]) -> Resumable[_Trial]:
    """Leases are repaired first, and then the guests are evacuated by priority."""
    _, fleet = yield from losses.without(today, host_ids)
    occupants, trial = (yield from fleet.of(host_ids, lost=True)), _Trial()
    wanted = {str(each.id): each for each in coverage.guests().filter(host_id__in=host_ids).select_related("guest")}
    trial.reasons = {each["id"]: each["reason"] for each in occupants.blockers if each["id"] in wanted}
    trial.reasons |= {id: reason for id, each in wanted.items() if (reason := eligibility.why_left(each))}
    guests = [guest for guest in occupants.guests if guest.id in wanted and guest.id not in trial.reasons]
    snapshot = fleet.snapshot
    for equals in restarts.by_priority(fleet, guests, wanted):
        evacuated = yield from emptying.in_stages((yield from emptying.search(snapshot, equals)))
        snapshot = evacuated.snapshot
        trial.destinations |= {id: snapshot.topology.provider(host).name for id, host in evacuated.destinations.items()}
        trial.reasons |= {guest.id: reason for guest, reason in evacuated.stuck}
    return trial


def _why_not_fenced(host_id: UUID) -> str | None:
    if not (method := Fencing.objects.filter(host_id=host_id).select_related("host").first()):
        return "Its host has no fencing method."
    if method.test_error:
        return "The latest test of its host's fencing method failed."
    return eligibility.why_unwatched(method.host)


def _store(host_name: str, requests: list[Request], found: list[Coverage]) -> None:
    def facts(row: Coverage | None) -> list[object]:
        return [getattr(row, name, None) for name in _FOUND]

    known = {request.id: getattr(request, "coverage", None) for request in requests}
    if all(facts(row) == facts(known[row.pk]) for row in found):
        Coverage.objects.filter(pk__in=[row.pk for row in found]).update(checked_at=timezone.now())
        return
    with ledger.write(SCHEDULER) as tx:
        Coverage.objects.bulk_create(
            found, update_conflicts=True, update_fields=[*_FOUND, "checked_at"], unique_fields=["request"]
        )
        if any(facts(row)[:2] != facts(known[row.pk])[:2] for row in found):
            covered = sum(row.covered for row in found)
            counts = events.CoverageData(
                id=found[0].host_id, name=host_name, covered=covered, uncovered=len(found) - covered
            )
            tx.emit(events.HOST_COVERAGE, counts)
