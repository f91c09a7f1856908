"""Holds the room of the guests that hosts have and the ledger does not, until an admin adopts or removes them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from uuid import UUID

from scheduler import events
from scheduler.actions.accounting import claims, guards
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import agents
from scheduler.actions.leases.lease_guard import LeaseNotes
from scheduler.actions.networks import interfaces
from scheduler.agent.hardware.messages import Hardware, claimed_amounts, claims_of
from scheduler.db import rows
from scheduler.db.chunks import chunked
from scheduler.engine import columns
from scheduler.engine.hardware import parts
from scheduler.engine.moves import excess
from scheduler.engine.records import Allocation
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Input
from scheduler.models import Agent, Consumer, Request, UnknownGuest
from scheduler.queries.fleet import guest_hardware, unknown_guests

CONSUMER_TYPE = "UNKNOWN_GUEST"


class UnknownGuestChange(Input):
    left_alone: bool
    """For a foreign guest. Its room stays held, but it needs no attention, and adopting several passes it over."""


def store(tx: Write, found: Sequence[UnknownGuest]) -> None:
    if not found:
        return
    for row in found:
        if row._state.adding:
            row.found_at = tx.now
        # Foreign guests may come and go all day.
        if row._state.adding and not row.foreign:
            tx.audit("host", row.host, {"unknown_guest": None}, {"unknown_guest": row.name}, "found a guest on")
        _announce(tx, row, events.UNKNOWN_GUEST_FOUND if row._state.adding else events.UNKNOWN_GUEST_UPDATED)
    rows.upsert(found, ["report", "held", "removal_revision", "foreign"])
    claims.replace(tx, release=[row.id for row in found])
    wanted = [(row, _room_of(tx, row)) for row in found]
    hold_as_fact(tx, [claims.Holding(_consumer_for(tx, row), amounts) for row, amounts in wanted if amounts])
    interfaces.hold_reported(tx, found)


def _room_of(tx: Write, row: UnknownGuest) -> Allocation:
    """Less the parts that its request holds already."""
    hardware = unknown_guests.holding_of(row).hardware
    room = allocation(tx, row.host_id, row.held, hardware)
    return excess(room, guest_hardware.claims_on_parts([row.guest_id]).get(row.guest_id, {})) if hardware else room


def _consumer_for(tx: Write, row: UnknownGuest) -> Consumer:
    owner = {"project": "unknown", "user": "unknown", "type": CONSUMER_TYPE}
    plugs = interfaces.reported_plugs(tx, row)
    return Consumer.new(id=row.id, kind=Consumer.Kind.UNKNOWN, host_id=row.host_id, guest=True, plugs=plugs, **owner)


def allocation(tx: Write, host_id: UUID, resources: Mapping[str, int], hardware: Hardware | None = None) -> Allocation:
    """The very nodes and devices that the guest has. The rest of each class comes from the roomiest of the host's own
    providers, or else of its pools. What none has is left out."""
    snapshot, root = tx.snapshot, str(host_id)
    topology, found = snapshot.topology, Allocation()
    reached = [topology.at(slot) for slot in columns.reach(topology, topology.slots[root])]
    for provider in reached:
        has = claims_of(hardware).get(provider.facts.get(parts.PART_KEY, ""), {}) if parts.type_of(provider) else {}
        if amounts := {name: amount for name, amount in has.items() if name in provider.inventories}:
            found[provider.id] = amounts
    for name, amount in (Counter(resources) - claimed_amounts(hardware)).items():
        if having := [provider for provider in reached if name in provider.inventories and not parts.type_of(provider)]:
            free = snapshot.unclaimed(name)
            best = max(having, key=lambda provider: (provider.root == root, free[topology.slots[provider.id]]))
            found.setdefault(best.id, {})[name] = amount
    return found


def hold_as_fact(tx: Write, holdings: Sequence[claims.Holding]) -> None:
    """The guests use this room whatever the ledger says. A host may end over capacity, and a lease degraded."""
    claims.replace(tx, hold=holdings)
    guards.accept_overuse(tx, {provider for holding in holdings for provider in holding.allocation})
    tx.notes(LeaseNotes).time_passed = True


def forget(tx: Write, gone: Sequence[UnknownGuest]) -> None:
    if not gone:
        return
    claims.replace(tx, release=[row.id for row in gone])
    for some in chunked(gone):
        for row in some:
            _announce(tx, row, events.UNKNOWN_GUEST_GONE)
        # Their requests' hosts may go on with what they had to leave.
        placed = Request.objects.filter(id__in=[row.guest_id for row in some], host__agent__isnull=False)
        agents.ask_to_sync(tx, set(placed.values_list("host_id", flat=True)))
        UnknownGuest.objects.filter(id__in=[row.id for row in some]).delete()
    interfaces.take_back(tx, [row.id for row in gone], [row.guest_id for row in gone])


def update(tx: Write, row: UnknownGuest, data: UnknownGuestChange) -> None:
    tx.actor.require_admin("leave a guest alone")
    if not row.foreign:
        raise Conflict(f"{row.name} is one of Moorage's own. Adopt or remove it.", code="guest_not_foreign")
    if row.left_alone != data.left_alone:
        key = f"{row.name} left alone"
        tx.audit("host", row.host, {key: row.left_alone}, {key: data.left_alone}, "marked a guest on")
        row.left_alone = data.left_alone
        row.save(update_fields=["left_alone"])
        _announce(tx, row, events.UNKNOWN_GUEST_UPDATED)


def remove(tx: Write, row: UnknownGuest, *, force: bool = False, delete_disks: bool = False) -> None:
    """Its host deletes it, with any disk that Moorage made, and with `delete_disks` the others too.

    `force` frees its room without the host's word, and deletes nothing.
    """
    tx.actor.require_admin("remove an unknown guest")
    if force and delete_disks:
        raise Invalid("A forced removal deletes nothing, so it cannot delete disks.", field="delete_disks")
    if force:
        tx.audit("host", row.host, {"unknown_guest": row.name}, {"unknown_guest": None}, "forgot a guest on")
        forget(tx, [row])
        # Should the host be heard again, the guest must be listed anew, and not be taken for a leftover.
        Agent.objects.filter(host_id=row.host_id).update(compared_revision=-1)
    elif Request.objects.filter(id=row.guest_id, host_id=row.host_id).exists():
        message = f"{row.name} is the guest of a request on this host. Re-attach it, and then delete the request."
        raise Conflict(message, code="guest_in_use")
    elif obstacle := unknown_guests.obstacle(row, None):
        raise Conflict(f"Remove {row.name} on its host. {obstacle}", code="guest_not_adoptable")
    elif not unknown_guests.is_being_removed(row, tx.ledger.doubted_revision):
        row.delete_disks = delete_disks
        row.removal_revision = _announce(tx, row, events.UNKNOWN_GUEST_REMOVING)
        row.save(update_fields=["removal_revision", "delete_disks"])
        after = {"unknown_guest": None} | ({"delete_disks": True} if delete_disks else {})
        tx.audit("host", row.host, {"unknown_guest": row.name}, after, "removed a guest from")


def _announce(tx: Write, row: UnknownGuest, event: events.EventType[events.UnknownGuestData]) -> int:
    data = events.UnknownGuestData(id=row.guest_id, name=row.name, host=row.host.name)
    return tx.emit(event, data, host_id=row.host_id)
