"""Providers, their inventories, traits and memberships: what the portal and the Placement API both change.

These take checked values and leave permissions to their callers.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from uuid import UUID, uuid4

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.db import rows
from scheduler.db.chunks import chunked
from scheduler.engine import records
from scheduler.engine.records import DISABLED_TRAIT, Delta
from scheduler.errors import Conflict
from scheduler.models import AggregateMember, Claim, Inventory, Provider, ProviderTrait, Status
from scheduler.queries.accounting.records import INVENTORY_FIELDS
from scheduler.queries.storage import pools


class Edit:
    """A provider being changed. Set plain fields on `row`, and the rest through the methods."""

    def __init__(self, row: Provider, record: records.Provider) -> None:
        self.row, self.record = row, record

    def set_inventories(self, inventories: Mapping[str, records.Inventory]) -> None:
        self.record = replace(self.record, inventories=dict(inventories))

    def set_traits(self, traits: Collection[str]) -> None:
        kept = [DISABLED_TRAIT] if self.row.disabled_by_admin or self.row.forced_down else []
        self.record = replace(self.record, traits=frozenset([*traits, *kept]))

    def set_aggregates(self, aggregate_ids: Collection[str]) -> None:
        self.record = replace(self.record, aggregates=frozenset(aggregate_ids))

    def finished(self) -> records.Provider:
        row = self.row
        return replace(
            self.record,
            name=row.name,
            root=str(row.root_id),
            parent=str(row.parent_id) if row.parent_id else None,
            facts=dict(row.facts),
            kind=str(row.kind),
            state=str(row.state),
            opted_in=row.opted_in,
            mounts=dict(row.mounts),
        )


def new(name: str, *, id: UUID | None = None, parent: Provider | None = None) -> Provider:
    """A row that `editing` will store."""
    row = Provider.new(id=id or uuid4(), name=name)
    row.parent = parent
    row.root_id = parent.root_id if parent else row.id
    return row


@contextmanager
def editing(tx: Write, row: Provider, *, raise_generation: bool | None = None) -> Iterator[Edit]:
    with editing_all(tx, [row], raise_generation=raise_generation) as (edit,):
        yield edit


@contextmanager
def editing_all(tx: Write, found: Sequence[Provider], *, raise_generation: bool | None = None) -> Iterator[list[Edit]]:
    """Store what the block changes, with events and audit entries, in a few queries however many rows there are.

    By default a generation rises when inventory, traits or membership change.
    """
    topology = tx.snapshot.topology
    olds = [None if row._state.adding else topology.provider(str(row.id)) for row in found]
    befores = [_audited(tx, row, old) if old else None for row, old in zip(found, olds, strict=True)]
    edits = [
        Edit(row, old or records.Provider(str(row.id), row.name, "")) for row, old in zip(found, olds, strict=True)
    ]
    yield edits
    changes = []
    for edit, old, before in zip(edits, olds, befores, strict=True):
        row, record = edit.row, edit.finished()
        after = _audited(tx, row, record)
        if after == before and record == old and not raise_generation:
            continue
        blank = old or records.Provider(record.id, "", "")
        held = [(each.inventories, each.traits, each.aggregates) for each in (blank, record)]
        row.generation += held[0] != held[1] if raise_generation is None else raise_generation
        row.is_host, row.updated_at = record.is_host, tx.now
        tx.announce(_noun(row), row, before, after, host_id=row.root_id)
        if old is None:
            row.sequence = tx.ledger.revision
        changes.append((row, blank, record))
    _require_free_names([row for row, old, record in changes if old.name != record.name])
    _store(changes)
    tx.change(Delta(providers={record.id: record for _, old, record in changes if record != old}))


def _noun(row: Provider) -> str:
    return "host" if row.is_host else "pool" if row.kind == records.STORAGE else "provider"


def _require_free_names(named: list[Provider]) -> None:
    for some in chunked(named):
        taken = dict(Provider.objects.filter(name__in=[row.name for row in some]).values_list("name", "id"))
        for row in some:
            if taken.setdefault(row.name, row.id) != row.id:
                raise Conflict(f"The host or provider name '{row.name}' is taken.", code="name_taken", field="name")


def _store(changes: list[tuple[Provider, records.Provider, records.Provider]]) -> None:
    stored = [field.name for field in Provider._meta.concrete_fields if not field.primary_key]
    rows.upsert([row for row, _, _ in changes], stored)
    inventories, traits, memberships = list[rows.Values](), list[rows.Values](), list[rows.Values]()
    left: dict[str, list[UUID]] = {}
    for row, old, record in changes:
        if gone := old.inventories.keys() - record.inventories.keys():
            Inventory.objects.filter(provider=row, resource_class__in=gone).delete()
        if lost := old.traits - record.traits:
            ProviderTrait.objects.filter(provider=row, name__in=lost).delete()
        for aggregate_id in old.aggregates - record.aggregates:
            left.setdefault(aggregate_id, []).append(row.id)
        inventories += [
            {"provider_id": row.id, "resource_class": name, "used_when_shrunk": 0, **_numbers(inventory)}
            for name, inventory in record.inventories.items()
            if old.inventories.get(name) != inventory
        ]
        traits += [{"provider_id": row.id, "name": name} for name in record.traits - old.traits]
        joined = record.aggregates - old.aggregates
        memberships += [{"provider_id": row.id, "aggregate_id": each} for each in joined]
    resource_names.register_classes({each["resource_class"] for each in inventories}, "inventory")
    resource_names.register_traits({each["name"] for each in traits}, "traits")
    for aggregate_id, provider_ids in left.items():
        for some in chunked(provider_ids):
            AggregateMember.objects.filter(aggregate_id=aggregate_id, provider_id__in=some).delete()
    rows.insert_values(Inventory, inventories, or_update=INVENTORY_FIELDS, unique=["provider", "resource_class"])
    rows.insert_values(ProviderTrait, traits)
    rows.insert_values(AggregateMember, memberships)


def _numbers(inventory: records.Inventory) -> dict[str, Any]:
    return {name: getattr(inventory, name) for name in INVENTORY_FIELDS}


def delete(tx: Write, doomed: Sequence[Provider]) -> None:
    """The caller sees to it that no child outlives its parent."""
    ids = [row.id for row in doomed]
    holders = Claim.objects.filter(provider_id__in=ids).values("consumer_id").distinct().count()
    if holders := holders or doomed[0].consumers.count():
        raise Conflict(
            f"{doomed[0].name} still holds the claims of {holders:,} consumer{'s' * (holders > 1)}. "
            "Move or delete them first.",
            code="provider_in_use",
        )
    for row in doomed:
        if row.kind == records.STORAGE and (user := pools.users(row.id).exclude(status=Status.ERROR).first()):
            raise Conflict(f"Request {user.name} is to get a disk in pool {row.name}.", code="provider_in_use")
        before = _audited(tx, row, tx.snapshot.topology.provider(str(row.id)))
        tx.announce(_noun(row), row, before, None, host_id=row.root_id)
    Provider.objects.filter(id__in=ids).delete()
    tx.change(Delta(providers=dict.fromkeys(map(str, ids))))


def _audited(tx: Write, row: Provider, record: records.Provider) -> dict[str, Any]:
    aggregates = tx.snapshot.topology.aggregates
    return {
        "name": record.name,
        "parent": record.parent,
        "kind": record.kind,
        "state": record.state,
        "enabled": DISABLED_TRAIT not in record.traits,
        "disabled_by_admin": row.disabled_by_admin,
        "forced_down": row.forced_down,
        "disabled_reason": row.disabled_reason,
        "opted_in": record.opted_in,
        "inventory": {name: _numbers(inventory) for name, inventory in sorted(record.inventories.items())},
        "traits": sorted(record.traits),
        "facts": record.facts,
        "aggregates": sorted(aggregates[each].name for each in record.aggregates),
    }
