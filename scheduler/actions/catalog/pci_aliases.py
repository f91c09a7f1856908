"""Requests keep what their aliases stood for, so editing or deleting one changes only later requests."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import flavors, resource_names
from scheduler.engine.hardware import parts
from scheduler.engine.nova_specs import PCI_ALIAS
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Input, Line, Name, Symbol, parse
from scheduler.models import PciAlias
from scheduler.queries import lookup
from scheduler.queries.accounting.events import EVERYONE
from scheduler.queries.catalog import pci_aliases
from scheduler.queries.workloads import implied_specs


def _name(text: str) -> str:
    if ":" in text or "," in text:
        raise ValueError("Must hold no colon or comma, which separate the items of pci_passthrough:alias")
    return text


def _pci_id(text: str) -> str:
    if not re.fullmatch("((0x)?[0-9a-f]{4})?", text.lower()):
        raise ValueError("Must be four hexadecimal digits, such as 10de")
    return text.lower().removeprefix("0x")


def _listed(value: Any) -> Any:
    """Nova writes traits as one text."""
    return value.replace(",", " ").split() if isinstance(value, str) else value


AliasName = Annotated[Name, AfterValidator(_name)]
PciId = Annotated[Line, AfterValidator(_pci_id)]


class PciAliasChange(Input):
    """The fields are those of Nova's `[pci] alias`."""

    name: AliasName = ""
    vendor_id: PciId = ""
    product_id: PciId = ""
    device_type: Literal["", "type-PCI", "type-PF", "type-VF"] = ""
    resource_class: Symbol | Literal[""] = ""
    """By default CUSTOM_PCI_VENDOR_PRODUCT, as on a host that names no class for the device."""
    traits: Annotated[list[Symbol], Field(max_length=20), BeforeValidator(_listed)] = []
    numa_policy: Literal["legacy", "preferred", "required"] = "legacy"


class NewPciAlias(PciAliasChange):
    name: AliasName


def create(tx: Write, data: NewPciAlias) -> PciAlias:
    return update(tx, PciAlias(), data)


def update(tx: Write, alias: PciAlias, data: PciAliasChange) -> PciAlias:
    tx.actor.require_admin("change PCI aliases")
    before, old_name = None if alias._state.adding else pci_aliases.fields_of(alias), alias.name
    data.copy_to(alias, *pci_aliases.FIELDS)
    alias.traits = sorted(set(alias.traits))
    if bool(alias.vendor_id) != bool(alias.product_id) or not (alias.vendor_id or alias.resource_class):
        message = "Give both vendor_id and product_id, or a resource_class, or all three."
        raise Invalid(message, field="product_id" if alias.vendor_id else "vendor_id")
    resource_names.check_classes([alias.claimed_class], "resource_class")
    if alias.claimed_class in parts.NOT_DEVICES:
        raise Invalid(f"{alias.claimed_class} is no class of devices.", field="resource_class")
    resource_names.check_traits(alias.traits, "traits")
    lookup.require_free_name(PciAlias.objects.all(), alias, "PCI alias")
    alias.save()
    tx.announce("pci-alias", alias, before, pci_aliases.fields_of(alias), project_id=EVERYONE)
    if before and old_name != alias.name:
        _follow_rename(tx, old_name, alias.name)
    return alias


def _follow_rename(tx: Write, old: str, new: str) -> None:
    for flavor in pci_aliases.flavors_by_alias(tx.actor).get(old, ()):
        items = implied_specs.named_aliases(flavor.extra_specs)
        renamed = ",".join(f"{new if name == old else name}:{count}" for name, count in items)
        change = parse(flavors.FlavorChange, {"extra_specs": flavor.extra_specs | {PCI_ALIAS: renamed}})
        flavors.update(tx, flavor, change)


def delete(tx: Write, alias: PciAlias) -> None:
    tx.actor.require_admin("delete PCI aliases")
    if users := pci_aliases.flavors_by_alias(tx.actor).get(alias.name):
        more = f" and {len(users) - 1:,} more" if users[1:] else ""
        raise Conflict(f"PCI alias {alias.name} is named by flavor {users[0].name}{more}.", code="alias_in_use")
    tx.announce("pci-alias", alias, pci_aliases.fields_of(alias), None, project_id=EVERYONE)
    PciAlias.objects.filter(id=alias.id).delete()
