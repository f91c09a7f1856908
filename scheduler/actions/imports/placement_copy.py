"""Copying another Placement service into the ledger. Running it again brings the copy up to date."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from uuid import UUID

from django.db.models import Sum

from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import aggregates, providers
from scheduler.actions.placement import allocations as allocation_actions
from scheduler.actions.placement import resource_providers
from scheduler.actors import Actor
from scheduler.db import rows
from scheduler.engine.records import MAX_AMOUNT, Inventory
from scheduler.models import Claim, Consumer, Provider
from scheduler.placement_contents import ConsumerUpdate, Contents
from scheduler.queries.placement import allocations


@dataclass
class CopyReport:
    providers: Counter[str] = field(default_factory=Counter)
    consumers: Counter[str] = field(default_factory=Counter)
    """Both count "created", "updated" and "unchanged"; consumers also "removed" or "only here"."""
    irregular: list[str] = field(default_factory=list)
    """Providers whose claims are past capacity, or outside the inventory's units, at the source too."""
    usage: list[tuple[str, str, int]] = field(default_factory=list)
    """What outside consumers hold after the copy: a provider's id, a class and an amount."""


def copy(actor: Actor, source: Contents, *, prune: bool = False, dry_run: bool = False) -> CopyReport:
    """With `prune`, outside consumers of the source's providers are removed if the source does not have them."""
    outcome = CopyReport()
    with ledger.write(actor, dry_run=dry_run) as tx:
        actor.require_admin("import from Placement")
        tx.will_take_long()
        resource_names.register_classes(source.classes, "resource classes")
        resource_names.register_traits(source.traits, "traits")
        strangers = _only_here(source)
        outcome.consumers["removed" if prune else "only here"] = len(strangers)
        updates = [*source.consumers, *(ConsumerUpdate(each, {}, "", "") for each in strangers if prune)]
        before = allocations.of_consumers([update.id for update in updates])
        allocation_actions.require_outside([update.id for update in updates], before)
        states = {update.id: _state(update, before.get(update.id)) for update in source.consumers}
        outcome.consumers.update(states.values())
        changed = [update for update in updates if states.get(update.id) != "unchanged"]

        widened = _widened(source, changed)
        outcome.irregular = [each.name for each in source.providers if each.id in widened]
        _copy_providers(tx, source, widened, outcome)
        allocation_actions.store(
            tx, changed, before, {update.id: update.generation or 1 for update in changed}, raised=()
        )
        outside = Claim.objects.filter(consumer__kind=Consumer.Kind.EXTERNAL)
        sums = outside.values_list("provider_id", "resource_class").annotate(Sum("amount"))
        outcome.usage = [(str(provider_id), name, total) for provider_id, name, total in sums]
    # No claim may pass capacity, but capacity may fall below claims. So those inventories get back to size only now.
    if widened and not dry_run:
        true_size = {UUID(each.id): each.inventories for each in source.providers if each.id in widened}
        with ledger.write(actor) as tx:
            found = list(Provider.objects.in_bulk(true_size).values())
            with providers.editing_all(tx, found, raise_generation=False) as edits:
                for edit in edits:
                    edit.set_inventories(true_size[edit.row.id])
    return outcome


def _only_here(source: Contents) -> set[UUID]:
    outside = Claim.objects.filter(consumer__kind=Consumer.Kind.EXTERNAL).values_list("consumer_id", "provider_id")
    held = {consumer_id for consumer_id, provider_id in outside if str(provider_id) in source.generations}
    return held - {update.id for update in source.consumers}


def _state(update: ConsumerUpdate, held: allocations.Held | None) -> str:
    if held is None:
        return "created"
    theirs = update.allocation, update.project, update.user, update.type or held.type, update.generation or 1
    return (
        "unchanged" if theirs == (held.allocation, held.project, held.user, held.type, held.generation) else "updated"
    )


def _amounts(updates: Iterable[ConsumerUpdate]) -> dict[tuple[str, str], list[int]]:
    found: dict[tuple[str, str], list[int]] = {}
    for update in updates:
        for provider_id, amounts in update.allocation.items():
            for name, amount in amounts.items():
                found.setdefault((provider_id, name), []).append(amount)
    return found


def _widened(source: Contents, changed: list[ConsumerUpdate]) -> dict[str, dict[str, Inventory]]:
    """Where an inventory would refuse the claims that the source has on it, one that just holds them."""
    every, by_id = _amounts(source.consumers), {each.id: each for each in source.providers}
    widened: dict[str, dict[str, Inventory]] = {}
    for provider_id, name in _amounts(changed):
        amounts = every[provider_id, name]
        inventory = by_id[provider_id].inventories.get(name) if provider_id in by_id else None
        if inventory and sum(amounts) > inventory.capacity:
            widened.setdefault(provider_id, {})[name] = Inventory(min(sum(amounts), MAX_AMOUNT))
        elif inventory and not all(map(inventory.allows, amounts)):
            widened.setdefault(provider_id, {})[name] = replace(inventory, min_unit=1, max_unit=MAX_AMOUNT, step_size=1)
    return widened


def _copy_providers(
    tx: Write, source: Contents, widened: Mapping[str, Mapping[str, Inventory]], outcome: CopyReport
) -> None:
    before = tx.snapshot.topology
    their_aggregates = {key for each in source.providers for key in each.aggregates}
    for key in sorted(their_aggregates - before.aggregates.keys()):
        aggregates.ensure(tx, UUID(key))
    found = {str(key): row for key, row in Provider.objects.in_bulk().items()}
    for each in source.providers:
        if each.id not in found:
            found[each.id] = providers.new(each.name, id=UUID(each.id), parent=found.get(each.parent or ""))
    copied = [found[each.id] for each in source.providers]
    with providers.editing_all(tx, copied, raise_generation=False) as edits:
        for edit, theirs in zip(edits, source.providers, strict=True):
            old, row = edit.record, edit.row
            if old.id in before.slots and old.is_host and theirs.is_pool:
                resource_providers.require_free_to_leave([row], "become a shared pool")
            row.name = theirs.name
            edit.set_inventories({**theirs.inventories, **widened.get(theirs.id, {})})
            edit.set_traits(theirs.traits)
            # Membership of aggregates that only Moorage has is kept.
            edit.set_aggregates(theirs.aggregates | (old.aggregates - their_aggregates))
            same = replace(edit.finished(), parent=theirs.parent, inventories=theirs.inventories) == old
            state = "created" if old.id not in before.slots else "unchanged" if same else "updated"
            outcome.providers[state] += 1
            # Clients that switch over still hold the source's generations, and ours must never go back.
            row.generation = max(source.generations[theirs.id], row.generation + (state == "updated"))
    rows.upsert([row for row in copied if str(row.id) in before.slots], ["generation"])
    for each in source.providers:
        if each.id in before.slots and before.provider(each.id).parent != each.parent:
            parent_id = UUID(each.parent) if each.parent else None
            resource_providers.update(tx, Provider.objects.get(id=each.id), each.name, parent_id)
