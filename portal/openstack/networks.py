"""Enough of Neutron's API to find a network, and a server's ports. A network has one subnet, with the same id."""

from collections.abc import Callable
from ipaddress import ip_network
from uuid import uuid5

from django.db.models import Q, QuerySet
from django.http import HttpResponse

from portal.openstack import paging
from portal.openstack.calls import Call, Json, by_id, matching, reply, to_the_second
from portal.openstack.front import Handler, Service
from scheduler.actions.networks.networks import MAX_PER_PROJECT
from scheduler.models import Interface, Network
from scheduler.queries import lookup
from scheduler.queries.accounting import projects
from scheduler.queries.networks import networks
from scheduler.queries.workloads import requests

_OWNER = ("project_id", "tenant_id")


def _common(row: Network) -> Json:
    owner = dict.fromkeys(_OWNER, str(row.project_id or ""))
    return {
        "id": row.id,
        "name": row.name,
        **owner,
        "description": "",
        "tags": [],
        "created_at": to_the_second(row.created_at),
    }


def _network(row: Network) -> Json:
    state = {"status": "ACTIVE", "admin_state_up": True, "router:external": False, "port_security_enabled": True}
    return _common(row) | state | {"shared": row.project_id is None, "subnets": [row.id], "mtu": row.mtu}


def _subnet(row: Network) -> Json:
    addressing = {"cidr": row.cidr, "ip_version": ip_network(row.cidr).version, "gateway_ip": row.gateway}
    return _common(row) | addressing | {"network_id": row.id, "dns_nameservers": row.dns, "enable_dhcp": False}


def _page(call: Call, key: str, items: list[Json], filters: dict[str, str], next_url: str | None) -> HttpResponse:
    return reply(paging.listed(key, matching(items, filters), next_url))


def _filters(call: Call, *known: str) -> dict[str, str]:
    # `fields` only asks for less.
    given = call.query(*known, "fields", *paging.PARAMETERS, strict=True)
    return {name: text for name, text in given.items() if name in known}


def _routes(noun: str, describe: Callable[[Network], Json], *known: str) -> dict[str, dict[str, Handler]]:
    def index(call: Call) -> HttpResponse:
        filters, every = _filters(call, "id", "name", *_OWNER, *known), networks.visible(call.actor)
        rows = every.filter(name=filters["name"]) if "name" in filters else every
        if "id" in filters:
            del filters["id"]
            ids = call.request.GET.getlist("id")
            rows = rows.filter(id__in=list(filter(None, map(lookup.as_uuid, ids))))
        found, next_url = paging.page(call, rows, ["name", "id"], lambda id: by_id(every, id, noun), lambda row: row.id)
        return _page(call, f"{noun}s", [describe(row) for row in found], filters, next_url)

    def read(call: Call, network: str) -> HttpResponse:
        return reply({noun: describe(by_id(networks.visible(call.actor), network, noun))})

    return {f"{noun}s": {"GET": index}, f"{noun}s/{{network}}": {"GET": read}}


def _ports(call: Call) -> HttpResponse:
    filters = _filters(call, "device_id", "network_id", "mac_address", "device_owner", "status", *_OWNER)
    servers = requests.visible(call.actor)
    every: QuerySet[Interface] = Interface.objects.filter(holder_id__in=servers.values("id"))
    columns = {"device_id": "holder_id", "network_id": "network_id"}
    rows = every.filter(
        *(Q(**{column: lookup.as_uuid(filters[name])}) for name, column in columns.items() if name in filters)
    )
    found, next_url = paging.page(call, rows, ["mac"], lambda mac: Interface(mac=mac), lambda row: row.mac)
    owners = dict(servers.filter(id__in=[row.holder_id for row in found]).values_list("id", "project_id"))
    ports = [
        {
            "id": uuid5(row.holder_id, str(row.position)),
            "name": "",
            "network_id": row.network_id,
            "device_id": row.holder_id,
            "device_owner": "compute:nova",
            "mac_address": row.mac,
            "fixed_ips": [{"subnet_id": row.network_id, "ip_address": row.address}],
            "security_groups": [],
            "status": "ACTIVE",
            "admin_state_up": True,
            **dict.fromkeys(_OWNER, owners.get(row.holder_id)),
        }
        for row in found
    ]
    return _page(call, "ports", ports, filters, next_url)


def _quota(call: Call, project: str) -> HttpResponse:
    """Ansible reads it before it sets a project's compute quota."""
    by_id(projects.visible(call.actor), project, "project")
    absent = ("floatingip", "router", "security_group", "security_group_rule")
    return reply(
        {"quota": {"network": MAX_PER_PROJECT, "subnet": MAX_PER_PROJECT, "port": -1} | dict.fromkeys(absent, 0)}
    )


def _none(key: str) -> dict[str, Handler]:
    """Clients list these to describe a server."""
    return {"GET": lambda call: reply({key: []})}


def _versions(call: Call) -> HttpResponse:
    return reply({"versions": [{"id": "v2.0", "status": "CURRENT", "links": [{"rel": "self", "href": call.url("/")}]}]})


SERVICE = Service(
    "network",
    "v2.0",
    open_routes={"": {"GET": _versions}},
    routes={
        **_routes("network", _network, "shared", "status", "router:external", "admin_state_up"),
        **_routes("subnet", _subnet, "network_id", "cidr", "ip_version"),
        "ports": {"GET": _ports},
        "quotas/{project}": {"GET": _quota},
        "extensions": _none("extensions"),
        "floatingips": _none("floatingips"),
        "routers": _none("routers"),
        "security-groups": _none("security_groups"),
    },
    not_served={
        "(?!(extensions|security-groups|floatingips|routers)/)": (
            "This Network API only lists networks, subnets and ports. Change networks in the portal, or under "
            "/api/v1/networks/. Moorage has no routers, floating addresses or security groups."
        )
    },
)
