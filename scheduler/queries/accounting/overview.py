"""The state of the whole fleet at a glance."""

from datetime import timedelta

import numpy as np
from django.db.models import Count, Q, QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine import columns
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask
from scheduler.errors import Invalid
from scheduler.models import Lease, Move, Provider, Request, Status, UnknownGuest, Volume, VolumeStatus
from scheduler.models.moves import OPEN
from scheduler.models.requests import PENDING
from scheduler.queries.accounting import reviews, snapshots, usage
from scheduler.queries.accounting.usage import Totals
from scheduler.queries.fleet import unknown_guests
from scheduler.queries.recovery import alarms, coverage, reserves
from scheduler.queries.scheduling import liveness
from scheduler.queries.storage import pools
from scheduler.queries.teams import approvals

LONG_WAIT = timedelta(minutes=10)
FULLEST_AGGREGATES = 8
EXAMPLES = 3
TAKES_NO_WORK = -1


class NamedTotals(Totals):
    name: str


class Concern(TypedDict):
    kind: str
    """review, unknown_guest, stalled, down, over_capacity, conflict, long_wait, long_move, stalled_delete, degraded,
    failover_held, fencing_unconfirmed, failover_stranded, fencing_test_failed, quarantined,
    clean_failed, error, uncovered, reserve_short, pool_not_mounted, unknown_volume, approval or foreign_guest."""
    count: int
    examples: list[str]


class Overview(TypedDict):
    fleet: Totals
    disabled_hosts: int
    zones: list[NamedTotals]
    fullest_aggregates: list[NamedTotals]
    requests: dict[str, int]
    """By status, without the deleted."""
    ha_guests: dict[str, int]
    """How many are `covered`, `uncovered` and `unchecked`."""
    attention: list[Concern]


class ZoneLoads(TypedDict):
    name: str
    hosts: list[str]
    loads: list[int]
    """Percent used of each host's fullest class, rounded up; -1 for a host that is down or disabled."""


def overview(actor: Actor) -> Overview:
    actor.require_fleet_view()
    snapshot = snapshots.current()
    topology, use = snapshot.topology, usage.Usage(snapshot)
    aggregates = [
        NamedTotals(name=topology.aggregates[aggregate_id].name, **use.totals(roots))
        for aggregate_id, roots in usage.roots_by_aggregate(topology).items()
        if len(roots)
    ]
    aggregates.sort(key=lambda each: (-usage.fullest_share(each), each["name"]))
    return Overview(
        fleet=use.totals(usage.roots(topology)),
        disabled_hosts=int(usage.disabled(topology).sum()),
        zones=[NamedTotals(name=zone, **use.totals(hosts)) for zone, hosts in usage.hosts_by_zone(topology).items()],
        fullest_aggregates=aggregates[:FULLEST_AGGREGATES],
        requests=count_by_status(Request.objects.all()),
        ha_guests=(ha_guests := coverage.counts()),
        attention=_attention(snapshot) + _exposure(snapshot, ha_guests["uncovered"]),
    )


def count_by_status(requests: QuerySet[Request]) -> dict[str, int]:
    live = [status for status in Status.values if status != Status.DELETED]
    counts = requests.filter(status__in=live).order_by().values_list("status").annotate(count=Count("*"))
    return dict.fromkeys(live, 0) | dict(counts)


