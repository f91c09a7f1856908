"""Syncs machines from the JSON of `openstack baremetal node list`. All of a file is stored, or none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any
from uuid import UUID

import orjson
from pydantic import AliasChoices, ConfigDict, Field, StringConstraints
from typing_extensions import TypedDict

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import hosts, machine_ownership, machines, providers
from scheduler.actions.fleet.machines import CLEAN_FAILED, CLEANING, READY
from scheduler.actions.workloads.reports import MAX_REASON
from scheduler.db import rows
from scheduler.engine import machines as engine
from scheduler.errors import Conflict, Invalid, Refusal
from scheduler.files import encoding, limits
from scheduler.files.summaries import IRONIC_LIST_COMMAND
from scheduler.files.table import check_limit
from scheduler.inputs import Input, Name, Symbol, parse
from scheduler.models import Machine, Provider

MAX_NOTES = 100
# Ironic ends a listing at its `max_limit`, which is 1,000 unless an operator chose another round number.
ROUND_NUMBER = 100
FEW_MACHINES = 10
_FACTS = ("cpu_arch", "cpus", "memory_mb", "local_gb", "vendor")
_STATES = {"cleaning": CLEANING, "clean wait": CLEANING, "deleting": CLEANING, "clean failed": CLEAN_FAILED}


class Node(Input):
    """Older clients print headings such as `Provisioning State`, and newer ones the API's field names."""

    model_config = ConfigDict(extra="ignore")

    uuid: UUID
    name: Name | None = None
    provision_state: Name = Field(validation_alias=AliasChoices("provision_state", "provisioning_state"))
    provision_updated_at: datetime | None = None
    resource_class: Annotated[str, StringConstraints(max_length=80)] | None = None
    traits: list[Symbol] = []
    properties: dict[str, Any] = {}
    maintenance: bool = False
    maintenance_reason: str | None = None
    retired: bool = False
    instance_uuid: str | None = None
    allocation_uuid: str | None = None
    parent_node: str | None = None
    last_error: str | None = None
    power_state: str | None = None
    owner: str | None = None
    lessee: str | None = None


@dataclass
class Listing:
    nodes: Sequence[Node]
    has_next_page: bool = False
    notes: Sequence[str] = ()


class SyncResult(TypedDict):
    nodes: int
    created: int
    updated: int
    unchanged: int
    skipped: int
    removed: int
    notes: list[str]


def read(data: bytes) -> Listing:
    check_limit(len(data), limits.MAX_BYTES, "bytes")
    command, notes = f"Give the output of: {IRONIC_LIST_COMMAND}", list[str]()
    try:
        listed = orjson.loads(encoding.decode(data, None, notes))
    except orjson.JSONDecodeError as error:
        raise Invalid(f"This is not JSON (line {error.lineno}, character {error.colno}). {command}") from None
    has_next_page = isinstance(listed, dict) and bool(listed.get("next"))
    listed = listed.get("nodes") if isinstance(listed, dict) else listed
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise Invalid(f"This is not a list of nodes. {command}")
    check_limit(len(listed), limits.MAX_ROWS, "rows")
    nodes: dict[UUID, Node] = {}
    for index, printed in enumerate(listed):
        fields = {heading.lower().replace(" ", "_"): value for heading, value in printed.items()}
        if "resource_class" not in fields:
            raise Invalid(f"Node {index + 1} has no resource class field, so --long was left out. {command}")
        try:
            node = parse(Node, {name: value for name, value in fields.items() if value not in (None, "")})
            if nodes.setdefault(node.uuid, node) is not node:
                raise Invalid(f"{node.uuid} is listed twice.", field="uuid")
        except Invalid as refusal:
            raise refusal.within(f"nodes.{index}") from None
    return Listing(list(nodes.values()), has_next_page, notes)


