"""The checks on a request's networks and published ports."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from scheduler.actions.networks.inputs import Address
from scheduler.actors import Actor
from scheduler.agent.protocol import MAX_INTERFACES
from scheduler.errors import Forbidden, Invalid
from scheduler.inputs import Amount, Input, Reference, empty
from scheduler.models import Request
from scheduler.ports import VXLAN_PORT, Port
from scheduler.queries.networks import networks

_MIGRATION_PORTS = range(49152, 49216)


class Attachment(Input):
    network: Reference
    address: Address | None = None
    """By default any that is free."""
    min_kbps: Annotated[Amount, Field(le=200_000_000)] = 0
    """Outgoing bandwidth to claim from the host's NIC, in kilobits a second."""


_NameOrAttachment = Annotated[
    Attachment,
    BeforeValidator(
        lambda given: {"network": given} if isinstance(given, str) else given,
        json_schema_input_type=Reference | Attachment,
    ),
]


class NetworksInput(Input):
    networks: Annotated[list[_NameOrAttachment], Field(max_length=MAX_INTERFACES)] = empty(list)
    """One for each interface, in order. With none, the guest gets its host's default network."""


def apply(request: Request, data: NetworksInput, once: Callable[[tuple, Callable[[], Any]], Any]) -> None:
    """`once` looks each thing up a single time for many requests."""
    asked: list[dict[str, Any]] = []
    for index, given in enumerate(data.networks):
        field, project_id = f"networks.{index}", request.project_id
        find = partial(networks.usable, project_id, given.network, field)
        network = once(("network", given.network, project_id), find)
        entry = {"network": str(network.id), "kind": network.kind}
        if given.address:
            if given.address not in once(("addresses", network.id), partial(networks.pool, network)):
                message = f"Network {network.name} does not give {given.address}: it is excluded, or not a host's "
                raise Invalid(f"{message}address in {network.cidr}.", field=f"{field}.address")
            if any((each["network"], each.get("address")) == (str(network.id), given.address) for each in asked):
                raise Invalid(f"The address {given.address} is listed twice.", field=f"{field}.address")
            entry["address"] = given.address
        asked.append(entry | ({"min_kbps": given.min_kbps} if given.min_kbps else {}))
    request.networks = asked or None


def check_ports(actor: Actor, request: Request, before: list[str]) -> None:
    if request.kind != Request.Kind.CONTAINER:
        raise Invalid("Only a container can publish ports.", field="ports")
    for port in (Port.parse(text) for text in request.ports if text not in before):
        if port.claim == f"{VXLAN_PORT}/udp":
            raise Invalid(f"Port {port.claim} carries the overlays.", field="ports")
        if (port.on_host < 1024 or port.on_host in _MIGRATION_PORTS) and not actor.is_admin:
            message = "Only an admin may publish a host's port below 1024, or from 49152 to 49215."
            raise Forbidden(message, code="port_reserved", field="ports")
