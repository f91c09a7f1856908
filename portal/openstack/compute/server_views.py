"""A request as a server. It is built from the view that REST gives the same caller, so it tells no more."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Value, When

from portal.accounts.models import SshKey
from portal.openstack.calls import Call, Json, as_number, by_id, precise, to_the_second
from portal.openstack.compute import flavors
from scheduler.engine.topology import Topology
from scheduler.models import Guest, Move, MoveStatus, Provider, Request, Status, Volume
from scheduler.models.requests import STARTING, TO_BE_PLACED
from scheduler.queries.accounting import snapshots
from scheduler.queries.catalog.flavors import compute_id
from scheduler.queries.workloads import requests
from scheduler.queries.workloads.requests import RequestView

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_VM_STATES = {
    "BUILD": "building",
    "SHUTOFF": "stopped",
    "ERROR": "error",
    "DELETED": "deleted",
    "VERIFY_RESIZE": "resized",
}
_TASKS = {
    "REBUILD": "rebuilding",
    "MIGRATING": "migrating",
    "RESIZE": "resize_migrating",
    "REVERT_RESIZE": "resize_reverting",
    "REBOOT": "rebooting",
}
_WITH_PROGRESS = ("ACTIVE", "BUILD", "REBUILD", "RESIZE", "VERIFY_RESIZE", "MIGRATING")
_ONLY_IN_FULL = ("OS-EXT-", "OS-SRV-", "os-extended", "config_drive", "key_name", "security_groups", "host_status")
STATUSES = (
    *_VM_STATES,
    *_TASKS,
    *("ACTIVE", "HARD_REBOOT", "PASSWORD", "PAUSED", "RESCUE", "SHELVED", "SHELVED_OFFLOADED", "SOFT_DELETED"),
    *("SUSPENDED", "UNKNOWN"),
)
"""All of Nova's. The last nine never occur."""


def _moving(**conditions: Any) -> Exists:
    return Exists(Move.objects.filter(id=OuterRef("move_id"), **conditions))


def visible(call: Call) -> QuerySet[Request]:
    """With `server_status`, worked out by the database so that lists can filter on it."""
    statuses = [
        ("DELETED", Q(status=Status.DELETED)),
        ("ACTIVE", Q(status=Status.REQUESTED_DELETE)),
        ("VERIFY_RESIZE", _moving(status=MoveStatus.AWAITING_CONFIRM)),
        ("REVERT_RESIZE", _moving(arrived=True)),
        ("REBUILD", _moving(kind=Move.Kind.EVACUATE) | Q(rebuild__isnull=False)),
        ("MIGRATING", _moving(kind=Move.Kind.MIGRATE, auto_confirm=True)),
        ("RESIZE", Q(move_id__isnull=False)),
        ("BUILD", Q(status__in=[*TO_BE_PLACED, *STARTING])),
        ("ERROR", Q(status=Status.ERROR)),
        ("SHUTOFF", Q(status=Status.STOPPED)),
        ("REBOOT", Exists(Guest.objects.filter(request=OuterRef("id"), power_action="reboot"))),
    ]
    status = Case(*(When(condition, then=Value(name)) for name, condition in statuses), default=Value("ACTIVE"))
    return requests.visible(call.actor).annotate(server_status=status)


def find(call: Call, server: str) -> Request:
    return by_id(requests.live(visible(call)), server, "server")


def reservation_id(created_at: datetime) -> str:
    """The servers of one call are created at one instant."""
    return f"r-{(created_at - _EPOCH) // _MICROSECOND}"


def time_of_reservation(text: str) -> datetime:
    return _EPOCH + _MICROSECOND * min(as_number(text.removeprefix("r-")), 2**57)


def brief(call: Call, row: Request) -> Json:
    return {"id": row.id, "name": row.name, "links": call.links(f"/servers/{row.id}")}


def addresses(view: RequestView, *, in_full: bool = True) -> dict[str, list[Json]]:
    """A guest on its host's own network has the address that the host has seen."""
    found: dict[str, list[Json]] = {}
    seen = [{"network": "default", "address": view["address"], "mac": None}] if view["address"] else []
    interfaces: list[Any] = view["interfaces"] or seen
    for each in interfaces:
        address = {"version": 6 if ":" in each["address"] else 4, "addr": each["address"]}
        if in_full:
            address |= {"OS-EXT-IPS:type": "fixed"} | ({"OS-EXT-IPS-MAC:mac_addr": each["mac"]} if each["mac"] else {})
        found.setdefault(each["network"], []).append(address)
    return found


@dataclass
class _Related:
    topology: Topology
    key_names: dict[tuple[UUID | None, str], str]
    volumes: dict[UUID, list[UUID]]


def describe(call: Call, rows: Sequence[Request]) -> list[Json]:
    """The rows come from `visible`."""
    views, volumes = requests.describe(call.actor, rows), defaultdict(list)
    keys = SshKey.objects.filter(user_id__in={row.owner_id for row in rows if row.boot.get("ssh_keys")})
    for request_id, id in Volume.objects.filter(request__in=[row for row in rows if row.volume_pools]).values_list(
        "request_id", "id"
    ):
        volumes[request_id].append(id)
    related = _Related(snapshots.current().topology, {(key.user_id, key.public_key): key.name for key in keys}, volumes)
    return [_server(call, row, view, related) for row, view in zip(rows, views, strict=True)]


