"""At the end of every write: no guest loses its network, and the hosts of an overlay hear who else is on it."""

from dataclasses import dataclass, field
from uuid import UUID

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import agents
from scheduler.engine.rules.networks import in_reach
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict
from scheduler.models import Provider
from scheduler.network_names import OVERLAY_ADDRESS_FACT


@dataclass
class _Told:
    hosts: set[str] = field(default_factory=set)


def check(tx: Write) -> None:
    delta = tx.delta
    if not (delta.plugs or delta.networks or delta.providers) or not tx.snapshot.networks:
        return
    before, after, told = tx.before, tx.snapshot, tx.notes(_Told).hosts
    edited = [id for id in delta.providers if id in before.topology.slots and id in after.topology.slots]
    regrouped = {
        id for id in edited if before.topology.provider(id).aggregates != after.topology.provider(id).aggregates
    }
    readdressed = {id for id in edited if _overlay_address(before, id) != _overlay_address(after, id)}
    touched = after.networks.keys() if regrouped or readdressed else {*delta.plugs, *delta.networks}
    for network in filter(None, map(after.networks.get, touched)):
        hosts, earlier = after.plugs.get(network.id, {}).keys(), before.plugs.get(network.id, {}).keys()
        for host in hosts if network.id in delta.networks else hosts & regrouped:
            if _reaches(before, host, network.id) and not _reaches(after, host, network.id):
                raise Conflict(
                    f"Host {after.topology.provider(host).name} would no longer reach network {network.name}, and has "
                    "a guest on it. Move or delete that guest first.",
                    code="network_in_use",
                    field="aggregate",
                )
        if network.vni and (hosts != earlier or hosts & readdressed):
            staying = {id for id in hosts & earlier if after.topology.provider(id).state != Provider.State.UNMANAGED}
            agents.ask_to_sync(tx, map(UUID, sorted(staying - told)))
            told |= staying


def _reaches(snapshot: Snapshot, host_id: str, network_id: str) -> bool:
    network, slot = snapshot.networks.get(network_id), snapshot.topology.slots.get(host_id)
    return bool(network and slot is not None and in_reach(snapshot.topology, network)[slot])


def _overlay_address(snapshot: Snapshot, host_id: str) -> str | None:
    return snapshot.topology.provider(host_id).facts.get(OVERLAY_ADDRESS_FACT)
