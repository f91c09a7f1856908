"""Invariants that every write must keep, whichever action made it. They run last, on the state it would leave."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from django.db.models import Q

from scheduler.actions.accounting.ledger import Write
from scheduler.db.chunks import chunked
from scheduler.engine import columns, units
from scheduler.engine.records import BUSY, GUESTS, Delta
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict
from scheduler.models import Consumer, Inventory, Request


@dataclass
class _Overused:
    providers: set[str] = field(default_factory=set)


def accept_overuse(tx: Write, provider_ids: Collection[str]) -> None:
    """For claims that record what a host runs already. Refusing them would only hide that it is over capacity."""
    tx.notes(_Overused).providers.update(provider_ids)


def check_fleet(tx: Write) -> None:
    if tx.delta:
        check(tx.before, tx.snapshot, tx.delta, tx.notes(_Overused).providers)


def check(before: Snapshot, after: Snapshot, delta: Delta, overused: Collection[str] = ()) -> None:
    if after.topology is not before.topology:
        touched = [
            slot for slot in after.topology.touched_since(before.topology.version) if after.topology.providers[slot]
        ]
        _check_zones(before, after, touched)
        _check_shrunk_inventories(after, touched)
    if overused:
        _check_shrunk_inventories(after, [after.topology.slots[provider_id] for provider_id in overused])
    _check_capacity(after, delta, overused)


def _check_capacity(after: Snapshot, delta: Delta, overused: Collection[str]) -> None:
    for resource_class, differences in delta.used.items():
        if resource_class in (GUESTS, BUSY):
            continue
        free = after.unclaimed(resource_class)
        for provider_id, added in differences.items():
            if added > 0 and provider_id not in overused and (left := int(free[after.topology.slots[provider_id]])) < 0:
                name = after.topology.provider(provider_id).name
                wanted, had = units.amount(resource_class, added), units.amount(resource_class, max(left + added, 0))
                raise Conflict(
                    f"{name} has too little {units.noun(resource_class)}: {wanted} wanted, {had} free.",
                    code="over_capacity",
                )


def _check_zones(before: Snapshot, after: Snapshot, touched: list[int]) -> None:
    moved: dict[str, list[str]] = defaultdict(list)
    for host in filter(lambda provider: provider.is_host, map(after.topology.at, touched)):
        zones = after.topology.zones(host)
        if len(zones) > 1:
            message = f"Host {host.name} would be in zones {' and '.join(zones)}. A host can be in only one."
            raise Conflict(message, code="zone_conflict", field="zone")
        if host.id in before.topology.slots and before.topology.zones(before.topology.provider(host.id)) != zones:
            moved[zones[0]].append(host.id)
    for zone, host_ids in moved.items():
        for some in chunked(host_ids):
            pinned = Request.objects.exclude(zone=None).exclude(zone=zone)
            held = Consumer.objects.filter(host_id__in=some).select_related("host")
            if consumer := held.filter(Q(id__in=pinned.values("id")) | Q(id__in=pinned.values("move_id"))).first():
                request = pinned.get(Q(id=consumer.id) | Q(move_id=consumer.id))
                raise Conflict(
                    f"Host {consumer.host} would leave zone {request.zone} for {zone}, but request {request.name} on "
                    f"it asked for {request.zone}. Move or delete that request first.",
                    code="zone_in_use",
                    field="zone",
                )


def _check_shrunk_inventories(after: Snapshot, touched: list[int]) -> None:
    slots = np.array(touched, np.intp)
    for resource_class in set(after.counters()) - {GUESTS, BUSY}:
        used = after.used(resource_class)
        for slot in slots[used[slots] > columns.capacity(after.topology, resource_class)[slots]].tolist():
            provider = after.topology.at(slot)
            if resource_class not in provider.inventories:
                raise Conflict(
                    f"The {resource_class} of {provider.name} is in use, so it cannot be removed.",
                    code="inventory_in_use",
                    field=f"inventory.{resource_class}",
                )
            inventory = Inventory.objects.filter(provider_id=provider.id, resource_class=resource_class)
            inventory.update(used_when_shrunk=int(used[slot]))
