"""The claims of outside services' workloads, written through the Placement API."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from types import SimpleNamespace
from uuid import UUID

from scheduler import events
from scheduler.actions.accounting import claims, ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import custom_names
from scheduler.actions.placement import resource_providers
from scheduler.actions.recovery import reserve_guard
from scheduler.actors import Actor
from scheduler.db import ids
from scheduler.engine.records import Allocation, Inventory
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict, Invalid, NotFound
from scheduler.models import Consumer, Provider, Request
from scheduler.placement_contents import ConsumerUpdate
from scheduler.queries.placement import allocations, reservations
from scheduler.queries.placement.allocations import Held


def write(tx: Write, updates: Sequence[ConsumerUpdate]) -> None:
    tx.actor.require_admin_or_service("write allocations")
    before = allocations.of_consumers([update.id for update in updates])
    require_outside([update.id for update in updates], before)
    for update in updates:
        _require_generation(update, before.get(update.id))
    generations = {update.id: before[update.id].generation + 1 if update.id in before else 1 for update in updates}
    # Placement raises the generation of the providers that are claimed from, or else of those that are let go.
    raised = {each for w in updates for each in w.allocation or (before[w.id].allocation if w.id in before else ())}
    reserve_guard.check(tx, [update.allocation for update in updates], [each.allocation for each in before.values()])
    store(tx, updates, before, generations, raised)


def grant_new(actor: Actor, updates: Sequence[ConsumerUpdate]) -> list[bool]:
    """One write for the first claims of separate calls. It stores those that plainly fit, in order, and says which.

    Claims that only add pass the guards together only if each would have passed in its turn. The rest need `write`.
    """
    actor.require_admin_or_service("write allocations")
    in_use = ids.in_use([Consumer, Request], [update.id for update in updates])
    with ledger.write(actor, asking=[in_use]) as tx:
        return _grant_new(tx, updates, in_use.answer())


def _grant_new(tx: Write, updates: Sequence[ConsumerUpdate], in_use: set[UUID]) -> list[bool]:
    snapshot, verdicts, taken = tx.snapshot, [], Counter[tuple[str, str]]()
    for update in updates:
        wanted = {(key, name): n for key, amounts in update.allocation.items() for name, n in amounts.items()}
        is_new = update.id not in in_use and str(reservations.counterpart(update.id)) not in snapshot.topology.slots
        fits = all(_plainly_fits(snapshot, *where, amount, taken[where]) for where, amount in wanted.items())
        verdicts.append(update.may_be_first and is_new and fits)
        if verdicts[-1]:
            in_use.add(update.id)
            taken.update(wanted)
    if granted := list(compress(updates, verdicts)):
        reserve_guard.check(tx, [update.allocation for update in granted], [])
        raised = [provider_id for update in granted for provider_id in update.allocation]
        store(tx, granted, {}, {update.id: 1 for update in granted}, raised)
    return verdicts


def _plainly_fits(snapshot: Snapshot, provider_id: str, name: str, amount: int, taken: int) -> bool:
    slot = snapshot.topology.slots.get(provider_id)
    if slot is None or not (inventory := snapshot.topology.at(slot).inventories.get(name)):
        return False
    return inventory.allows(amount) and taken + amount <= snapshot.free(name).item(slot)


def delete(tx: Write, consumer_id: UUID) -> None:
    tx.actor.require_admin_or_service("delete allocations")
    before = allocations.of_consumers([consumer_id])
    if not before:
        raise NotFound(f"Consumer {consumer_id} has no allocations.")
    require_outside([consumer_id], before)
    store(tx, [ConsumerUpdate(consumer_id, {}, "", "")], before, {}, raised=())


def reshape(
    tx: Write, inventories: Mapping[UUID, tuple[int, Mapping[str, Inventory]]], updates: Sequence[ConsumerUpdate]
) -> None:
    """Replace inventories, each given with the generation that the caller saw, and the claims on them, together."""
    tx.actor.require_admin_or_service("reshape providers")
    rows = Provider.objects.in_bulk(inventories)
    for provider_id, (generation, _) in inventories.items():
        if provider_id not in rows:
            raise Invalid(f"No resource provider with uuid {provider_id} found.", code="provider_not_found")
        resource_providers.require_generation(rows[provider_id], generation)
    # The old and new inventories stand side by side while the claims move from one to the other.
    for provider_id, (_, new) in inventories.items():
        if new:
            old = tx.snapshot.topology.provider(str(provider_id)).inventories
            resource_providers.set_inventories(tx, rows[provider_id], {**old, **new}, None)
    # Nova sends back every consumer of the tree, ours among them. That is fine if it leaves them as they are.
    held = allocations.of_consumers([update.id for update in updates])
    ours = {key: each.allocation for key, each in held.items() if each.kind != Consumer.Kind.EXTERNAL}
    write(tx, [update for update in updates if ours.get(update.id) != update.allocation])
    for provider_id, row in Provider.objects.in_bulk(inventories).items():
        resource_providers.set_inventories(tx, row, inventories[provider_id][1], None)


def require_outside(consumer_ids: Collection[UUID], before: Mapping[UUID, Held]) -> None:
    ours = [key for key, held in before.items() if held.kind != Consumer.Kind.EXTERNAL]
    # A request that holds nothing yet has no consumer, but will need its id for one.
    if unknown := [each for each in consumer_ids if each not in before]:
        ours += sorted(ids.in_use([Request], unknown).answer())
    if ours:
        message = f"Moorage owns consumer {ours[0]}. Change or delete it through the portal or the REST API."
        raise Conflict(message, code="owned_consumer")


def store(
    tx: Write,
    updates: Sequence[ConsumerUpdate],
    before: Mapping[UUID, Held],
    generations: Mapping[UUID, int],
    raised: Collection[str],
) -> None:
    """Give each consumer its claims and its new generation, and raise a provider's as often as `raised` names it."""
    _require_grantable(tx, [update.allocation for update in updates])
    holdings, touched = [], set[str]()
    for update in updates:
        old = before.get(update.id)
        new = None
        if update.allocation:
            type = update.type or (old.type if old else None)
            new = Held(
                Consumer.Kind.EXTERNAL, update.project, update.user, type, generations[update.id], update.allocation
            )
            owner = {"project": new.project, "user": new.user}
            row = Consumer.new(id=update.id, kind=new.kind, type=new.type, generation=new.generation, **owner)
            holdings.append(claims.Holding(row, update.allocation))
        touched.update(update.allocation, old.allocation if old else ())
        tx.audit("consumer", SimpleNamespace(id=update.id, name=str(update.id)), _audited(tx, old), _audited(tx, new))
    topology = tx.snapshot.topology
    claims.replace(tx, release=[update.id for update in updates if update.id in before], hold=holdings, raised=raised)
    for root in map(topology.provider, sorted({topology.provider(each).root for each in touched})):
        tx.emit(
            events.HOST_CLAIMED if root.is_host else events.POOL_CLAIMED, events.Named(id=UUID(root.id), name=root.name)
        )


