"""What outside services do to providers, through the Placement API.

A `generation` is the one that the caller last saw. None means that the call does not check it.
"""

from collections.abc import Collection, Mapping
from uuid import UUID

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import custom_names
from scheduler.actions.fleet import aggregates, providers
from scheduler.engine import machines
from scheduler.engine.records import SHARED_POOL_TRAIT, Inventory
from scheduler.errors import Conflict, Invalid
from scheduler.models import Aggregate, Claim, Consumer, Provider

MAX_DEPTH = 100


def create(tx: Write, name: str, provider_id: UUID | None, parent_id: UUID | None) -> Provider:
    tx.actor.require_admin_or_service("create providers")
    parent = _parent(tx, parent_id, levels=1)
    # Nova takes any other 409 to mean that another thread has just made the same provider.
    if provider_id and str(provider_id) in tx.snapshot.topology.slots:
        raise Conflict(f"Conflicting resource provider uuid: {provider_id} already exists.", code="name_taken")
    _require_free_name(name, provider_id)
    row = providers.new(name, id=provider_id, parent=parent)
    with providers.editing(tx, row):
        return row


def update(tx: Write, row: Provider, name: str, parent_id: UUID | None) -> None:
    """Rename a provider, or move it with everything below it."""
    tx.actor.require_admin_or_service("change providers")
    _require_free_name(name, row.id)
    levels = _levels(row) if parent_id != row.parent_id else [[row]]
    subtree, root_id = [each for level in levels for each in level], row.root_id
    if parent_id != row.parent_id:
        if any(each.id == parent_id for each in subtree):
            raise Invalid(f"{row.name} cannot be put under itself or under one of its own descendants.")
        parent = _parent(tx, parent_id, len(levels))
        root_id = parent.root_id if parent else row.id
        if root_id != row.root_id:
            require_free_to_leave(subtree, "move to another tree")
    with providers.editing_all(tx, subtree):
        row.name, row.parent_id = name, parent_id
        for each in subtree:
            each.root_id = root_id


def delete(tx: Write, row: Provider) -> None:
    tx.actor.require_admin_or_service("delete providers")
    if row.children.exists():
        raise Conflict(f"{row.name} has child providers. Delete them first.", code="provider_has_children")
    providers.delete(tx, [row])


def set_inventories(tx: Write, row: Provider, inventories: Mapping[str, Inventory], generation: int | None) -> None:
    tx.actor.require_admin_or_service("change inventory")
    require_generation(row, generation)
    custom_names.CLASSES.require(inventories)
    for name, inventory in inventories.items():
        if inventory.reserved > inventory.total:
            raise Invalid(f"The {name} of {row.name} would reserve {inventory.reserved} of {inventory.total}.")
    with providers.editing(tx, row, raise_generation=True) as edit:
        edit.set_inventories(machines.as_meant(tx.snapshot.topology, edit.record, inventories))


def set_traits(tx: Write, row: Provider, traits: Collection[str], generation: int | None) -> None:
    tx.actor.require_admin_or_service("change traits")
    require_generation(row, generation)
    custom_names.TRAITS.require(traits)
    if row.is_host and SHARED_POOL_TRAIT in traits:
        require_free_to_leave([row], "become a shared pool")
    with providers.editing(tx, row) as edit:
        edit.set_traits(traits)


def set_aggregates(tx: Write, row: Provider, aggregate_ids: Collection[UUID], generation: int | None) -> None:
    """As in Placement, a call that does not check the generation does not raise it either."""
    tx.actor.require_admin_or_service("change membership")
    require_generation(row, generation)
    wanted = set(map(str, aggregate_ids))
    changing = wanted ^ tx.snapshot.topology.provider(str(row.id)).aggregates
    changed: list[Aggregate] = [aggregates.ensure(tx, UUID(each)) for each in sorted(changing)]
    for aggregate in changed:
        if aggregate.metadata and not _is_openstacks_work(tx, row):
            tx.actor.require_admin(f"change the members of aggregate {aggregate.name}, since it has metadata")
    with providers.editing(tx, row, raise_generation=generation is not None) as edit:
        edit.set_aggregates(wanted)
    for aggregate in changed:
        joined = str(aggregate.id) in wanted
        tx.announce("aggregate", aggregate, {"hosts": [row.name] * (not joined)}, {"hosts": [row.name] * joined})


def _is_openstacks_work(tx: Write, row: Provider) -> bool:
    """Nova mirrors the members of its own aggregates here, and a Keystone caller has no user to make an admin."""
    return tx.actor.user_id is None or "OWNER_NOVA" in tx.snapshot.topology.provider(str(row.root_id)).traits


def require_generation(row: Provider, generation: int | None) -> None:
    if generation not in (None, row.generation):
        raise Conflict(
            f"{row.name} is at generation {row.generation}, not {generation}. Read it again, then retry.",
            code="concurrent_update",
        )


def require_free_to_leave(subtree: list[Provider], doing: str) -> None:
    """Our requests and agents are tied to a host, so they must not find that it is no longer theirs."""
    top = subtree[0]
    if top.state != Provider.State.UNMANAGED:
        raise Conflict(f"{top.name} has a Moorage agent, so it cannot {doing}.", code="provider_in_use")
    ours = Claim.objects.filter(provider__in=subtree).exclude(consumer__kind=Consumer.Kind.EXTERNAL)
    if ours.exists() or top.consumers.exists():
        raise Conflict(f"{top.name} holds claims that Moorage owns, so it cannot {doing}.", code="provider_in_use")


def _require_free_name(name: str, provider_id: UUID | None) -> None:
    if Provider.objects.filter(name=name).values_list("id", flat=True).first() not in (None, provider_id):
        raise Conflict(f"Conflicting resource provider name: {name} already exists.", code="name_taken")


def _parent(tx: Write, parent_id: UUID | None, levels: int) -> Provider | None:
    """The provider that is to get this many levels below it."""
    if parent_id is None:
        return None
    parent = Provider.objects.filter(id=parent_id).first()
    if parent is None:
        raise Invalid(f"The parent {parent_id} does not exist.")
    above: str | None = str(parent_id)
    while above:
        above, levels = tx.snapshot.topology.provider(above).parent, levels + 1
    if levels > MAX_DEPTH:
        raise Invalid(f"A tree may be at most {MAX_DEPTH} providers deep.")
    return parent


def _levels(top: Provider) -> list[list[Provider]]:
    """The provider, its children, their children and so on."""
    tree, levels = list(Provider.objects.filter(root_id=top.root_id)), [[top]]
    while True:
        parents = {each.id for each in levels[-1]}
        if not (children := [each for each in tree if each.parent_id in parents]):
            return levels
        levels.append(children)
