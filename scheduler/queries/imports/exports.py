"""What is stored, in the shape of an import file's rows. An export writes these, and an import compares with them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django.db.models import QuerySet

from scheduler import request_options
from scheduler.actors import Actor
from scheduler.db.chunks import chunked
from scheduler.engine import records
from scheduler.engine.metadata import ZONE
from scheduler.errors import TooLarge
from scheduler.files import attachments, write_table
from scheduler.files.columns import AMOUNT_HEADERS, FIELDS, GROUPS, INVENTORY_DETAILS, header_for
from scheduler.files.records import check_kind
from scheduler.models import (
    Aggregate,
    Flavor,
    Group,
    Image,
    Network,
    PciAlias,
    Project,
    Provider,
    Request,
    Volume,
    VolumeStatus,
)
from scheduler.queries.accounting import projects, snapshots
from scheduler.queries.catalog import flavors, images, pci_aliases
from scheduler.queries.fleet import aggregates, hosts
from scheduler.queries.networks import interfaces, networks
from scheduler.queries.storage import disks, pools, volumes
from scheduler.queries.workloads import groups, requests

Fields = dict[str, Any]
INVENTORY_DEFAULTS = {detail: getattr(records.Inventory(total=1), detail) for detail in INVENTORY_DETAILS}
MAX_CELLS = 10_000_000
# Written only when some row has a value other than this.
_RARE_FIELDS = {
    "disabled_reason": None,
    "public": True,
    "projects": [],
    "compute_id": None,
    "opted_in": False,
    "image": None,
    "lease": None,
    "networks": None,
    "root_pool": None,
    "volumes": [],
    **{option.name: option.default for option in request_options.ALL},
    "expires_at": None,
    "max_lifetime": None,
}


def _given(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """A file cannot tell an empty value from none."""
    return {key: value for key, value in mapping.items() if value}


def of_hosts(actor: Actor, rows: Iterable[Provider]) -> list[Fields]:
    topology = snapshots.current().topology
    found = [(row, topology.provider(str(row.id))) for row in rows if str(row.id) in topology.slots]
    return [
        {
            "name": host.name,
            "resources": {name: inventory.total for name, inventory in host.inventories.items()},
            **{
                detail: {n: getattr(i, detail) for n, i in host.inventories.items() if getattr(i, detail) != default}
                for detail, default in INVENTORY_DEFAULTS.items()
            },
            "traits": sorted(host.traits - {records.DISABLED_TRAIT}),
            "aggregates": sorted(topology.aggregates[each].name for each in host.aggregates),
            "enabled": records.DISABLED_TRAIT not in host.traits,
            "disabled_reason": row.disabled_reason or None,
            "opted_in": host.opted_in,
            "kind": host.kind,
            "facts": _given(host.facts),
        }
        for row, host in found
    ]


def of_aggregates(actor: Actor, rows: Iterable[Aggregate]) -> list[Fields]:
    return [
        {
            "name": view["name"],
            "zone": view["zone"],
            "hosts": view["hosts"],
            "metadata": _given(view["metadata"] | {ZONE: ""}),
        }
        for view in aggregates.describe(actor, list(rows))
    ]


def of_flavors(actor: Actor, rows: Iterable[Flavor]) -> list[Fields]:
    found = list(rows)
    return [
        {
            "name": row.name,
            "description": row.description or None,
            "public": row.public,
            "projects": view["projects"] or [],
            "compute_id": row.compute_id,
            "resources": row.resources,
            "extra_specs": _given(row.extra_specs),
        }
        for row, view in zip(found, flavors.describe(actor, found), strict=True)
    ]


def of_projects(actor: Actor, rows: Iterable[Project]) -> list[Fields]:
    return [{"name": row.name, "quota": row.quota, **projects.settings_of(row)} for row in rows]


def of_images(actor: Actor, rows: Iterable[Image]) -> list[Fields]:
    views: list[Any] = images.describe(actor, list(rows))
    return [
        {name: view[name] or None for name in FIELDS["images"]} | {"properties": _given(view["properties"])}
        for view in views
    ]


def of_groups(actor: Actor, rows: Iterable[Group]) -> list[Fields]:
    return [{name: getattr(row, name) for name in FIELDS["groups"]} | {"project": row.project.name} for row in rows]


def of_networks(actor: Actor, rows: Iterable[Network]) -> list[Fields]:
    views: list[Any] = networks.describe(actor, list(rows))
    return [{name: view[name] for name in FIELDS["networks"]} for view in views]


def of_pools(actor: Actor, rows: Iterable[Provider]) -> list[Fields]:
    views: list[Any] = pools.describe(actor, list(rows))
    return [{name: view[name] or None for name in FIELDS["pools"]} for view in views]


def of_volumes(actor: Actor, rows: Iterable[Volume]) -> list[Fields]:
    views: list[Any] = volumes.describe(actor, list(rows))
    return [{name: view[name] for name in FIELDS["volumes"]} for view in views]


def of_pci_aliases(actor: Actor, rows: Iterable[PciAlias]) -> list[Fields]:
    return [
        {name: None if value == "" else value for name, value in pci_aliases.fields_of(row).items()} for row in rows
    ]


def of_requests(actor: Actor, rows: Iterable[Request]) -> list[Fields]:
    asked = interfaces.asked(rows := list(rows))
    root_pools, attached = disks.root_pool_names(rows), disks.volume_names(rows)
    return [
        {
            "name": row.name,
            "project": row.project.name,
            "kind": str(row.kind),
            "flavor": row.flavor_name,
            "zone": row.zone,
            "group": row.group.name if row.group else None,
            "image": row.image.name if row.image else None,
            "lease": row.lease.name if row.lease else None,
            "networks": attachments.as_text(asked[row.id]) if row.networks else None,
            "root_pool": root_pools.get(row.root_pool_id),
            "volumes": attached[row.id],
            **request_options.values_of(row),
            "expires_at": row.expires_at.isoformat() if row.expires_at else None,
            "resources": _given(row.own_resources),
            "extra_specs": _given(row.extra_specs),
            "status": str(row.status),
            "host": row.host.name if row.host and actor.sees_hosts else None,
        }
        for row in rows
    ]


FIELDS_OF: dict[str, Callable[[Actor, Any], list[Fields]]] = {
    "projects": of_projects,
    "images": of_images,
    "groups": of_groups,
    "hosts": of_hosts,
    "aggregates": of_aggregates,
    "flavors": of_flavors,
    "networks": of_networks,
    "pools": of_pools,
    "volumes": of_volumes,
    "requests": of_requests,
    "pci-aliases": of_pci_aliases,
}


def visible(actor: Actor, kind: str) -> QuerySet:
    check_kind(kind)
    if kind == "requests":
        return requests.live(requests.visible(actor))
    if kind == "volumes":
        return volumes.visible(actor).exclude(project=None).exclude(status=VolumeStatus.DELETING)
    sources = {"hosts": hosts, "aggregates": aggregates, "flavors": flavors, "networks": networks, "pools": pools}
    sources |= {"pci-aliases": pci_aliases, "projects": projects, "images": images, "groups": groups}
    queries: Any = sources[kind]
    return queries.visible(actor)


def export(actor: Actor, kind: str, format: str) -> bytes:
    return write_table(*table(kind, actor, visible(actor, kind)), format)


def table(kind: str, actor: Actor, rows: QuerySet) -> tuple[list[str], Iterable[list[Any]]]:
    """Columns and cells that an import reads back."""
    with snapshots.one_state():
        # A list of requests may show deleted ones.
        order, every = ("sequence", requests.visible(actor)) if kind == "requests" else ("name", visible(actor, kind))
        parts = (every.filter(id__in=ids) for ids in chunked(rows.order_by(order).values_list("id", flat=True)))
        found = [fields for part in parts for fields in FIELDS_OF[kind](actor, part.order_by(order))]
    plain = [
        name
        for name in FIELDS[kind]
        if name not in _RARE_FIELDS or any(fields[name] != _RARE_FIELDS[name] for fields in found)
    ]
    if kind == "requests":
        plain += ["status", "host"] if actor.sees_hosts else ["status"]
    amounts = [("resources", key) for key in AMOUNT_HEADERS] if "resources" in GROUPS[kind] else []
    others = [(group, key) for group in GROUPS[kind] for key in sorted({k for fields in found for k in fields[group]})]
    keyed = list(dict.fromkeys([*amounts, *others]))
    # Each row may bring keys of its own, so a table can be far larger than what it holds.
    if len(found) * len(keyed) > MAX_CELLS:
        raise TooLarge(
            f"These {len(found):,} {kind} have {len(keyed):,} different keys, which makes over {MAX_CELLS:,} cells. "
            "Export part of the list, or read it through the API."
        )
    columns = [*plain, *(header_for(group, key) for group, key in keyed)]
    cells = ([*(fields[name] for name in plain), *(fields[group].get(key) for group, key in keyed)] for fields in found)
    return columns, cells