def _require_generation(update: ConsumerUpdate, held: Held | None) -> None:
    actual = held.generation if held else None
    if update.checks_generation and update.generation != actual:
        stands, sent = ("null" if each is None else each for each in (actual, update.generation))
        raise Conflict(
            f"There is a consumer generation conflict: {update.id} is at {stands}, and the call sent {sent}.",
            code="concurrent_update",
        )


def _require_grantable(tx: Write, wanted: Sequence[Allocation]) -> None:
    """Everything but room, which the ledger's guards check over the whole write."""
    topology = tx.snapshot.topology
    items = [(key, *item) for allocation in wanted for key, amounts in allocation.items() for item in amounts.items()]
    for provider_id, _, _ in items:
        if provider_id not in topology.slots:
            raise Invalid(f"No resource provider with uuid {provider_id} found to allocate from.")
    custom_names.CLASSES.require({name for key, name, _ in items if name not in topology.provider(key).inventories})
    for provider_id, name, amount in items:
        provider = topology.provider(provider_id)
        if (inventory := provider.inventories.get(name)) is None:
            raise Conflict(f"{provider.name} has no inventory of {name}.", code="no_inventory")
        if not inventory.allows(amount):
            raise Conflict(
                f"{provider.name} grants {name} from {inventory.min_unit} to {inventory.max_unit} in steps of "
                f"{inventory.step_size}, so not {amount}.",
                code="wrong_unit",
            )


def _audited(tx: Write, held: Held | None) -> dict[str, object] | None:
    if held is None:
        return None
    named = {tx.snapshot.topology.provider(key).name: amounts for key, amounts in held.allocation.items()}
    return {"project": held.project, "user": held.user, "type": held.type, "claims": named}
