"""Reads the engine's records from the tables."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID

import orjson
from django.db.models import Count, Sum, TextField
from django.db.models.functions import Cast

from scheduler import models
from scheduler.engine import records
from scheduler.engine.calendar import NEVER, NOW
from scheduler.engine.records import GUESTS, Delta, Moment
from scheduler.models.leases import LIVE
from scheduler.queries.networks import networks

INVENTORY_FIELDS = tuple(field.name for field in fields(records.Inventory))
ROWS_AT_ONCE = 500
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def moment(time: datetime) -> Moment:
    return (time - _EPOCH) // _TICK


def time_of(moment: Moment) -> datetime:
    return _EPOCH + moment * _TICK


def terms(ends_at: datetime | None, lease_id: UUID | None) -> tuple[Moment | None, str | None]:
    return moment(ends_at) if ends_at else None, str(lease_id) if lease_id else None


def providers(ids: Collection[UUID] | None = None) -> dict[str, records.Provider]:
    """The given providers, or all, oldest first."""

    # A fleet has few distinct inventories, sets and facts. Sharing them, also while they are read, saves most memory.
    shared, text, inventory = cache(lambda value: value), cache(str), cache(records.Inventory)
    as_set, as_dict, parsed = cache(frozenset[str]), cache(dict[str, records.Inventory]), cache(orjson.loads)

    def gathered(model: Any, columns: Sequence[str], make: Callable[..., Hashable]) -> dict[str, tuple]:
        rows = model.objects.all() if ids is None else model.objects.filter(provider_id__in=ids)
        found: dict[str, tuple] = {}
        for provider_id, *values in rows.values_list("provider_id", *columns).iterator(ROWS_AT_ONCE):
            key = shared(str(provider_id))
            found[key] = shared((*found.get(key, ()), make(*values)))
        return found

    columns = ("resource_class", *INVENTORY_FIELDS)
    inventories = gathered(models.Inventory, columns, lambda name, *numbers: (name, inventory(*numbers)))
    traits = gathered(models.ProviderTrait, ["name"], str)
    aggregates = gathered(models.AggregateMember, ["aggregate_id"], text)
    stored = models.Provider.objects.all() if ids is None else models.Provider.objects.filter(id__in=ids)
    as_text = (Cast(name, TextField()) for name in ("facts", "mounts"))
    rows = stored.order_by("sequence").values_list(
        "id", "name", "root_id", "parent_id", "kind", "state", "opted_in", *as_text
    )
    found = {}
    for id, name, root_id, parent_id, kind, state, opted_in, facts, mounts in rows.iterator(ROWS_AT_ONCE):
        key = shared(str(id))
        found[key] = records.Provider(
            id=key,
            name=name,
            root=shared(str(root_id)),
            parent=shared(str(parent_id)) if parent_id else None,
            inventories=as_dict(inventories.get(key, ())),
            traits=as_set(traits.get(key, ())),
            aggregates=as_set(aggregates.get(key, ())),
            facts=parsed(facts),
            kind=shared(kind),
            state=shared(state),
            opted_in=opted_in,
            mounts=parsed(mounts),
        )
    return found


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
    sums, keys = models.Claim.objects.values_list("provider_id", "resource_class"), {id: id for id in delta.providers}
    for provider_id, name, used in sums.annotate(Sum("amount")).iterator(ROWS_AT_ONCE):
        delta.add_use(name, keys[str(provider_id)], used)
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
