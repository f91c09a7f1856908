from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import Exists, OuterRef, Q, QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.db.expressions import among
from scheduler.engine import columns, records
from scheduler.engine import metadata as keys
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Topology
from scheduler.models import AggregateMember, Flavor, Provider, ProviderTrait
from scheduler.queries import lookup
from scheduler.queries.accounting import snapshots, usage
from scheduler.queries.filters import NamedFilters, ReferenceFilter, StrictBooleanFilter
from scheduler.queries.load import levels
from scheduler.queries.recovery.failovers import IN_QUARANTINE
from scheduler.queries.workloads import demands

_BY_FENCING = {"none": Q(fencing=None), "set": ~Q(fencing=None), "failed": Q(fencing__test_error__isnull=False)}


class InventoryView(TypedDict):
    total: int
    reserved: int
    allocation_ratio: float
    min_unit: int
    max_unit: int
    step_size: int


class MetadataSource(TypedDict):
    sources: dict[str, str]
    """Aggregate name → its value."""
    conflict: bool


class HostView(TypedDict):
    id: UUID
    name: str
    kind: str
    state: str
    enabled: bool
    disabled_reason: str
    forced_down: bool
    opted_in: bool
    inventory: dict[str, InventoryView]
    """The host's own, with its own ratios."""
    capacity: dict[str, int]
    """Over its whole tree, with the ratios in force. Likewise `used`."""
    used: dict[str, int]
    leased: dict[str, int]
    """What leases add to `used` at the highest point from now on."""
    over_capacity: bool
    load: levels.LoadView | None
    """What its agent measures. Null without fresh figures."""
    traits: list[str]
    facts: dict[str, str]
    aggregates: list[str]
    zone: str
    metadata: dict[str, str]
    metadata_sources: dict[str, MetadataSource]
    created_at: datetime


class Filters(NamedFilters):
    aggregate = ReferenceFilter("aggregates", label="Aggregate")
    zone = django_filters.CharFilter(method="in_zone", label="Zone")
    state = django_filters.ChoiceFilter(choices=Provider.State.choices)
    kind = django_filters.ChoiceFilter(choices=Provider.Kind.choices)
    enabled = StrictBooleanFilter(method="by_enabled", label="Enabled")
    trait = django_filters.CharFilter("traits__name", label="Trait")
    # The same two by the names of their fields.
    aggregates = ReferenceFilter()
    traits = django_filters.CharFilter("traits__name")
    over_capacity = StrictBooleanFilter(method="by_condition", label="Over capacity")
    conflict = StrictBooleanFilter(method="by_condition", label="Has conflicting metadata")
    fencing = django_filters.ChoiceFilter(choices=[(each, each) for each in _BY_FENCING], method="by_fencing")
    quarantined = StrictBooleanFilter(method="by_quarantine", label="Quarantined")
    flavor = django_filters.CharFilter(method="usable_by", label="Allows this flavor, and is large enough for it")

    def by_condition(self, hosts: QuerySet, name: str, wanted: bool) -> QuerySet:
        snapshot = snapshots.current()
        mask = usage.over_capacity(snapshot) if name == "over_capacity" else usage.with_conflicts(snapshot.topology)
        found = among(usage.ids_of(snapshot.topology, mask))
        return hosts.filter(found if wanted else ~found)

    def by_fencing(self, hosts: QuerySet, name: str, wanted: str) -> QuerySet:
        return hosts.filter(_BY_FENCING[wanted])

    def by_quarantine(self, hosts: QuerySet, name: str, wanted: bool) -> QuerySet:
        return hosts.filter(IN_QUARANTINE if wanted else ~IN_QUARANTINE)

    def usable_by(self, hosts: QuerySet, name: str, reference: str) -> QuerySet:
        demand = demands.of_flavor(lookup.resolve(Flavor.objects.all(), reference, "flavor"))
        topology = snapshots.current().topology
        return hosts.filter(among(usage.ids_of(topology, usage.verdict_if_empty(topology, demand).passing)))

    def in_zone(self, hosts: QuerySet, name: str, zone: str) -> QuerySet:
        zoned = AggregateMember.objects.filter(provider=OuterRef("pk"), aggregate__zone__isnull=False)
        if zone == keys.DEFAULT_ZONE:
            return hosts.exclude(Exists(zoned.exclude(aggregate__zone=zone)))
        return hosts.filter(Exists(zoned.filter(aggregate__zone=zone)))

    def by_enabled(self, hosts: QuerySet, name: str, enabled: bool) -> QuerySet:
        disabled = Exists(ProviderTrait.objects.filter(provider=OuterRef("pk"), name=DISABLED_TRAIT))
        return hosts.filter(~disabled if enabled else disabled)


