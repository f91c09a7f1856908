"""Reads the engine's records from the tables."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID

from django.db.models import Count, Sum

from scheduler import models
from scheduler.engine import records
from scheduler.engine.calendar import NEVER, NOW
from scheduler.engine.records import GUESTS, Delta, Moment
from scheduler.models.leases import LIVE
from scheduler.queries.networks import networks

INVENTORY_FIELDS = tuple(field.name for field in fields(records.Inventory))
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def moment(time: datetime) -> Moment:
    return (time - _EPOCH) // _TICK


def time_of(moment: Moment) -> datetime:
    return _EPOCH + moment * _TICK


def terms(ends_at: datetime | None, lease_id: UUID | None) -> tuple[Moment | None, str | None]:
    return moment(ends_at) if ends_at else None, str(lease_id) if lease_id else None


def providers(ids: Collection[UUID] | None = None) -> dict[str, records.Provider]:
    """The given providers, or all, oldest first."""

    def rows(model: Any, *columns: str) -> Any:
        found = model.objects.all() if ids is None else model.objects.filter(provider_id__in=ids)
        return found.values_list("provider_id", *columns).iterator(10_000)

    # A fleet has few distinct inventories and sets, and sharing them saves most of its memory.
    inventory, shared, text = cache(records.Inventory), cache(lambda value: value), cache(str)
    inventories: dict[UUID, dict[str, records.Inventory]] = defaultdict(dict)
    traits, aggregates = defaultdict(list), defaultdict(list)
    for provider_id, resource_class, *numbers in rows(models.Inventory, "resource_class", *INVENTORY_FIELDS):
        inventories[provider_id][shared(resource_class)] = inventory(*numbers)
    for provider_id, name in rows(models.ProviderTrait, "name"):
        traits[provider_id].append(name)
    for provider_id, aggregate_id in rows(models.AggregateMember, "aggregate_id"):
        aggregates[provider_id].append(text(aggregate_id))
    found = models.Provider.objects.all() if ids is None else models.Provider.objects.filter(id__in=ids)
    columns = ("id", "name", "root_id", "parent_id", "facts", "kind", "state", "opted_in", "mounts")
    return {
        text(row.id): records.Provider(
            id=text(row.id),
            name=row.name,
            root=text(row.root_id),
            parent=text(row.parent_id) if row.parent_id else None,
            inventories=inventories[row.id],
            traits=shared(frozenset(traits[row.id])),
            aggregates=shared(frozenset(aggregates[row.id])),
            facts=row.facts,
            kind=shared(row.kind),
            state=shared(row.state),
            opted_in=row.opted_in,
            mounts=row.mounts,
        )
        for row in found.order_by("sequence").values_list(*columns, named=True).iterator(10_000)
    }


def aggregate(row: models.Aggregate) -> records.Aggregate:
    return records.Aggregate(str(row.id), row.name, dict(row.metadata))


def group(row: models.Group) -> records.Group:
    return records.Group(str(row.id), row.name, row.policy, row.scope, row.max_per_scope)


def booking(row: models.Lease) -> records.Booking:
    return records.Booking(
        id=str(row.id),
        name=row.name,
        start=moment(row.start),
        end=moment(row.end),
        active=row.status == models.Lease.Status.ACTIVE,
        whole=row.whole_hosts or row.kind == models.Request.Kind.BAREMETAL,
        slots=tuple(records.Slot(**slot) for slot in row.slots),
    )


def hold(row: models.Hold) -> records.Booking:
    return records.Booking(
        id=str(row.request_id),
        name=row.name,
        start=moment(row.start) if row.start else NOW,
        end=moment(row.end) if row.end else NEVER,
        active=row.start is None,
        slots=tuple(records.Slot(**slot) for slot in row.slots),
        hold=records.Hold(str(row.project_id), moment(row.since), row.start_is_known, row.preempting),
    )


def everything() -> Delta:
    """The change that turns an empty snapshot into the stored state."""
    delta = Delta(
        providers=dict(providers()),
        aggregates={str(row.id): aggregate(row) for row in models.Aggregate.objects.all()},
        groups={str(row.id): group(row) for row in models.Group.objects.all()},
        bookings={str(row.id): booking(row) for row in models.Lease.objects.filter(status__in=LIVE)},
    )
    delta.bookings |= {str(row.request_id): hold(row) for row in models.Hold.objects.all()}
    for provider_id, name, used in models.Claim.objects.values_list("provider_id", "resource_class").annotate(
        Sum("amount")
    ):
        delta.add_use(name, str(provider_id), used)
    present = models.Consumer.objects.exclude(host=None).values_list("host_id", "guest", "busy", "group_id")
    for host_id, guest, busy, group_id, count in present.annotate(Count("id")):
        delta.add_presence(str(host_id), guest=guest, busy=busy, group=str(group_id) if group_id else None, sign=count)
    delta.networks = {str(row.id): networks.record(row) for row in models.Network.objects.all()}
    delta.add_addresses((str(id), at) for id, at in models.Interface.objects.values_list("network_id", "address"))
    for host_id, plugs in models.Consumer.objects.filter(plugs__isnull=False).values_list("host_id", "plugs"):
        delta.add_plugs(str(host_id), plugs or ())
    dated = models.Consumer.objects.exclude(ends_at=None, lease=None)
    for host_id, ends_at, lease_id in dated.filter(guest=True).values_list("host_id", "ends_at", "lease_id"):
        delta.add_terms({str(host_id): {GUESTS: 1}}, *terms(ends_at, lease_id))
    columns = ("provider_id", "resource_class", "amount", "ends_at", "consumer__lease_id")
    for provider_id, name, amount, *held in models.Claim.objects.filter(consumer__in=dated).values_list(*columns):
        delta.add_terms({str(provider_id): {name: amount}}, *terms(*held))
    return delta
