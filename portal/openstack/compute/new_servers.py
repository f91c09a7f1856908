"""Creating servers. As in Nova, one that does not fit now fails and does not wait, unless a hint says otherwise."""

from typing import Annotated, Any, Literal
from uuid import UUID

from django.db.models import Q
from django.http import HttpResponse
from pydantic import AliasChoices, Field

from portal.openstack.calls import Call, Json, by_id, reply
from portal.openstack.compute import flavors, server_views
from portal.openstack.compute.server_bodies import (
    NO_CERTIFICATES,
    NO_FILES,
    Booted,
    Metadata,
    Tag,
    require_few_enough,
)
from portal.openstack.compute.versions import Between, Body, Unserved
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import requests as actions
from scheduler.actions.workloads.admission import NewRequest
from scheduler.errors import Conflict, Invalid, NotFound
from scheduler.inputs import Amount, Line, Name, parse
from scheduler.models import Network, Request
from scheduler.queries.accounting import projects
from scheduler.queries.catalog import images
from scheduler.queries.fleet import machines

HINTS = (
    *("group", "lease", "root_pool", "expires_at", "wait", "priority", "max_runtime"),
    *("preemptible", "requeue", "on_exit", "ha", "ha_rebuild"),
)
"""Each is the field of a request with that name."""
_Count = Annotated[Amount, Field(ge=1, le=actions.MAX_BULK)]


class _Network(Body):
    uuid: UUID
    fixed_ip: Line | None = None
    port: Annotated[Any, Unserved("Name a network, and Moorage makes the port")] = None
    tag: Annotated[Any, Unserved("Devices have no tags")] = None


class _Disk(Body):
    uuid: Name
    source_type: Literal["image", "volume"]
    destination_type: Literal["local", "volume"] | None = None
    boot_index: int | None = None
    delete_on_termination: bool = False


class _Server(Booted):
    name: Name
    flavorRef: Annotated[str | int, Field(union_mode="left_to_right")]
    imageRef: Line = ""
    metadata: Metadata = {}
    tags: Annotated[list[Tag], Between(52)] = []
    availability_zone: Name | None = None
    host: Annotated[Name | None, Between(74)] = None
    hypervisor_hostname: Annotated[Name | None, Between(74)] = None
    networks: Annotated[list[_Network], Field(max_length=100)] | Literal["auto", "none"] = "auto"
    block_device_mapping_v2: Annotated[list[_Disk], Field(max_length=100)] = []
    min_count: _Count = 1
    max_count: _Count | None = None
    return_reservation_id: bool = False
    config_drive: bool = False
    security_groups: Annotated[Any, Unserved("Moorage has no security groups, and filters no traffic by port")] = None
    block_device_mapping: Annotated[Any, Unserved("Use block_device_mapping_v2")] = None
    personality: Annotated[Any, NO_FILES, Between(until=56)] = None
    trusted_image_certificates: Annotated[Any, NO_CERTIFICATES, Between(63)] = None


class _Creation(Body):
    server: _Server
    hints: Annotated[
        Json, Field(validation_alias=AliasChoices("os:scheduler_hints", "OS-SCH-HNT:scheduler_hints"))
    ] = {}


def create(call: Call) -> HttpResponse:
    body = call.body(_Creation)
    server, most = body.server, body.server.max_count or body.server.min_count
    if most < server.min_count:
        raise Invalid("min_count is more than max_count.")
    if call.version >= 37 and not server.gives("networks"):
        raise Invalid("Give networks: a list, 'auto' or 'none'.")
    if call.version < 37 and isinstance(server.networks, str) and server.gives("networks"):
        raise Invalid(f"networks can be '{server.networks}' from microversion 2.37.")
    require_few_enough(server.metadata)
    try:
        made = call.write(lambda tx: _store(tx, call, body, most))
    except Conflict as refusal:
        if refusal.code != "quota_exceeded" or most == server.min_count:
            raise
        made = call.write(lambda tx: _store(tx, call, body, server.min_count))
    if server.return_reservation_id:
        return reply({"reservation_id": server_views.reservation_id(made.created_at)}, 202)
    links = call.links(f"/servers/{made.id}")
    response = reply({"server": {"id": made.id, "links": links, "OS-DCF:diskConfig": server.disk_config}}, 202)
    response["Location"] = links[0]["href"]
    return response


def _store(tx: Write, call: Call, body: _Creation, count: int) -> Request:
    server, project = body.server, projects.chosen(call.actor, call.project)
    call.actor.require_member(project.id)
    try:
        fields = _size(tx, call, server) | _boot(call, server) | _place(server)
    except NotFound as missing:
        raise Invalid(missing.message) from None
    fields |= {
        "project": str(project.id),
        "networks": _networks(project.id, server),
        "wait": False,
        **_hints(body.hints),
    }
    data = parse(NewRequest, server.fields() | fields)
    labels = server.labels() | ({"config_drive": "True"} if server.config_drive else {})
    if count == 1:
        made = [actions.create(tx, data)]
    else:
        made = actions.create_all(
            tx, [data.model_copy(update={"name": f"{server.name[:250]}-{n + 1}"}) for n in range(count)]
        )
    for request in made:
        actions.label(tx, request, labels)
    return made[0]


def _hints(given: Json) -> Json:
    for name in sorted(given.keys() - set(HINTS)):
        raise Invalid(f"The hint '{name[:80]}' is not served. These are: {', '.join(HINTS)}.")
    return {name: value[0] if isinstance(value, list) and len(value) == 1 else value for name, value in given.items()}


def last_part(reference: object) -> str:
    """A flavor or an image may be given by its URL."""
    return str(reference).rpartition("/")[2]


def _size(tx: Write, call: Call, server: _Server) -> Json:
    flavor = flavors.find(call, last_part(server.flavorRef))
    return {"flavor": str(flavor.id), "kind": "baremetal" if machines.is_for_machines(tx.snapshot, flavor) else "vm"}


def _boot(call: Call, server: _Server) -> Json:
    image, volumes = last_part(server.imageRef), []
    for disk in server.block_device_mapping_v2:
        if (disk.source_type, disk.destination_type, disk.boot_index) == ("image", "local", 0):
            image = image or disk.uuid
        elif disk.source_type == "volume" and disk.boot_index != 0 and not disk.delete_on_termination:
            volumes.append(disk.uuid)
        else:
            raise Invalid(
                "A server boots from an image, and its volumes outlast it. The hint root_pool puts its disk in a pool."
            )
    found = by_id(images.visible(call.actor), image, "image")
    return {"image": str(found.id), "volumes": volumes} | server.cloud_init(call)


def _place(server: _Server) -> Json:
    zone, *named = (server.availability_zone or "").split(":")
    hosts = set(filter(None, [*named, server.host, server.hypervisor_hostname]))
    if len(hosts) > 1:
        raise Invalid("A host and its hypervisor have one name here. Give only that.")
    return {"zone": zone or None} | ({"candidate_hosts": list(hosts)} if hosts else {})


def _networks(project_id: UUID, server: _Server) -> list[Json]:
    if isinstance(server.networks, list) and server.networks:
        return [{"network": str(each.uuid), "address": each.fixed_ip} for each in server.networks]
    if server.networks == "none":
        return []
    usable = Network.objects.filter(Q(project=None) | Q(project_id=project_id)).values_list("id", flat=True)[:2]
    if len(usable) > 1:
        raise Conflict("The project can use several networks. Name one.")
    return [{"network": str(id)} for id in usable]