def one(call: Call, server: str | UUID, *, after_a_change: bool = False) -> Json:
    """Before microversion 2.75, the reply to a change has only part of a server."""
    row = by_id(visible(call) if after_a_change else requests.live(visible(call)), server, "server")
    [shown] = describe(call, [row])
    if after_a_change and call.version < 75:
        shown = {name: value for name, value in shown.items() if not name.startswith(_ONLY_IN_FULL)}
        extended = ("OS-EXT-IPS:type", "OS-EXT-IPS-MAC:mac_addr")
        for address in (address for each in shown["addresses"].values() for address in each):
            for name in extended:
                address.pop(name, None)
    return shown | call.since(71, server_groups=[row.group_id] if row.group_id else [])


def encoded_user_data(text: str | None) -> str | None:
    return base64.b64encode(text.encode()).decode() if text else None


def _server(call: Call, row: Any, view: Any, related: _Related) -> Json:
    status, labels = row.server_status, row.compute_labels
    volume = call.since(3, delete_on_termination=False)
    server = {
        **brief(call, row),
        "status": status,
        "tenant_id": row.project_id,
        "user_id": str(row.owner_id or row.owner),
        "metadata": view["metadata"],
        "image": {"id": row.image_id, "links": call.links(f"/images/{row.image_id}")[1:]} if row.image_id else "",
        "flavor": _flavor(call, row, view),
        "addresses": addresses(view),
        "hostId": hashlib.sha224(f"{row.project_id}{view['host']}".encode()).hexdigest() if view["host"] else "",
        "created": to_the_second(row.created_at),
        "updated": to_the_second(row.status_at),
        **{name: labels.get(name, "") for name in ("accessIPv4", "accessIPv6", "config_drive")},
        "OS-DCF:diskConfig": labels.get("OS-DCF:diskConfig", "MANUAL"),
        "key_name": next(filter(None, (related.key_names.get((row.owner_id, key)) for key in view["ssh_keys"])), None),
        "OS-EXT-AZ:availability_zone": view["zone"] or "",
        "OS-EXT-STS:vm_state": _VM_STATES.get(status, "active"),
        "OS-EXT-STS:task_state": _task(status, view),
        "OS-EXT-STS:power_state": {Status.RUNNING: 1, Status.STOPPED: 4}.get(row.status, 0),
        "OS-SRV-USG:launched_at": precise(row.scheduled_at) if status != "BUILD" else None,
        "OS-SRV-USG:terminated_at": precise(row.status_at) if status == "DELETED" else None,
        "os-extended-volumes:volumes_attached": [{"id": id, **volume} for id in related.volumes.get(row.id, ())],
        **({"progress": 0} if status in _WITH_PROGRESS else {}),
        **call.since(9, locked=view["locked"]),
        **call.since(19, description=view["description"]),
        **call.since(26, tags=view["tags"]),
        **call.since(63, trusted_image_certificates=None),
        **call.since(73, locked_reason=labels.get("locked_reason") if view["locked"] else None),
    }
    if status == "ERROR" or (status == "DELETED" and view["reason"]):
        server["fault"] = {"code": 500, "message": view["reason"] or "It failed.", "created": server["updated"]}
    return server | (_for_fleet_viewers(call, row, view, related.topology) if call.actor.sees_fleet else {})


def _task(status: str, view: RequestView) -> str | None:
    if view["status"] == Status.REQUESTED_DELETE:
        return "deleting"
    if status == "BUILD":
        return "scheduling" if view["status"] in TO_BE_PLACED else "spawning"
    return _TASKS.get(status) or {"start": "powering-on", "stop": "powering-off"}.get(view["power_action"] or "")


def _flavor(call: Call, row: Request, view: RequestView) -> Json:
    if call.version < 47:
        path = flavors.path_of(row.flavor) if row.flavor else "/flavors"
        return {"id": compute_id(row.flavor) if row.flavor else "", "links": call.links(path)[1:]}
    is_as_its_flavor = row.flavor and row.flavor.resources == row.flavor_resources and not row.own_resources
    size = flavors.sizes(row.resources, row.flavor.compute_labels if row.flavor and is_as_its_flavor else {})
    specs = flavors.specs(row.flavor_resources | row.own_resources, view["effective_specs"])
    return {"original_name": view["flavor"] or "", **size, "extra_specs": specs}


def _for_fleet_viewers(call: Call, row: Request, view: RequestView, topology: Topology) -> Json:
    attributes = {"host": view["host"], "hypervisor_hostname": view["host"], "instance_name": str(row.id)}
    attributes |= call.since(3, hostname=row.name, reservation_id=reservation_id(row.created_at), launch_index=0)
    attributes |= call.since(3, kernel_id="", ramdisk_id="", root_device_name=None)
    attributes |= call.since(3, user_data=encoded_user_data(view["user_data"]))
    shown: Json = {f"OS-EXT-SRV-ATTR:{name}": value for name, value in attributes.items()}
    if row.host is None or str(row.host_id) not in topology.slots:
        return shown | call.since(16, host_status="")
    shown["OS-EXT-AZ:availability_zone"] = topology.zones(topology.provider(str(row.host_id)))[0]
    troubles = {"DOWN": row.host.forced_down, "MAINTENANCE": row.host.disabled_by_admin}
    troubles["UNKNOWN"] = row.host.state == Provider.State.DOWN
    return shown | call.since(16, host_status=next(filter(troubles.get, troubles), "UP"))