def _attention(snapshot: Snapshot) -> list[Concern]:
    topology = snapshot.topology

    def of_hosts(kind: str, mask: Mask) -> Concern:
        slots = np.flatnonzero(mask)
        return Concern(kind=kind, count=len(slots), examples=[topology.at(slot).name for slot in slots[:EXAMPLES]])

    def of_requests(kind: str, rows: QuerySet[Request]) -> Concern:
        count = rows.count()
        names = rows.order_by("sequence").values_list("name", flat=True)[:EXAMPLES] if count else []
        return Concern(kind=kind, count=count, examples=list(names))

    def of_guests(kind: str, rows: QuerySet[UnknownGuest]) -> Concern:
        count = rows.count()
        first = rows.order_by("found_at", "guest_id")[: min(count, EXAMPLES)]
        return Concern(kind=kind, count=count, examples=[row.name for row in first])

    waiting = Request.objects.filter(status=Status.WAITING).exclude(lease__status=Lease.Status.PENDING)
    lingering = Move.objects.filter(status__in=OPEN, status_at__lt=timezone.now() - LONG_WAIT)
    no_agent_at_it = ~Q(host__state=Provider.State.UP) | Q(status_at__lt=timezone.now() - LONG_WAIT)
    degraded = [each.name for each in snapshot.calendar.bookings.values() if any(slot.short for slot in each.slots)]
    review, unknown = reviews.of(snapshots.head()), unknown_guests.for_review()
    foreign = UnknownGuest.objects.filter(foreign=True, left_alone=False)
    unmounted, found = pools.not_mounted(topology), Volume.objects.filter(status=VolumeStatus.UNKNOWN)
    strays = list(found.order_by("name").values_list("name", flat=True)) if columns.storage_pools(topology) else []
    asked = approvals.pending().order_by("sequence")
    concerns = [
        Concern(kind="review", count=int(bool(review)), examples=[review.reason] if review else []),
        of_guests("unknown_guest", unknown),
        of_requests("stalled", Request.objects.filter(status__in=PENDING if liveness.is_stalled() else ())),
        *(Concern(kind=kind, count=len(names), examples=names[:EXAMPLES]) for kind, names in alarms.raised().items()),
        of_hosts("down", usage.down(topology)),
        of_hosts("over_capacity", usage.over_capacity(snapshot)),
        Concern(kind="pool_not_mounted", count=len(unmounted), examples=unmounted[:EXAMPLES]),
        Concern(kind="unknown_volume", count=len(strays), examples=strays[:EXAMPLES]),
        of_requests("error", Request.objects.filter(status=Status.ERROR)),
        of_requests("long_wait", waiting.filter(status_at__lt=timezone.now() - LONG_WAIT)),
        of_requests("long_move", Request.objects.filter(id__in=lingering.values("request_id"))),
        of_requests("stalled_delete", Request.objects.filter(no_agent_at_it, status=Status.REQUESTED_DELETE)),
        of_hosts("clean_failed", topology.where("clean_failed".__eq__, columns.attribute, "state")),
        Concern(kind="degraded", count=len(degraded), examples=degraded[:EXAMPLES]),
        of_hosts("conflict", usage.with_conflicts(topology)),
        Concern(kind="approval", count=asked.count(), examples=list(asked.values_list("name", flat=True)[:EXAMPLES])),
        of_guests("foreign_guest", foreign),
    ]
    return [concern for concern in concerns if concern["count"]]


def _exposure(snapshot: Snapshot, uncovered: int) -> list[Concern]:
    short = [each["aggregate"] for each in reserves.views(snapshot) if each["problem"]]
    first = coverage.guests().filter(coverage.STATES["uncovered"]).order_by("sequence")[: min(uncovered, EXAMPLES)]
    concerns = [
        Concern(kind="uncovered", count=uncovered, examples=[request.name for request in first]),
        Concern(kind="reserve_short", count=len(short), examples=short[:EXAMPLES]),
    ]
    return [concern for concern in concerns if concern["count"]]


def loads(actor: Actor, resource_class: str | None = None) -> list[ZoneLoads]:
    """Every host, or with a class those that have it."""
    actor.require_fleet_view()
    snapshot = snapshots.current()
    topology, use = snapshot.topology, usage.Usage(snapshot)
    if resource_class and resource_class not in use.classes:
        raise Invalid(f"No provider has the class '{resource_class}'.", field="resource_class")
    percent = np.ceil(np.round(100 * use.share(resource_class), 6)).astype(np.int64)
    percent[usage.down(topology) | usage.disabled(topology)] = TAKES_NO_WORK
    zones = usage.hosts_by_zone(topology)
    if resource_class:
        has_class = use.capacity[use.classes.index(resource_class)] > 0
        zones = {zone: hosts[has_class[hosts]] for zone, hosts in zones.items()}
    return [
        ZoneLoads(name=zone, hosts=[topology.at(slot).name for slot in hosts.tolist()], loads=percent[hosts].tolist())
        for zone, hosts in zones.items()
        if len(hosts)
    ]
