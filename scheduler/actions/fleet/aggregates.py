from collections.abc import Sequence
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from scheduler import events
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import providers
from scheduler.actions.workloads import statuses
from scheduler.engine import columns
from scheduler.engine import metadata as keys
from scheduler.engine.records import Delta
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import MAX_KEYS, Input, Name, Reference, Value
from scheduler.models import Aggregate, Lease, Provider, Request, Status
from scheduler.queries import lookup
from scheduler.queries.accounting import records

Hosts = Annotated[list[Reference], Field(max_length=100_000)]


class AggregateChange(Input):
    name: Name = ""
    metadata: Annotated[dict[Name, Value | None], Field(max_length=2 * MAX_KEYS)] = {}
    """Merged into what is there; null deletes a key."""
    hosts: Hosts = []


class NewAggregate(AggregateChange):
    name: Name


class MembershipChange(Input):
    add: Hosts = []
    remove: Hosts = []


def create(tx: Write, data: NewAggregate) -> Aggregate:
    return update(tx, Aggregate(), data)


def ensure(tx: Write, aggregate_id: UUID) -> Aggregate:
    """For Placement clients, to whom an aggregate is only a UUID."""
    if found := Aggregate.objects.filter(id=aggregate_id).first():
        return found
    aggregate = Aggregate(id=aggregate_id, name=str(aggregate_id))
    _save(tx, aggregate, None)
    return aggregate


def update(tx: Write, aggregate: Aggregate, data: AggregateChange) -> Aggregate:
    tx.actor.require_admin("change aggregates")
    before = None if aggregate._state.adding else _audited(aggregate)
    data.copy_to(aggregate, "name")
    aggregate.metadata = merged_metadata(aggregate.metadata, data.metadata)
    _follow_zone_rename(tx, aggregate, aggregate.metadata.get(keys.ZONE))
    _save(tx, aggregate, before)
    if data.gives("hosts"):
        wanted = lookup.resolve_all(Provider.objects.all(), data.hosts, "host", "hosts")
        # Children and pools are not listed under `hosts`, so leaving them out does not remove them.
        present = set(aggregate.providers.filter(is_host=True))
        _change_members(tx, aggregate, wanted, list(present.difference(wanted)))
    return aggregate


def change_hosts(tx: Write, aggregate: Aggregate, data: MembershipChange) -> Aggregate:
    tx.actor.require_admin("change aggregates")
    add = lookup.resolve_all(Provider.objects.all(), data.add, "host", "add")
    remove = lookup.resolve_all(Provider.objects.all(), data.remove, "host", "remove")
    if both := set(add) & set(remove):
        raise Invalid(f"{both.pop().name} is both added and removed.", field="remove")
    _change_members(tx, aggregate, add, remove)
    return aggregate


def delete(tx: Write, aggregate: Aggregate) -> None:
    tx.actor.require_admin("delete aggregates")
    if network := aggregate.networks.first():
        message = f"Network {network.name} is on the hosts of {aggregate.name}. Change or delete that network first."
        raise Conflict(message, code="network_in_use")
    _change_members(tx, aggregate, [], list(aggregate.providers.all()))
    tx.announce("aggregate", aggregate, _audited(aggregate), None)
    tx.change(Delta(aggregates={str(aggregate.id): None}))
    Aggregate.objects.filter(id=aggregate.id).delete()


def follow_rename(tx: Write, key_prefix: str, old: str, new: str) -> None:
    """Metadata may name a project, flavor or image. Keep it pointing at the same one when that is renamed."""
    for record in list(tx.snapshot.topology.aggregates.values()) if old != new else ():
        rewritten: dict[str, Any] = {
            key: ", ".join(new if value == old else value for value in keys.split(text))
            for key, text in record.metadata.items()
            if keys.known_key(key) is keys.KNOWN_KEYS[key_prefix] and old in keys.split(text)
        }
        if rewritten and ("," in new or max(map(len, rewritten.values())) > 255):
            message = f"Aggregate {record.name} lists '{old}', and could not list '{new}'. Put the id there first."
            raise Invalid(message, field="name")
        if rewritten:
            update(tx, Aggregate.objects.get(id=record.id), AggregateChange(metadata=rewritten))


def merged_metadata(present: dict[str, str], changes: dict[str, str | None]) -> dict[str, str]:
    merged = {key: value for key, value in sorted({**present, **changes}.items()) if value is not None}
    _validate(merged)
    return merged


def _validate(metadata: dict[str, str]) -> None:
    if len(metadata) > MAX_KEYS:
        raise Invalid(f"An aggregate can have at most {MAX_KEYS} keys.", field="metadata")
    keys.validate(metadata)
    for key in metadata:
        if key.startswith(keys.TRAIT_PREFIX):
            resource_names.check_traits([key.removeprefix(keys.TRAIT_PREFIX)], f"metadata.{key}")


def _follow_zone_rename(tx: Write, aggregate: Aggregate, new: str | None) -> None:
    old, aggregate.zone = aggregate.zone, new
    if old in (None, keys.DEFAULT_ZONE) or new is None or new in columns.zone_names(tx.snapshot.topology):
        return
    if not Aggregate.objects.filter(zone=old).exclude(id=aggregate.id).exists():
        following = list(Request.objects.filter(zone=old).exclude(status=Status.DELETED).select_related("project"))
        for request in following:
            request.zone = new
            statuses.announce(tx, request, events.REQUEST_UPDATED)
        statuses.store(tx, following)
        Lease.objects.filter(zone=old).update(zone=new)


def _save(tx: Write, aggregate: Aggregate, before: dict[str, Any] | None) -> None:
    if before != _audited(aggregate):
        lookup.require_free_name(Aggregate.objects.all(), aggregate, "aggregate")
        if before:
            aggregate.updated_at = tx.now
        else:
            aggregate.number = tx.ledger.revision + 1  # That of the event below.
        aggregate.save()
        tx.change(Delta(aggregates={str(aggregate.id): records.aggregate(aggregate)}))
        tx.announce("aggregate", aggregate, before, _audited(aggregate))


def _change_members(tx: Write, aggregate: Aggregate, add: Sequence[Provider], remove: Sequence[Provider]) -> None:
    this, topology = str(aggregate.id), tx.snapshot.topology
    add = [row for row in add if this not in topology.provider(str(row.id)).aggregates]
    remove = [row for row in remove if this in topology.provider(str(row.id)).aggregates]
    if not add and not remove:
        return
    with providers.editing_all(tx, [*add, *remove]) as edits:
        for edit in edits:
            edit.set_aggregates(edit.record.aggregates ^ {this})
    tx.announce("aggregate", aggregate, {"hosts": sorted(map(str, remove))}, {"hosts": sorted(map(str, add))})


def _audited(aggregate: Aggregate) -> dict[str, Any]:
    return {"name": aggregate.name, "metadata": dict(aggregate.metadata)}
