"""What counts against a project's quota.

A project's use has five parts. `own` is what its requests and moves hold outside leases. `queued` is what its pending
requests ask for, and counts unless the project queues over its quota. `booked` is the most that its leases reserve at
one time, and `drawn` is what their guests hold. Those two overlap, so the larger one counts. A guest that outlives its
lease therefore counts until its host reports it gone. `stored` is its volumes.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from scheduler.engine import units
from scheduler.engine.queue import fair_share
from scheduler.engine.records import DISK
from scheduler.errors import Conflict
from scheduler.models import Lease, Move, Project, Request, Status, Volume
from scheduler.models.leases import LIVE
from scheduler.models.moves import OPEN

OWN, QUEUED, BOOKED, DRAWN, STORED = "own", "queued", "booked", "drawn", "stored"
_NOT_QUEUED = (Status.PENDING_APPROVAL, Status.DELETED, Status.ERROR)

Use = dict[str, dict[str, int]]
"""Part → resource class or counted thing → amount."""


def of_request(request: Request) -> Use:
    if request.status in _NOT_QUEUED and not request.host_id:
        return {}
    return _of_size(request.resources, _draws(request, request.off_leased_hosts), placed=bool(request.host_id))


def once_queued(request: Request) -> Use:
    return _of_size(request.resources, _draws(request, request.off_leased_hosts), placed=False)


def once_placed(request: Request) -> Use:
    return _of_size(request.resources, _draws(request, request.off_leased_hosts), placed=True)


def of_move(move: Move) -> Use:
    """With its request's own, the project pays for the larger of the two ends in each class."""

    def at(end: Mapping[str, Any]) -> Use:
        size = end["size"]
        return _of_size(size["resources"], _draws(move.request, size.get("off_leased_hosts", False)), placed=True)

    if move.status not in OPEN:
        return {}
    more = added(at(move.there), at(move.here), -1)
    return {part: dict(+Counter(amounts)) for part, amounts in more.items() if +Counter(amounts)}


def of_volume(volume: Volume) -> Use:
    return {STORED: {"volumes": 1, DISK: volume.size_gb}}


def _draws(request: Request, off_leased_hosts: bool) -> bool:
    return bool(request.lease_id) and not off_leased_hosts


def _of_size(resources: dict[str, int], draws: bool, *, placed: bool) -> Use:
    if not draws:
        return {OWN if placed else QUEUED: {"requests": 1, **resources}}
    return {OWN: {"requests": 1}, DRAWN: resources} if placed else {QUEUED: {"requests": 1}}


def booked(project_id: UUID, changed: Lease | None = None) -> dict[str, int]:
    """`changed` stands in for its stored row. A cancelled lease keeps what its guests still hold."""
    stored = Lease.objects.filter(project_id=project_id, status__in=LIVE)
    windows = list((stored.exclude(id=changed.id) if changed else stored).values_list("start", "end", "charge"))
    windows += [(changed.start, changed.end, changed.charge)] if changed else []
    most, at_once = Counter(leases=len(windows)), Counter[str]()
    lingering = Request.objects.filter(lease__project_id=project_id, lease__status=Lease.Status.CANCELLED)
    left: dict[UUID | None, Counter[str]] = defaultdict(Counter)
    for lease_id, counted in lingering.exclude(host=None).values_list("lease_id", "counted"):
        left[lease_id].update(counted.get(DRAWN, {}))
    for lease in Lease.objects.only("start", "end", "charge").in_bulk(left).values():
        windows.append((lease.start, lease.end, left[lease.id] & Counter(lease.charge)))
    changes: dict[datetime, Counter[str]] = defaultdict(Counter)
    for start, end, charge in windows:
        changes[start].update(charge)
        changes[end].subtract(charge)
    for time in sorted(changes):
        at_once.update(changes[time])
        most |= at_once
    return dict(+most)


def add_to(use: Use, more: Use, times: int = 1) -> None:
    """Unlike `added`, it leaves amounts of 0 in."""
    for part, amounts in more.items():
        sums = use.setdefault(part, {})
        for name, amount in amounts.items():
            sums[name] = sums.get(name, 0) + times * amount


def added(use: Use, more: Use, times: int = 1) -> Use:
    total = {part: dict(amounts) for part, amounts in use.items()}
    add_to(total, more, times)
    return {part: kept for part, sums in total.items() if (kept := {name: n for name, n in sums.items() if n})}


