"""A host with its capacity, before allocation ratios. As in Nova, what is reserved counts as used."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import orjson
from django.db.models import QuerySet
from django.http import HttpResponse

from portal.openstack import paging
from portal.openstack.calls import Call, Json, NotServed, flag, reply
from portal.openstack.compute import services
from portal.openstack.compute.services import UUIDS
from scheduler.db.chunks import chunked
from scheduler.engine.records import BUSY, DISK, GUESTS
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Invalid, NotFound
from scheduler.models import Provider, Request
from scheduler.queries.accounting import snapshots
from scheduler.queries.fleet import hosts

_FIGURES = {"VCPU": "vcpus", "PCPU": "vcpus", "MEMORY_MB": "memory_mb", DISK: "local_gb"}
_FREE = {"free_ram_mb": "memory_mb", "free_disk_gb": "local_gb", "disk_available_least": "local_gb"}
_ALL_FIGURES = (
    *_FIGURES.values(),
    *(f"{name}_used" for name in _FIGURES.values()),
    *_FREE,
    "running_vms",
    "current_workload",
)
BARE_METAL = "ironic"


def _figures(snapshot: Snapshot, host_id: str) -> dict[str, int]:
    topology, sums = snapshot.topology, Counter[str]()
    for slot in topology.tree(host_id):
        for name, inventory in topology.at(slot).inventories.items():
            if name in _FIGURES:
                sums[_FIGURES[name]] += inventory.total
                sums[f"{_FIGURES[name]}_used"] += int(snapshot.used(name)[slot]) + inventory.reserved
    for name, of in _FREE.items():
        sums[name] = sums[of] - sums[f"{of}_used"]
    for name, counted in {"running_vms": GUESTS, "current_workload": BUSY}.items():
        sums[name] = int(snapshot.used(counted)[topology.slots[host_id]])
    return {name: sums[name] for name in _ALL_FIGURES}


def _details(call: Call, snapshot: Snapshot, host: Provider) -> Json:
    cpu = {
        key.removeprefix("cpu_"): host.facts[key]
        for key in ("cpu_arch", "cpu_model", "cpu_vendor")
        if key in host.facts
    }
    version = host.facts.get("hypervisor_version", "")
    return _figures(snapshot, str(host.id)) | {
        "hypervisor_type": BARE_METAL
        if host.kind == Provider.Kind.BAREMETAL
        else host.facts.get("hypervisor_type", "unknown"),
        "hypervisor_version": int(version) if version.isdecimal() and len(version) < 18 else 0,
        "cpu_info": cpu if call.version >= 28 else orjson.dumps(cpu).decode(),
        "host_ip": None,
        "service": {
            "id": services.id_of(call, host),
            "host": host.name,
            "disabled_reason": host.disabled_reason or None,
        },
    }


def _described(call: Call, rows: Sequence[Provider], *, detail: bool, with_servers: bool) -> list[Json]:
    snapshot, servers = snapshots.current(), defaultdict(list)
    for some in chunked(rows) if with_servers else ():
        for host_id, id, name in Request.objects.filter(host__in=some).values_list("host_id", "id", "name"):
            servers[host_id].append({"uuid": id, "name": name})
    return [
        {
            "id": services.id_of(call, host),
            "hypervisor_hostname": host.name,
            **services.standing(snapshot.topology, host),
        }
        | (_details(call, snapshot, host) if detail else {})
        | ({"servers": servers[host.id]} if with_servers and (host.id in servers or call.version >= 75) else {})
        for host in rows
        if str(host.id) in snapshot.topology.slots
    ]


def _named_like(call: Call, pattern: str) -> QuerySet[Provider]:
    if not (rows := hosts.visible(call.actor).filter(name__icontains=pattern)).exists():
        raise NotFound(f"No hypervisor has a name with '{pattern}' in it.")
    return rows


def index(call: Call, *, detail: bool = False) -> HttpResponse:
    newer = ("hypervisor_hostname_pattern", "with_servers") if call.version >= UUIDS else ()
    given, rows = call.query(*paging.PARAMETERS, *newer), hosts.visible(call.actor)
    if pattern := given.get("hypervisor_hostname_pattern"):
        if given.keys() & set(paging.PARAMETERS):
            raise Invalid("A search by name has no pages.")
        rows = _named_like(call, pattern)
    found, next_url = list(rows.order_by("sequence")) if pattern or call.version < 33 else [], None
    if not pattern and call.version >= 33:
        found, next_url = paging.page(
            call,
            rows,
            ["sequence"],
            lambda id: services.find(call, id, "hypervisor"),
            lambda row: services.id_of(call, row),
        )
    items = _described(call, found, detail=detail, with_servers=flag(given.get("with_servers"), "with_servers"))
    return reply(paging.listed("hypervisors", items, next_url))


def index_in_detail(call: Call) -> HttpResponse:
    return index(call, detail=True)


def read(call: Call, hypervisor: str) -> HttpResponse:
    with_servers = call.version >= UUIDS and flag(call.query("with_servers").get("with_servers"), "with_servers")
    for item in _described(
        call, [services.find(call, hypervisor, "hypervisor")], detail=True, with_servers=with_servers
    ):
        return reply({"hypervisor": item})
    raise NotFound("The host was deleted a moment ago.")


def uptime(call: Call, hypervisor: str) -> HttpResponse:
    services.find(call, hypervisor, "hypervisor")
    raise NotServed("Hosts do not report their uptime.")


def search(call: Call, pattern: str, *, with_servers: bool = False) -> HttpResponse:
    call.require_version(until=UUIDS - 1)
    found = list(_named_like(call, pattern).order_by("sequence"))
    return reply({"hypervisors": _described(call, found, detail=False, with_servers=with_servers)})


def search_with_servers(call: Call, pattern: str) -> HttpResponse:
    return search(call, pattern, with_servers=True)


def statistics(call: Call) -> HttpResponse:
    """Over the hosts that are enabled."""
    rows, snapshot, sums = list(hosts.visible(call.actor)), snapshots.current(), Counter[str]()
    for host in (host for host in rows if str(host.id) in snapshot.topology.slots):
        if services.standing(snapshot.topology, host)["status"] == "enabled":
            sums.update(_figures(snapshot, str(host.id)) | {"count": 1})
    return reply({"hypervisor_statistics": {name: sums[name] for name in ("count", *_ALL_FIGURES)}})
