"""Traits and resource classes as things in themselves. The Placement API has its clients create them before use."""

from collections.abc import Collection
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import providers
from scheduler.actions.usage import intervals
from scheduler.db.chunks import chunked
from scheduler.engine.metadata import SYMBOL
from scheduler.engine.records import Delta
from scheduler.errors import Conflict, Invalid, NotFound
from scheduler.models import Claim, Consumer, Inventory, Provider, ProviderTrait, ResourceClass, Trait
from scheduler.queries.moves import movability


@dataclass(frozen=True)
class Names:
    noun: str
    standard: frozenset[str]
    model: Any
    used_by: tuple[Any, str]
    """The table, and its column, that ties a name to a provider."""

    def all(self) -> list[str]:
        return resource_names.in_order([*self.standard, *self.model.objects.values_list("name", flat=True)])

    def in_use(self) -> set[str]:
        table, column = self.used_by
        return set(table.objects.values_list(column, flat=True).distinct())

    def unknown(self, names: Collection[str]) -> set[str]:
        missing = set(names) - self.standard
        for some in chunked(sorted(filter(SYMBOL.fullmatch, missing))):
            missing -= set(self.model.objects.filter(name__in=some).values_list("name", flat=True))
        return missing

    def require(self, names: Collection[str], refusal: type[Invalid | NotFound] = Invalid) -> None:
        if missing := self.unknown(names):
            raise refusal(f"There is no {self.noun} named {', '.join(map(repr, sorted(missing)[:20]))}.")

    def create(self, tx: Write, name: str) -> bool:
        """Whether it is new."""
        tx.actor.require_admin_or_service(f"create a {self.noun}")
        self.require_custom(name)
        created = self.model.objects.get_or_create(name=name)[1]
        if created:
            self._audit(tx, name, None, {"name": name})
        return created

    def delete(self, tx: Write, name: str) -> None:
        tx.actor.require_admin_or_service(f"delete a {self.noun}")
        self.require([name], NotFound)
        self.require_custom(name)
        table, column = self.used_by
        if user := table.objects.filter(**{column: name}).select_related("provider").first():
            raise Conflict(f"{user.provider.name} still has the {self.noun} {name}.", code="in_use")
        self.model.objects.filter(name=name).delete()
        self._audit(tx, name, {"name": name}, None)

    def require_custom(self, name: str) -> None:
        if not (name.startswith(resource_names.CUSTOM) and len(resource_names.CUSTOM) < len(name) <= 255):
            raise Invalid(
                f"Only a custom {self.noun} can be written. Its name starts with CUSTOM_, and is 255 at most."
            )
        if not SYMBOL.fullmatch(name):
            raise Invalid(f"The name of a {self.noun} may hold only A-Z, 0-9 and _.")

    def _audit(self, tx: Write, name: str, before: dict[str, str] | None, after: dict[str, str] | None) -> None:
        # The log wants an id, and these have only a name.
        tx.audit(self.noun, SimpleNamespace(id=uuid5(NAMESPACE_URL, f"{self.noun}/{name}"), name=name), before, after)


TRAITS = Names("trait", resource_names.STANDARD_TRAITS, Trait, (ProviderTrait, "name"))
CLASSES = Names("resource class", resource_names.STANDARD_CLASSES, ResourceClass, (Inventory, "resource_class"))


def create_class(tx: Write, name: str) -> None:
    if not CLASSES.create(tx, name):
        raise Conflict(f"The resource class {name} exists already.")


def rename_class(tx: Write, old: str, new: str) -> None:
    """Inventories and claims follow. Past usage keeps the old name."""
    tx.actor.require_admin_or_service("rename a resource class")
    CLASSES.require_custom(new)
    CLASSES.require([old], NotFound)
    if old == new:
        return
    CLASSES.require_custom(old)
    create_class(tx, new)
    held, delta = Claim.objects.filter(resource_class=old), Delta()
    if held.exclude(consumer__kind=Consumer.Kind.EXTERNAL).exists():
        raise Conflict(f"Moorage's own requests hold {old}, so it cannot be renamed.", code="in_use")
    holders = list(Provider.objects.filter(inventories__resource_class=old))
    with providers.editing_all(tx, holders, raise_generation=False) as edits:
        for edit in edits:
            edit.set_inventories({new if name == old else name: each for name, each in edit.record.inventories.items()})
    for provider_id, amount in held.values_list("provider_id", "amount"):
        delta.add_use(old, str(provider_id), -amount)
        delta.add_use(new, str(provider_id), amount)
    consumers = list(Consumer.objects.filter(id__in=held.values("consumer_id")))
    held.update(resource_class=new)
    tx.change(delta)
    allocations = movability.allocations([consumer.id for consumer in consumers])
    for consumer in consumers:
        intervals.note_release(tx, consumer)
        intervals.note_claims(tx, consumer, allocations[consumer.id], None)
    CLASSES.delete(tx, old)
