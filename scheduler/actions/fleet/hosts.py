from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import providers
from scheduler.actors import SCHEDULER
from scheduler.engine import records
from scheduler.engine.metadata import MAX_NUMBER
from scheduler.engine.records import DISABLED_TRAIT, MAX_AMOUNT, SHARED_POOL_TRAIT
from scheduler.engine.rules.drivers import AGENT_FACTS
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import MAX_KEYS, Amount, Input, Line, Name, Number, Pairs, Reference, Symbol
from scheduler.models import Aggregate, Claim, Provider
from scheduler.queries import lookup

Positive = Annotated[Amount, Field(ge=1)]


class InventoryInput(Input):
    total: Amount
    reserved: Amount = 0
    allocation_ratio: Annotated[Number, Field(gt=0, le=MAX_NUMBER)] = 1.0
    min_unit: Positive = 1
    max_unit: Positive = MAX_AMOUNT
    step_size: Positive = 1

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reserved > self.total:
            raise ValueError(f"reserved ({self.reserved}) is more than total ({self.total})")
        if self.min_unit > self.max_unit:
            raise ValueError(f"min_unit ({self.min_unit}) is more than max_unit ({self.max_unit})")
        return self


def _bare_total(value: Any) -> Any:
    return value if isinstance(value, dict | InventoryInput) else {"total": value}


_Inventory = Annotated[InventoryInput, BeforeValidator(_bare_total, json_schema_input_type=int | InventoryInput)]
Inventories = Annotated[dict[Symbol, _Inventory], Field(max_length=MAX_KEYS)]


class HostChange(Input):
    name: Name = ""
    inventory: Inventories = {}
    traits: Annotated[list[Symbol], Field(max_length=2000)] = []
    facts: Pairs = {}
    enabled: bool = True
    disabled_reason: Line = ""
    forced_down: bool = False
    """An admin's word that it is off. It is disabled until this is taken back, or an admin enables it."""
    kind: Literal["hypervisor", "baremetal"] = "hypervisor"
    opted_in: bool = False
    aggregates: Annotated[list[Reference], Field(max_length=MAX_KEYS)] = []


class NewHost(HostChange):
    name: Name


def create(tx: Write, data: NewHost) -> Provider:
    return update(tx, providers.new(data.name), data)


def update(tx: Write, host: Provider, data: HostChange) -> Provider:
    tx.actor.require_admin("change hosts")
    with providers.editing(tx, host) as edit:
        apply(tx, edit, data)
    return host


def update_all(tx: Write, changes: Sequence[tuple[Provider, HostChange]]) -> None:
    """For imports and bulk actions. A row may come from `providers.new`. A refusal names the item by its index."""
    tx.actor.require_admin("change hosts")
    with providers.editing_all(tx, [host for host, _ in changes]) as edits:
        for index, (edit, (_, data)) in enumerate(zip(edits, changes, strict=True)):
            try:
                apply(tx, edit, data)
            except (Invalid, Conflict) as refusal:
                raise refusal.within(f"hosts.{index}") from None


def apply(tx: Write, edit: providers.Edit, data: HostChange) -> None:
    host = edit.row
    if data.gives("kind") and data.kind != host.kind and not host._state.adding and host.requests.exists():
        raise Conflict(f"{host.name} holds requests, so its kind cannot change.", code="host_in_use", field="kind")
    if data.gives("kind") and data.kind != host.kind and not host._state.adding:
        _require_free_to_change_kind(host)
    drivers = {name: value for name, value in host.facts.items() if name in AGENT_FACTS}
    data.copy_to(host, "name", "facts", "kind", "opted_in", "disabled_reason")
    if host.state != Provider.State.UNMANAGED:
        host.facts = host.facts | drivers
    if data.gives("inventory"):
        resource_names.check_classes(data.inventory, "inventory")
        edit.set_inventories({n: records.Inventory(**i.model_dump()) for n, i in data.inventory.items() if i.total})
    if data.gives("aggregates"):
        edit.set_aggregates(_aggregate_ids(tx, data.aggregates))
    traits = set(data.traits if data.gives("traits") else edit.record.traits)
    resource_names.check_traits(traits, "traits")
    if SHARED_POOL_TRAIT in traits and data.gives("traits") and host.is_host:
        message = f"{SHARED_POOL_TRAIT} marks a shared pool, which is no host. Create pools through the Placement API."
        raise Invalid(message, field="traits")
    if data.gives("enabled"):
        host.disabled_by_admin = not data.enabled
        host.forced_down &= not data.enabled or tx.actor == SCHEDULER
        traits.discard(DISABLED_TRAIT)
    if data.gives("forced_down") and data.forced_down != host.forced_down:
        host.forced_down = data.forced_down
        traits.discard(DISABLED_TRAIT)
    edit.set_traits(traits)
    if DISABLED_TRAIT not in edit.record.traits:
        host.disabled_reason = ""


def _require_free_to_change_kind(host: Provider) -> None:
    owners = Claim.objects.filter(provider__root_id=host.id).values("consumer_id").distinct().count()
    if owners > (host.kind == Provider.Kind.HYPERVISOR):
        raise Conflict(f"{host.name} holds claims, so its kind cannot change.", code="host_in_use", field="kind")
    if host.state != Provider.State.UNMANAGED:
        cause = "has an agent" if host.kind == Provider.Kind.HYPERVISOR else f"is {host.state}"
        raise Conflict(f"{host.name} {cause}, so its kind cannot change.", code="host_in_use", field="kind")


def _aggregate_ids(tx: Write, references: list[str]) -> list[str]:
    topology = tx.snapshot.topology
    known = topology.memo("aggregate_names", lambda: {each.name: each.id for each in topology.aggregates.values()})
    return [
        known[reference]
        if reference in known and not lookup.as_uuid(reference)
        else str(lookup.resolve(Aggregate.objects.all(), reference, "aggregate", "aggregates").id)
        for reference in references
    ]


def delete(tx: Write, host: Provider) -> None:
    tx.actor.require_admin("delete hosts")
    providers.delete(tx, [host, *host.tree.exclude(id=host.id)])