def sync(tx: Write, listing: Listing, *, prune: bool = False, complete: bool = False) -> SyncResult:
    """`prune` deletes the machines that an earlier file had and this one lacks, unless they have a consumer.

    `complete` is the caller's word that a listing which looks cut short is whole.
    """
    tx.actor.require_admin("import nodes")
    nodes, notes = listing.nodes, list(listing.notes)
    known = {machine.host_id: machine for machine in Machine.objects.all()}
    imported_before = sum(bool(machine.ironic_node) for machine in known.values())
    pairs = _match(nodes, known, notes)
    added, began = {host.id for host, _ in pairs if host._state.adding}, tx.snapshot.fork()
    claimed, slots = engine.claimed(began), began.topology.slots
    taken = {id for id in map(UUID, slots) if claimed[slots[str(id)]]}
    with providers.editing_all(tx, [host for host, _ in pairs]) as edits:
        for edit, (host, node) in zip(edits, pairs, strict=True):
            try:
                _describe(tx, edit, node, host.id in taken, notes)
            except Refusal as refusal:
                raise refusal.within(f"node {node.name or node.uuid}") from None
    linked = [known.setdefault(host.id, Machine(host=host)) for host, _ in pairs]
    for machine, (_, node) in zip(linked, pairs, strict=True):
        machine.ironic_node = node.uuid
    rows.upsert(linked, ["ironic_node"])
    moves: dict[tuple[Provider.State, str], list[Provider]] = {}
    for host, node in pairs:
        if host.id not in taken and (wanted := _state(host, known[host.id], node, notes)):
            moves.setdefault(wanted, []).append(host)
    for (state, reason), some in moves.items():
        machine_ownership.set_state(tx, some, state, reason, announce=state != CLEANING)
    listed = {node.uuid for node in nodes}
    missing = [each.host for each in known.values() if each.ironic_node and each.ironic_node not in listed]
    removed = [host for host in missing if prune and host.id not in taken]
    if doubt := _why_cut_short(listing, len(removed), imported_before, complete):
        advice = f"The listing looks cut short: {doubt}. `{IRONIC_LIST_COMMAND}` lists every node."
        if removed:
            whole = "" if listing.has_next_page else " If this one is complete, say so (--complete, ?complete=true)."
            message = f"{advice} Pruning would delete {len(removed):,} of the machines.{whole}"
            raise Conflict(message, code="listing_cut_short")
        notes.insert(0, advice)
    for host in missing:
        if host in removed:
            hosts.delete(tx, host)
        else:
            notes.append(f"{host.name} is not in the file. It stays{', since it has a consumer' * prune}.")
    changed = {*map(UUID, tx.delta.providers), *(host.id for some in moves.values() for host in some)}
    counts = Counter(
        "created" if host.id in added else "updated" if host.id in changed else "unchanged" for host, _ in pairs
    )
    more = [f"And {len(notes) - MAX_NOTES:,} more."] * (len(notes) > MAX_NOTES)
    return SyncResult(
        nodes=len(nodes),
        created=counts["created"],
        updated=counts["updated"],
        unchanged=counts["unchanged"],
        skipped=len(nodes) - len(pairs),
        removed=len(removed),
        notes=notes[:MAX_NOTES] + more,
    )


def _why_cut_short(listing: Listing, removed: int, imported_before: int, complete: bool) -> str | None:
    if listing.has_next_page:
        return "it links to a next page"
    if complete:
        return None
    if listing.nodes and len(listing.nodes) % ROUND_NUMBER == 0:
        return f"it has exactly {len(listing.nodes):,} nodes, and Ironic stops at such a number"
    return "it lacks most of the imported machines" if removed > max(FEW_MACHINES, imported_before / 2) else None


