"""What a write does to capacity, metadata, leases and the requests already placed, from the fleet before and after."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, Literal
from uuid import UUID

import numpy as np
from typing_extensions import TypedDict

from scheduler.db.chunks import chunked
from scheduler.engine import columns
from scheduler.engine import metadata as keys
from scheduler.engine.decide import fixed_verdict
from scheduler.engine.demand import Demand
from scheduler.engine.records import GUESTS, Aggregate, Booking, Provider
from scheduler.engine.rules.groups import breach
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Topology
from scheduler.models import Flavor, Image, Lease, Project, Request
from scheduler.queries import lookup
from scheduler.queries.recovery import reserves
from scheduler.queries.workloads import demands

MAX_LISTED = 100
# A guest has no quarrel with a host that only takes no more. A zone's requests follow its renaming, and every other
# change of zone is refused.
_NOT_MISMATCHES = {"enabled", "up", "zone"}
_KEPT_FOR: dict[str, tuple[str, Any]] = {
    keys.FLAVORS: ("flavor", Flavor),
    keys.IMAGES: ("image", Image),
    keys.PROJECTS_PREFIX: ("project", Project),
}


class Mismatch(TypedDict):
    id: UUID
    name: str
    project: str
    host: str
    reason: str


class MetadataConflict(TypedDict):
    key: str
    values: list[str]
    host_count: int
    hosts: list[str]
    """The first of the hosts whose aggregates would give all these values."""


class LeaseOutcome(TypedDict):
    id: str
    name: str
    project: str
    outcome: Literal["relocated", "degraded", "restored"]
    hosts: list[str]
    """The first of the hosts that would back it."""
    reason: str | None


class KeptForMissing(TypedDict):
    aggregate: str
    key: str
    noun: str
    """`flavor`, `image` or `project`."""
    missing: list[str]
    """What it lists that would not exist."""
    hosts: int
    lists_nothing_else: bool
    """Its hosts could then take nothing, unless another of their aggregates lists more."""


class Impact(TypedDict):
    hosts: int
    """How many hosts the change reaches."""
    capacity: dict[str, int]
    """Gained, or if negative lost."""
    over_capacity: list[str]
    """The first providers that would be over capacity, or further over it."""
    mismatch_count: int
    mismatches: list[Mismatch]
    """The first requests that would no longer match their host. They keep running."""
    broken_groups: list[str]
    conflicts: list[MetadataConflict]
    leases: list[LeaseOutcome]
    kept_for_missing: list[KeptForMissing]
    short_reserves: list[str]
    """A sentence for each aggregate that would lack room for failures, or lack more of it."""


def between(before: Snapshot, after: Snapshot, deleted: Collection[str] = ()) -> Impact:
    """Rows must read as they do after the change. `deleted` has the names and ids of the rows that it deleted."""
    old, new = before.topology, after.topology
    touched = np.array(new.touched_since(old.version) if new is not old else [], np.intp)
    hosts = touched[columns.hosts(new)[touched]]
    gone = sum(old.at(slot).is_host for slot in touched[touched < old.size].tolist() if _is_gone(old, new, slot))
    capacity, further_over = {}, np.zeros(new.size, np.bool_)
    for name in sorted({*columns.resource_classes(old), *columns.resource_classes(new)}):
        if gained := int(columns.capacity(new, name).sum() - columns.capacity(old, name).sum()):
            capacity[name] = gained
        further_over |= after.unclaimed(name) < np.minimum(_padded(before.unclaimed(name), new.size), 0)
    occupied = hosts[_padded(before.used(GUESTS), new.size)[hosts] > 0]
    mismatches = _mismatches(old, new, occupied.tolist())
    groups = after.groups.values() if len(occupied) else ()
    return Impact(
        hosts=len(hosts) + gone,
        capacity=capacity,
        over_capacity=[new.at(slot).name for slot in np.flatnonzero(further_over)[:MAX_LISTED].tolist()],
        mismatch_count=len(mismatches),
        mismatches=mismatches[:MAX_LISTED],
        broken_groups=sorted(group.name for group in groups if breach(after, group) and not breach(before, group)),
        conflicts=_conflicts(old, new, hosts.tolist())[:MAX_LISTED],
        leases=of_leases(before, after),
        kept_for_missing=list(_kept_for_missing(old, new, frozenset(deleted)))[:MAX_LISTED],
        short_reserves=reserves.breaches(before, after)[:MAX_LISTED],
    )


def needs_a_look(impact: Impact) -> bool:
    """Whether there is more to it than capacity that is gained, or lost without harm."""
    return any(value for name, value in impact.items() if name not in ("hosts", "capacity"))


def _is_gone(old: Topology, new: Topology, slot: int) -> bool:
    return old.providers[slot] is not None and new.providers[slot] is None


def _padded(values: Counts, size: int) -> Counts:
    """Providers keep their slots, and new ones come last."""
    return np.pad(values, (0, size - len(values)))


def _mismatches(old: Topology, new: Topology, hosts: list[int]) -> list[Mismatch]:
    def failed(topology: Topology, demand: Demand, slot: int) -> dict[str, str]:
        checks = (check for check in fixed_verdict(topology, demand).checks if check.rule not in _NOT_MISMATCHES)
        return {check.rule: check.summary for check in checks if not check.passes[slot]}

    placed, reached = Request.objects.exclude(host=None).select_related(*demands.RELATED), dict[UUID, Request]()
    for some in chunked(new.at(slot).id for slot in hosts):
        reached |= placed.filter(host_id__in=some).in_bulk()
    # Isolating an image bears on its guests wherever they run.
    for images in chunked(_existing(Image, _isolated(new) - _isolated(old)).values()):
        reached |= placed.filter(image_id__in=images).in_bulk()
    found = []
    for request in sorted(reached.values(), key=lambda request: request.sequence):
        if (slot := old.slots.get(str(request.host_id))) is None:
            continue
        demand = demands.demand(request)
        if (now := failed(new, demand, slot)) and (rules := now.keys() - failed(old, demand, slot).keys()):
            reason = "; ".join(now[rule] for rule in sorted(rules))
            host, project = new.at(slot).name, request.project.name
            found.append(Mismatch(id=request.id, name=request.name, project=project, host=host, reason=reason))
    return found


def _isolated(topology: Topology) -> set[str]:
    return {name for each in topology.aggregates.values() for name in keys.split(each.metadata.get(keys.IMAGES, ""))}


def _conflicts(old: Topology, new: Topology, hosts: list[int]) -> list[MetadataConflict]:
    def added(host: Provider, earlier: Provider | None) -> list[tuple[str, tuple[str, ...]]]:
        had = old.metadata(earlier) if earlier else {}
        in_force = new.metadata(host).items()
        return [(key, each) for key, each in in_force if each != had.get(key) and keys.in_conflict(key, each)]

    known, names = dict[tuple, list](), defaultdict(list)
    for slot in hosts:
        host, earlier = new.at(slot), old.providers[slot] if slot < old.size else None
        if (alike := (host.aggregates, earlier and earlier.aggregates)) not in known:
            known[alike] = added(host, earlier)
        for conflict in known[alike]:
            names[conflict].append(host.name)
    return [
        MetadataConflict(key=key, values=list(values), host_count=len(each), hosts=each[:MAX_LISTED])
        for (key, values), each in sorted(names.items())
    ]


def of_leases(before: Snapshot, after: Snapshot, among: Collection[str] | None = None) -> list[LeaseOutcome]:
    """The leases whose slots have changed. Their rows must read as they do after the change."""
    old, new = before.calendar.bookings, after.calendar.bookings
    both = old.keys() & new.keys() & set(new if among is None else among)
    changed = [each for each in both if old[each].slots != new[each].slots]
    found = [
        lease for some in chunked(changed) for lease in Lease.objects.filter(id__in=some).select_related("project")
    ]
    outcomes = []
    for lease in sorted(found, key=lambda lease: lease.sequence):
        earlier, booking = old[str(lease.id)], new[str(lease.id)]
        hosts = {after.topology.provider(slot.host).name for slot in booking.slots if not slot.short}
        outcomes.append(
            LeaseOutcome(
                id=booking.id,
                name=lease.name,
                project=lease.project.name,
                outcome="degraded" if _is_short(booking) else "restored" if _is_short(earlier) else "relocated",
                hosts=sorted(hosts)[:MAX_LISTED],
                reason=lease.reason,
            )
        )
    return outcomes


def _is_short(booking: Booking) -> bool:
    return any(slot.short for slot in booking.slots)


def _kept_for_missing(old: Topology, new: Topology, deleted: frozenset[str]) -> Iterator[KeptForMissing]:
    """Lists that name something which the write deleted, or that it has given a name which nothing has."""
    for aggregate in sorted(new.aggregates.values(), key=lambda each: each.name):
        earlier = old.aggregates.get(aggregate.id)
        for key, noun, model in _lists(aggregate) if deleted or earlier != aggregate else ():
            listed, had = (
                keys.split(aggregate.metadata[key]),
                keys.split(earlier.metadata.get(key, "") if earlier else ""),
            )
            if not (doubtful := [name for name in listed if name not in had or _spelt(name) in deleted]):
                continue
            existing = _existing(model, listed)
            if missing := [name for name in doubtful if name not in existing]:
                hosts = int(np.count_nonzero(columns.in_aggregate(new, aggregate.id) & columns.hosts(new)))
                yield KeptForMissing(
                    aggregate=aggregate.name,
                    key=key,
                    noun=noun,
                    missing=missing,
                    hosts=hosts,
                    lists_nothing_else=not existing,
                )


def _lists(aggregate: Aggregate) -> Iterator[tuple[str, str, Any]]:
    for key in aggregate.metadata:
        if kept_for := _KEPT_FOR.get(keys.PROJECTS_PREFIX if key.startswith(keys.PROJECTS_PREFIX) else key):
            yield key, *kept_for


def _spelt(reference: str) -> str:
    """An id in its usual form, or else the name."""
    return str(lookup.as_uuid(reference) or reference)


def _existing(model: Any, references: Collection[str]) -> dict[str, UUID]:
    found: dict[str, UUID] = {}
    for some in chunked(references):
        rows = model.objects.filter(name__in=some) | model.objects.filter(
            id__in=filter(None, map(lookup.as_uuid, some))
        )
        ids = {spelling: id for id, name in rows.values_list("id", "name") for spelling in (str(id), name)}
        found |= {each: id for each in some if (id := ids.get(each) or ids.get(_spelt(each)))}
    return found
