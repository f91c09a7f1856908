"""A bare-metal machine has one consumer at a time, whoever writes the claim, and is wiped between two of them."""

from collections.abc import Collection, Sequence
from uuid import UUID

from scheduler import events
from scheduler.actions.accounting import reviews
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import providers
from scheduler.db import rows
from scheduler.engine import machines
from scheduler.errors import Conflict
from scheduler.models import Claim, Machine, Order, Provider

Holder = tuple[str, UUID]
"""A provider and a consumer with a claim on it."""
_EVENTS = {
    Provider.State.UNMANAGED: events.HOST_READY,
    Provider.State.CLEANING: events.HOST_CLEANING,
    Provider.State.CLEAN_FAILED: events.HOST_CLEAN_FAILED,
    Provider.State.WITHHELD: events.HOST_WITHHELD,
}


def hand_over(tx: Write, released: Collection[Holder], held: Collection[Holder], *, adopting: bool) -> None:
    """Call it once the claims are stored."""
    topology = tx.snapshot.topology
    if not machines.exist(topology):
        return

    def by_machine(holders: Collection[Holder]) -> dict[str, set[UUID]]:
        found: dict[str, set[UUID]] = {}
        for provider_id, consumer_id in holders:
            if topology.provider(root := topology.provider(provider_id).root).kind == machines.BAREMETAL:
                found.setdefault(root, set()).add(consumer_id)
        return found

    left, came, vacated = by_machine(released), by_machine(held), []
    for host in map(topology.provider, sorted(left.keys() | came.keys())):
        owners = set(Claim.objects.filter(provider__root_id=UUID(host.id)).values_list("consumer_id", flat=True))
        if not owners:
            vacated.append(host.id)
        elif came.get(host.id, set()) - left.get(host.id, set()):
            if len(owners | left.get(host.id, set())) > 1:
                message = f"{host.name} is bare metal, which goes whole to one consumer and is wiped before the next."
                raise Conflict(message, code="machine_in_use")
            if not adopting and (cause := machines.out_of_pool(topology, host)):
                raise Conflict(f"{host.name} is {cause}.", code="machine_not_ready")
    if vacated:
        set_state(tx, list(Provider.objects.filter(id__in=vacated)), Provider.State.CLEANING)


def set_state(
    tx: Write, hosts: Sequence[Provider], state: Provider.State, reason: str = "", *, announce: bool = True
) -> None:
    """To announce `cleaning` is to ask for a wipe. The generation rises, as Placement shows `reserved` by the state."""
    wiping = {host.id for host in hosts if host.state in (Provider.State.CLEANING, Provider.State.CLEAN_FAILED)}
    with providers.editing_all(tx, hosts, raise_generation=True):
        for host in hosts:
            host.state = state
    known = Machine.objects.in_bulk([host.id for host in hosts])
    for host in hosts:
        machine = known.setdefault(host.id, Machine(host=host))
        if state == Provider.State.CLEANING:
            machine.wipe, machine.wipe_asked_at = machine.wipe + 1, tx.now if announce else None
            reviews.note_fresh(tx, Order.WIPE, host.id)
        elif state == Provider.State.CLEAN_FAILED:
            machine.wipe += host.id not in wiping
        else:
            machine.wipe_asked_at = None
        machine.reason = reason
        if announce:
            tx.emit(_EVENTS[state], events.WipeData(id=host.id, name=host.name, wipe=machine.wipe))
    rows.upsert(list(known.values()), ["wipe", "wipe_asked_at", "reason"])
