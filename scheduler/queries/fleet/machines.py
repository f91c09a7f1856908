"""Bare-metal hosts as a provisioning tool sees them: who has each, and whether it needs a wipe."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice
from uuid import UUID

import django_filters
import numpy as np
from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Value, When
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.db.expressions import among
from scheduler.engine import columns
from scheduler.engine.decide import verdict
from scheduler.engine.machines import BAREMETAL, NOT_READY, exist
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Claim, Flavor, Ledger, Machine, Order, Provider, ProviderTrait, Request
from scheduler.queries import lookup
from scheduler.queries.accounting import records, reviews, snapshots
from scheduler.queries.catalog import flavors
from scheduler.queries.filters import NamedFilters, ReferenceFilter, StrictBooleanFilter
from scheduler.queries.workloads import demands

MAX_FLAVORS_TRIED = 20
WIPE_IS_HELD = "Its wipe was ordered before a restore, and waits for an admin's review."
STATES = ("available", "in_use", *NOT_READY, "maintenance", "leased")


class MachineView(TypedDict):
    id: UUID
    name: str
    state: str
    """The first to hold of `in_use`, `cleaning`, `clean_failed`, `withheld`, `maintenance`, `leased`, `available`."""
    maintenance: bool
    maintenance_reason: str
    reason: str
    """The provisioning tool's words on why it is not ready."""
    resources: dict[str, int]
    traits: list[str]
    consumer: UUID | None
    request: str | None
    """Null when the consumer is a Placement client's."""
    project: str | None
    lease: str | None
    """The lease that has it now, or else the next that will."""
    lease_start: datetime | None
    wipe: int
    """The number of the latest wipe, which its report must give."""
    wipe_asked_at: datetime | None
    ironic_node: UUID | None


class Filters(NamedFilters):
    state = django_filters.ChoiceFilter("standing", choices=[(state, state) for state in STATES], label="State")
    maintenance = StrictBooleanFilter(label="Maintenance")
    resource_class = django_filters.CharFilter("inventories__resource_class", label="Resource class")
    trait = django_filters.CharFilter("traits__name", label="Trait")
    aggregate = ReferenceFilter("aggregates", label="Aggregate")


def visible(actor: Actor) -> QuerySet[Provider]:
    actor.require_fleet_view()
    off = Exists(ProviderTrait.objects.filter(provider=OuterRef("pk"), name=DISABLED_TRAIT))
    snapshot = snapshots.current()
    bookings = snapshot.calendar.bookings.values()
    leased = [slot.host for each in bookings if each.active and each.whole for slot in each.slots if not slot.short]
    any_cleaning = snapshot.topology.where("cleaning".__eq__, columns.attribute, "state").any()
    held_wipe = Q(state="cleaning") & reviews.held(snapshots.head() if any_cleaning else Ledger(), Order.WIPE)
    standing = Case(
        When(Exists(Claim.objects.filter(provider__root_id=OuterRef("pk"))), then=Value("in_use")),
        # A tool that lists the machines to wipe must not find one that may have been given out since a backup.
        When(held_wipe, then=Value("withheld")),
        When(state__in=list(NOT_READY), then="state"),
        When(off, then=Value("maintenance")),
        When(among(leased), then=Value("leased")),
        default=Value("available"),
    )
    return Provider.objects.filter(is_host=True, kind=Provider.Kind.BAREMETAL).annotate(
        maintenance=off, standing=standing
    )


def find(actor: Actor, reference: str) -> Provider:
    return lookup.find(visible(actor), reference, "machine")


def owner(host: Provider) -> UUID | None:
    return Claim.objects.filter(provider__root_id=host.id).values_list("consumer_id", flat=True).first()


def describe(actor: Actor, hosts: Sequence[Provider]) -> list[MachineView]:
    """The rows must come from `visible`."""
    ids, snapshot = [host.id for host in hosts], snapshots.current()
    topology, calendar = snapshot.topology, snapshot.calendar
    machines = Machine.objects.in_bulk(ids)
    held = Claim.objects.filter(provider__root_id__in=ids)
    holders = held.values_list("provider__root_id", "consumer_id", "consumer__project")
    owners = {root: (consumer, project) for root, consumer, project in holders}
    ours = Request.objects.filter(host_id__in=ids).values_list("id", "name", "project__name")
    requests: dict[UUID | None, tuple[str, str]] = {id: (name, project) for id, name, project in ours}

    def view(host: Provider) -> MachineView:
        record, machine = topology.provider(str(host.id)), machines.get(host.id) or Machine()
        consumer, project = owners.get(host.id, (None, None))
        request, project = requests.get(consumer, (None, project))
        booked = (calendar.bookings[id] for id in calendar.leases_on.get(record.id, ()))
        lease = min(booked, key=lambda booking: booking.start, default=None)
        is_held = (host.state, vars(host)["standing"]) == (Provider.State.CLEANING, "withheld")
        return MachineView(
            id=host.id,
            name=host.name,
            state=vars(host)["standing"],
            maintenance=DISABLED_TRAIT in record.traits,
            maintenance_reason=host.disabled_reason,
            reason=WIPE_IS_HELD if is_held else machine.reason,
            resources={name: each.capacity for name, each in sorted(record.inventories.items())},
            traits=sorted(record.traits - {DISABLED_TRAIT}),
            consumer=consumer,
            request=request,
            project=project,
            lease=lease.name if lease else None,
            lease_start=records.time_of(lease.start) if lease else None,
            wipe=machine.wipe,
            wipe_asked_at=None if is_held else machine.wipe_asked_at,
            ironic_node=machine.ironic_node,
        )

    return [view(host) for host in hosts if str(host.id) in topology.slots]


def resource_classes() -> list[str]:
    """What a request can name to get a machine, the commonest first: each one's custom classes, or else its VCPU."""
    topology, counts = snapshots.current().topology, Counter[str]()
    for slot in np.flatnonzero(topology.where(BAREMETAL.__eq__, columns.attribute, "kind")).tolist():
        offered = topology.at(slot).inventories
        counts.update([name for name in offered if name.startswith("CUSTOM_")] or offered.keys() & {"VCPU"})
    return sorted(counts, key=lambda name: (-counts[name], name))


def only_machines_have(snapshot: Snapshot, resources: dict[str, int]) -> bool:
    topology = snapshot.topology
    having = columns.hosts(topology)
    for name in resources:
        having = having & columns.any_in_reach(topology, columns.capacity(topology, name) > 0)
    bare = topology.where(BAREMETAL.__eq__, columns.attribute, "kind")
    return bool(having.any() and bare[having].all())


def is_for_machines(snapshot: Snapshot, flavor: Flavor) -> bool:
    return only_machines_have(snapshot, demands.specs_of_flavor(flavor).query.totals())


def flavors_for_machines(actor: Actor) -> list[str]:
    snapshot = snapshots.current()
    rows = flavors.visible(actor) if exist(snapshot.topology) else ()
    return [row.name for row in rows if is_for_machines(snapshot, row)]


def flavor_with_room(actor: Actor) -> str | None:
    """The first flavor that asks for a custom class, and for which a machine is free."""
    snapshot = snapshots.current()
    asked = ((row.name, demands.of_flavor(row)) for row in flavors.visible(actor).order_by("name"))
    custom = (each for each in asked if any(name.startswith("CUSTOM_") for name in each[1].specs.query.totals()))
    for name, demand in islice(custom, MAX_FLAVORS_TRIED):
        if verdict(snapshot, replace(demand, kind=BAREMETAL)).passing.any():
            return name
    return None