def visible(actor: Actor) -> QuerySet[Provider]:
    if actor.host_id:
        return Provider.objects.filter(id=actor.host_id)
    actor.require_fleet_view()
    return Provider.objects.filter(is_host=True)


def find(actor: Actor, reference: str) -> Provider:
    return lookup.find(visible(actor), reference, "host")


def zones(actor: Actor) -> list[str]:
    """The zones that have a host. Tenants may know these."""
    topology = snapshots.current().topology
    column = topology.column(columns.zone)
    return sorted(column.values[code] for code in set(column.codes[columns.hosts(topology)].tolist()))


def describe(actor: Actor, hosts: Sequence[Provider]) -> list[HostView]:
    snapshot = snapshots.current().without_holds()
    loads = levels.of_hosts(snapshot.topology, [host.id for host in hosts])
    return [_view(snapshot, host, loads.get(host.id)) for host in hosts if str(host.id) in snapshot.topology.slots]


def _view(snapshot: Snapshot, host: Provider, load: levels.LoadView | None) -> HostView:
    topology = snapshot.topology
    record = topology.provider(str(host.id))
    capacity, used, leased, over = Counter[str](), Counter[str](), Counter[str](), False
    for slot in topology.tree(record.id):
        for name in topology.at(slot).inventories:
            capacity[name] += int(columns.capacity(topology, name)[slot])
            used[name] += int(snapshot.used(name)[slot])
            leased[name] += int(snapshot.leased(name)[slot])
            over |= bool(snapshot.unclaimed(name)[slot] < 0)
    for name in set(records.NODE_CLASSES).difference(columns.resource_classes(topology)):
        del capacity[name], used[name], leased[name]
    in_force, sources = topology.memo(("metadata_view", record.aggregates), lambda: _metadata(topology, record))
    return HostView(
        id=host.id,
        name=record.name,
        kind=record.kind,
        state=record.state,
        enabled=DISABLED_TRAIT not in record.traits,
        disabled_reason=host.disabled_reason,
        forced_down=host.forced_down,
        opted_in=record.opted_in,
        inventory={name: InventoryView(**asdict(each)) for name, each in sorted(record.inventories.items())},  # type: ignore[typeddict-item]
        capacity=dict(sorted(capacity.items())),
        used=dict(sorted(used.items())),
        leased=dict(sorted(leased.items())),
        over_capacity=over,
        load=load,
        traits=sorted(record.traits),
        facts=record.facts,
        aggregates=sorted(topology.aggregates[each].name for each in record.aggregates),
        zone=topology.zones(record)[0],
        metadata=in_force,
        metadata_sources=sources,
        created_at=host.created_at,
    )


def _metadata(topology: Topology, host: records.Provider) -> tuple[dict[str, str], dict[str, MetadataSource]]:
    joined = sorted((topology.aggregates[each] for each in host.aggregates), key=lambda aggregate: aggregate.name)
    in_force, sources = {}, {}
    for key, values in topology.metadata(host).items():
        known = keys.known_key(key)
        if known and known.numeric:
            in_force[key] = min(values, key=float)
        else:
            in_force[key] = "pack" if key == keys.POLICY and "pack" in values else ",".join(values)
        given = {aggregate.name: aggregate.metadata[key] for aggregate in joined if key in aggregate.metadata}
        sources[key] = MetadataSource(sources=given, conflict=keys.in_conflict(key, values))
    return in_force, sources