def total(use: Use, project: Project | None = None) -> dict[str, int]:
    """With no project, what is queued counts. Dedicated cores count as VCPU too, where only that has a limit."""
    own, reserved, drawn = (use.get(part, {}) for part in (OWN, BOOKED, DRAWN))
    if STORED in use:
        own = Counter(own) + Counter(use[STORED])
    queued = {} if project and project.queue_over_quota else use.get(QUEUED, {})
    sums = {
        name: own.get(name, 0) + queued.get(name, 0) + max(reserved.get(name, 0), drawn.get(name, 0))
        for name in sorted({*own, *queued, *reserved, *drawn})
    }
    return with_cores_as_vcpu(sums, project.quota) if project else sums


def with_cores_as_vcpu(amounts: Mapping[str, int], limits: Mapping[str, int]) -> dict[str, int]:
    if "PCPU" in amounts and cores_count_as_vcpu(limits):
        return {**amounts, "VCPU": amounts.get("VCPU", 0) + amounts["PCPU"]}
    return dict(amounts)


def cores_count_as_vcpu(quota: Mapping[str, int]) -> bool:
    return "VCPU" in quota and "PCPU" not in quota


def held(use: Use) -> dict[str, int]:
    """What its guests have, which is what fair share goes by."""
    own, drawn = use.get(OWN, {}), use.get(DRAWN, {})
    return {name: own.get(name, 0) + drawn.get(name, 0) for name in {*own, *drawn} - {"requests"}}


def recent_use(project: Project, now: datetime) -> dict[str, float]:
    seconds = (now - project.recent_use_at).total_seconds() if project.recent_use_at else 0
    return fair_share.decayed(project.recent_use, held(project.use), seconds)


def refusal(project: Project, use: Use, *, before: Use | None = None) -> Conflict | None:
    """Why the project may not come to this use. One that is over a lowered quota may shrink, or grow elsewhere."""
    errors, had = {}, project.used if before is None else total(before, project)
    for name, amount in total(use, project).items() if project.quota else ():
        limit, used = project.quota.get(name), had.get(name, 0)
        if limit is not None and amount > max(used, limit):
            wanted, left, of = (units.amount(name, each) for each in (amount - used, max(limit - used, 0), limit))
            errors[f"quota.{name}"] = [f"{units.noun(name)}: {wanted} wanted, {left} left of {of}."]
    if not errors:
        return None
    causes = " ".join(messages[0] for messages in errors.values())
    return Conflict(f"Project {project.name} would pass its quota. {causes}", code="quota_exceeded", errors=errors)


def refusal_of_lease(project: Project, lease: Lease) -> Conflict | None:
    """For a lease that is not stored yet as it stands."""
    return refusal(project, project.use | {BOOKED: booked(project.id, lease)}) if project.quota else None


class Running:
    """Each project's use as the placements so far would leave it. Only some requests count for more once placed."""

    def __init__(self) -> None:
        self._use: dict[UUID, Use] = {}

    def lacking(self, unit: Sequence[Request]) -> str:
        """The classes in which placing it would pass the quota, in words. Empty if there are none."""
        return self._with(unit)[1] if any(map(_may_count_for_more, unit)) else ""

    def add(self, unit: Sequence[Request]) -> None:
        if any(map(_may_count_for_more, unit)):
            self._use |= self._with(unit)[0]

    def _with(self, unit: Sequence[Request]) -> tuple[dict[UUID, Use], str]:
        use, lacking = dict[UUID, Use](), set[str]()
        for request in filter(_may_count_for_more, unit):
            project = request.project
            before = use.get(project.id) or self._use.get(project.id, project.use)
            use[project.id] = added(added(before, request.counted, -1), once_placed(request))
            if refused := refusal(project, use[project.id], before=before):
                lacking.update(units.noun(key.removeprefix("quota.")) for key in refused.errors)
        return use, ", ".join(sorted(lacking))


def _may_count_for_more(request: Request) -> bool:
    project = request.project
    return bool(project.quota and (project.queue_over_quota or request.lease_id))


def could_ever_allow(unit: Sequence[Request]) -> bool:
    """Whether its project's quota would admit it if the project held nothing else."""
    alone: Use = {}
    for request in unit:
        alone = added(alone, once_placed(request))
    return refusal(unit[0].project, alone, before={}) is None
