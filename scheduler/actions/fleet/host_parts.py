"""The NUMA nodes, huge pages and devices that an agent reports become its host's child providers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import providers
from scheduler.agent.hardware.messages import Part
from scheduler.engine import records
from scheduler.engine.hardware import parts
from scheduler.engine.records import NODE_CLASSES, NODE_THREADS, PART_TYPE, Inventory
from scheduler.errors import Invalid
from scheduler.models import Claim, Provider
from scheduler.queries.fleet import guest_hardware

GUESTS_PER_THREAD = 16.0
"""How far one node's shared CPUs may be overcommitted at first. The host's own VCPU ratio limits their sum."""


def take_report(tx: Write, host: Provider, before: Sequence[Part], reported: Sequence[Part]) -> None:
    """As for the host itself, what an admin has set on a part stays. Claims stay too, on a part that has gone."""
    _check(reported)
    stored = {row.id: row for row in host.tree.filter(facts__has_key=PART_TYPE).exclude(id=host.id)}
    earlier = {part.key: part for part in before}
    # Nodes first, since a child's row needs its parent's.
    ordered = sorted(reported, key=lambda part: part.type != parts.NODE)
    names = _free_names(host, [part.key for part in ordered if guest_hardware.part_id(host.id, part.key) not in stored])
    rows: dict[str, Provider] = {}
    for part in ordered:
        id, parent = guest_hardware.part_id(host.id, part.key), rows[part.node] if part.node else host
        rows[part.key] = stored.pop(id) if id in stored else providers.new(names[part.key], id=id, parent=parent)
        rows[part.key].parent = parent
    with providers.editing_all(tx, list(rows.values())) as edits:
        for edit, part in zip(edits, ordered, strict=True):
            _apply(tx, edit, part, earlier.get(part.key))
    _withdraw(tx, host, list(stored.values()))
    # An unknown guest may have one of the new parts. Its host tells of it again, and it is then held.
    for row in host.unknown_guests.filter(report__has_key="hardware") if names else ():
        del row.report["hardware"]
        row.save(update_fields=["report"])


def _check(reported: Sequence[Part]) -> None:
    nodes = {part.key for part in reported if part.type == parts.NODE}
    for key, count in Counter(part.key for part in reported).items():
        if count > 1:
            raise Invalid(f"Two parts have the key {key}.", field="parts")
    for part in reported:
        resource_names.check_classes(part.inventory, "parts")
        resource_names.check_traits(part.traits, "parts")
        if {records.SHARED_POOL_TRAIT, records.DISABLED_TRAIT}.intersection(part.traits):
            raise Invalid(f"The part {part.key} has a trait that only an admin may set.", field="parts")
        if part.node and (part.node not in nodes or part.type == parts.NODE):
            raise Invalid(f"The part {part.key} cannot lie on {part.node}.", field="parts")
        if not _suits_its_type(part):
            classes = ", ".join(part.inventory) or "nothing"
            raise Invalid(f"The part {part.key} is of type {part.type}, and cannot offer {classes}.", field="parts")


def _suits_its_type(part: Part) -> bool:
    if part.type == parts.NODE:
        return part.inventory.keys() <= {"PCPU", *NODE_CLASSES}
    if part.type == parts.PAGES:
        return list(part.inventory) == ["MEMORY_MB"] and bool(part.page_kib and part.node)
    if part.type in parts.SINGLE_DEVICES and sum(part.inventory.values()) != 1:
        return False
    return len(part.inventory) == 1 and parts.NOT_DEVICES.isdisjoint(part.inventory)


def _free_names(host: Provider, keys: Sequence[str]) -> dict[str, str]:
    names = {key: f"{host.name[:100]}_{key}" for key in keys}
    taken = set(Provider.objects.filter(name__in=names.values()).values_list("name", flat=True))
    return {key: f"{name}_{host.id.hex}" if name in taken else name for key, name in names.items()}


def _apply(tx: Write, edit: providers.Edit, part: Part, earlier: Part | None) -> None:
    had, inventories = edit.record.inventories, {}
    for name, total in part.inventory.items():
        known = had.get(name) or _first_inventory(part, name)
        is_as_before = earlier and name in earlier.inventory and earlier.taken.get(name) == part.taken.get(name)
        reserved = min(known.reserved if is_as_before else part.taken.get(name, 0), total)
        most = total if name == NODE_THREADS else known.max_unit
        inventories[name] = replace(known, total=total, reserved=reserved, max_unit=most)
    for name in had.keys() - inventories.keys():
        if tx.snapshot.used(name)[tx.snapshot.topology.slots[edit.record.id]]:
            inventories[name] = replace(had[name], reserved=had[name].total)
    edit.set_inventories(inventories)
    edit.set_traits(edit.record.traits.difference(earlier.traits if earlier else ()).union(part.traits))
    edit.row.facts = {PART_TYPE: part.type, parts.PART_KEY: part.key}
    if part.page_kib:
        edit.row.facts[parts.PAGE_KIB] = str(part.page_kib)


def _first_inventory(part: Part, resource_class: str) -> Inventory:
    step = max(part.page_kib // 1024, 1)
    ratio = GUESTS_PER_THREAD if resource_class == NODE_THREADS else 1.0
    return Inventory(total=1, allocation_ratio=ratio, min_unit=step, step_size=step)


def _withdraw(tx: Write, host: Provider, gone: list[Provider]) -> None:
    """One that is claimed, or has a child that stays, is reserved in full. The agent's next report looks again."""
    if not gone:
        return
    kept = set(Claim.objects.filter(provider__root_id=host.id).values_list("provider_id", flat=True))
    parents = {id: parent or id for id, parent in host.tree.values_list("id", "parent_id")}
    kept |= parents.keys() - {row.id for row in gone}
    kept |= {parents[each] for each in kept} | {parents[parents[each]] for each in kept}
    with providers.editing_all(tx, [row for row in gone if row.id in kept]) as edits:
        for edit in edits:
            edit.set_inventories({name: replace(i, reserved=i.total) for name, i in edit.record.inventories.items()})
    if doomed := [row for row in gone if row.id not in kept]:
        providers.delete(tx, doomed)


def has_leftovers(host: Provider, reported: Sequence[Part]) -> bool:
    """Whether the host has more or fewer parts than its agent reports."""
    return host.tree.filter(facts__has_key=PART_TYPE).exclude(id=host.id).count() != len(reported)