def _match(nodes: Sequence[Node], known: dict[UUID, Machine], notes: list[str]) -> list[tuple[Provider, Node]]:
    """By the node's UUID, or else by the name of a machine that was entered by hand."""
    roots = Provider.objects.filter(is_host=True).in_bulk()
    by_node = {each.ironic_node: roots.get(id) for id, each in known.items() if each.ironic_node}
    spoken_for = {node.uuid for node in nodes} | {host.id for host in by_node.values() if host}
    by_hand = {row.name: row for row in roots.values() if row.kind == engine.BAREMETAL and row.id not in spoken_for}
    pairs = []
    for node in nodes:
        name = node.name or str(node.uuid)
        host = by_node.get(node.uuid) or roots.get(node.uuid) or by_hand.pop(name, None)
        if node.parent_node:
            notes.append(f"{name} is part of another node, so it was skipped.")
        elif host is None and not node.resource_class:
            notes.append(f"{name} has no resource class, so it was skipped.")
        elif host is None and Provider.objects.filter(id=node.uuid).exists():
            raise Conflict(f"The UUID of node {name} is that of a provider which is no host.")
        else:
            pairs.append((host or providers.new(name, id=node.uuid), node))
    return pairs


def _describe(tx: Write, edit: providers.Edit, node: Node, in_use: bool, notes: list[str]) -> None:
    host = edit.row
    facts = {key: node.properties[key] for key in _FACTS if node.properties.get(key) not in (None, "")}
    capabilities = node.properties.get("capabilities") or {}
    if isinstance(capabilities, str):
        capabilities = dict(pair.split(":", 1) for pair in capabilities.split(",") if ":" in pair)
    fields = {
        "name": node.name or str(node.uuid),
        "kind": engine.BAREMETAL,
        "traits": [*node.traits, *(trait for trait in edit.record.traits if trait.startswith("OWNER_"))],
        "facts": host.facts | facts | (capabilities if isinstance(capabilities, dict) else {}),
    }
    inventory = {resource_class(node.resource_class): {"total": 1, "max_unit": 1}} if node.resource_class else {}
    if inventory.keys() != edit.record.inventories.keys() and in_use:
        notes.append(f"{host.name} has a consumer, so it keeps its resource class until it is released.")
    else:
        fields["inventory"] = inventory
    if (project := node.lessee or node.owner) and host._state.adding:
        notes.append(f"Ironic keeps {host.name} for project {_one_line(project, 64)}. Here every project can use it.")
    hosts.apply(tx, edit, parse(hosts.HostChange, fields))
    machines.mark_maintenance(edit, node.maintenance, _one_line(node.maintenance_reason or "", 255))


def resource_class(name: str) -> str:
    """As Placement names it: baremetal.gold becomes CUSTOM_BAREMETAL_GOLD."""
    return "CUSTOM_" + re.sub(r"[^0-9A-Za-z]+", "_", name).upper()


def _state(host: Provider, machine: Machine, node: Node, notes: list[str]) -> tuple[Provider.State, str] | None:
    """For a machine with no consumer: its new state and the reason, if they change."""
    state, reason = _STATES.get(node.provision_state, Provider.State.WITHHELD), f"Ironic: {node.provision_state}"
    if node.retired:
        state, reason = Provider.State.WITHHELD, "Ironic: retired"
    elif node.provision_state == "available" and (node.instance_uuid or node.allocation_uuid):
        reason = "Ironic: allocated"
    elif node.provision_state == "available" and node.power_state == "error":
        reason = "Ironic: power state error"
    elif node.provision_state == "available":
        state, reason = READY, ""
    elif state == CLEAN_FAILED and node.last_error:
        reason = _one_line(f"Ironic: {node.last_error}", MAX_REASON)
    if host.state in (CLEANING, CLEAN_FAILED) and machine.wipe_asked_at:
        # The file may be older than the release, so only a later word ends a wipe that we asked for.
        changed = node.provision_updated_at
        is_later = changed and changed.replace(tzinfo=changed.tzinfo or UTC) > machine.wipe_asked_at
        if state == READY and not is_later:
            notes.append(f"{host.name} stays {host.state}: Ironic last changed it before its release.")
        if not is_later or state not in (READY, CLEAN_FAILED):
            return None
    return None if (state, reason) == (host.state, machine.reason) else (state, reason)


def _one_line(text: str, length: int) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:length]).strip()
