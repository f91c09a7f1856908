from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler import redaction
from scheduler.actors import Actor
from scheduler.engine import calendar
from scheduler.engine.demand import Demand
from scheduler.engine.explanation import Explanation
from scheduler.engine.topology import Topology
from scheduler.errors import NotFound
from scheduler.models import Lease, Provider, Request, Status
from scheduler.models.leases import LIVE, NOT_OVER
from scheduler.queries import lookup
from scheduler.queries.accounting import records, snapshots
from scheduler.queries.filters import NamedFilters, ReferenceFilter, StrictBooleanFilter, referring
from scheduler.queries.workloads import demands
from scheduler.quota_names import LEASED_HOSTS
from scheduler.redaction import Private, redacted


class LeaseView(TypedDict):
    id: UUID
    name: str
    project: str
    owner: str
    start: datetime
    end: datetime
    count: int
    whole_hosts: bool
    kind: str
    flavor: str | None
    resources: dict[str, int]
    """Of one instance. With whole hosts, the least that each must have."""
    extra_specs: dict[str, str]
    zone: str | None
    image: str | None
    status: str
    degraded: bool
    short: int
    """How many of `count` cannot be given at present."""
    reason: Private[str]
    hosts: Private[list[str]]
    requests: int
    """Those that name it and are not deleted."""
    revision: int
    created_at: datetime


class Filters(NamedFilters):
    status = django_filters.MultipleChoiceFilter(choices=Lease.Status.choices, distinct=False)
    project = ReferenceFilter()
    flavor = ReferenceFilter()
    degraded = StrictBooleanFilter()
    whole_hosts = StrictBooleanFilter()


class FleetFilters(Filters):
    host = django_filters.CharFilter(method="on_host", label="Host")

    def on_host(self, leases: QuerySet, name: str, reference: str) -> QuerySet:
        try:
            host = lookup.find(Provider.objects.all(), reference, "host")
        except NotFound:
            return leases.none()
        snapshot = snapshots.current()
        on_host = snapshot.calendar.leases_on.get(str(host.id), ())
        return leases.filter(id__in=list(on_host))


def filters_for(actor: Actor) -> type[Filters]:
    return FleetFilters if actor.sees_fleet else Filters


def rows() -> QuerySet[Lease]:
    return Lease.objects.select_related(*demands.RELATED)


def visible(actor: Actor) -> QuerySet[Lease]:
    return rows() if actor.sees_fleet else rows().filter(project_id__in=list(actor.projects))


def live(leases: QuerySet[Lease]) -> QuerySet[Lease]:
    return leases.filter(status__in=LIVE)


def not_over(leases: QuerySet[Lease]) -> QuerySet[Lease]:
    return leases.filter(status__in=NOT_OVER)


def find(actor: Actor, reference: str, project: str | None = None) -> Lease:
    return find_among(visible(actor).filter(referring("project", project)) if project else visible(actor), reference)


def find_among(leases: QuerySet[Lease], reference: str) -> Lease:
    """A name means the lease that is not over, or failing that the latest that is."""
    try:
        return lookup.find(leases, reference, "lease", named=not_over(leases))
    except NotFound:
        if "\x00" not in reference and (over := leases.filter(name=reference).order_by("sequence").last()):
            return over
        raise


def on_host(host: Provider, most: int = 8) -> list[Lease]:
    """The next to start."""
    booked = snapshots.current().calendar
    ids = sorted(booked.leases_on.get(str(host.id), ()), key=lambda id: booked.bookings[id].start)
    return list(Lease.objects.filter(id__in=ids[:most]).order_by("start"))


def undeleted_requests(lease: Lease) -> QuerySet[Request]:
    """Those whose deletion has not begun."""
    return lease.requests.exclude(status__in=[Status.REQUESTED_DELETE, Status.DELETED])


def instance(lease: Lease) -> Request:
    """One instance, as the request that it would be."""
    request = Request(project=lease.project)
    request.copy_size_from(lease)
    return request


def demand(lease: Lease) -> Demand:
    # Its requests bring their own images.
    return replace(demands.demand(instance(lease)), has_image=True)


@redacted
def describe(actor: Actor, leases: Sequence[Lease]) -> list[LeaseView]:
    drawing = Request.objects.filter(lease__in=leases).exclude(status=Status.DELETED)
    counts = Counter(drawing.values_list("lease_id", flat=True))
    topology = snapshots.current().topology

    def hosts(lease: Lease) -> list[str]:
        ids = {slot["host"] for slot in lease.slots if slot["host"] in topology.slots}
        return sorted(topology.provider(each).name for each in ids)

    return [
        LeaseView(
            id=lease.id,
            name=lease.name,
            project=lease.project.name,
            owner=lease.owner,
            start=lease.start,
            end=lease.end,
            count=lease.count,
            whole_hosts=lease.whole_hosts,
            kind=lease.kind,
            flavor=lease.flavor_name,
            resources=lease.resources,
            extra_specs=lease.extra_specs,
            zone=lease.zone,
            image=lease.image.name if lease.image else None,
            status=lease.status,
            degraded=lease.degraded,
            short=short_count(lease),
            reason=reason(lease),
            hosts=hosts(lease),
            requests=counts[lease.id],
            revision=lease.revision,
            created_at=lease.created_at,
        )
        for lease in leases
    ]


def short_count(lease: Lease) -> int:
    return sum(slot["short"] for slot in lease.slots) if lease.status in LIVE else 0


def reason(lease: Lease) -> str | None:
    return redaction.reason(lease.reason, tenant_reason(lease))


def tenant_reason(lease: Lease) -> str | None:
    if not lease.degraded:
        return lease.reason
    return f"{short_count(lease):,} of {lease.count:,} cannot be given, and there is no room for a replacement yet."


@redacted
def explanation(actor: Actor, lease: Lease) -> Explanation:
    """Of the latest search for room: at acceptance, after an edit, or for a replacement."""
    return redaction.with_reason(lease.explanation, tenant_reason(lease))


def least_totals(lease: Lease) -> dict[str, int]:
    """What one lease counts against quota, wherever it is booked."""
    if records.booking(lease).whole:
        return {LEASED_HOSTS: lease.count}
    return {name: amount * lease.count for name, amount in lease.resources.items()}


def totals(topology: Topology, lease: Lease) -> dict[str, int]:
    """Whole hosts count with all that they have when they are booked."""
    booking = records.booking(lease)
    each = calendar.amounts(topology, booking, booking.slots).values() if booking.whole else ()
    return least_totals(lease) | sum(map(Counter, each), Counter())
