"""Flavors, their extra specs and who may use them. Root, ephemeral and swap space are one amount of DISK_GB."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any
from urllib.parse import quote

from django.db.models import IntegerField, QuerySet
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce
from django.http import HttpResponse
from pydantic import BeforeValidator, Field, RootModel

from portal.http.protocols import empty
from portal.openstack import paging
from portal.openstack.calls import Call, Json, as_number, by_id, flag, reply
from portal.openstack.compute.actions import named_action
from portal.openstack.compute.versions import Between, Body
from scheduler.actions.catalog import flavors as actions
from scheduler.engine.records import DISK
from scheduler.errors import Conflict, Invalid, NotFound
from scheduler.inputs import Amount, LongText, Name, Number, Pairs, parse, scalar_as_text
from scheduler.models import Flavor
from scheduler.queries.accounting import projects
from scheduler.queries.catalog import flavors

_Positive = Annotated[Amount, Field(ge=1)]
_SORTED_BY = {
    "name": "name",
    "created_at": "created_at",
    "flavorid": "created_at",
    "memory_mb": "ram",
    "vcpus": "vcpus",
}


class _New(Body):
    name: Name
    id: Annotated[str | None, BeforeValidator(scalar_as_text)] = None
    ram: _Positive
    vcpus: _Positive
    disk: Amount
    ephemeral: Annotated[Amount, Field(alias="OS-FLV-EXT-DATA:ephemeral")] = 0
    swap: Amount = 0
    rxtx_factor: Annotated[Number, Field(gt=0)] = 1
    is_public: Annotated[bool, Field(alias="os-flavor-access:is_public")] = True
    description: Annotated[LongText | None, Between(55)] = None


class _Change(Body):
    description: LongText | None


class _Access(Body):
    tenant: Name


class _Specs(RootModel[Pairs]):
    pass


def find(call: Call, text: str) -> Flavor:
    if flavor := flavors.with_compute_id(flavors.visible(call.actor), text).first():
        return flavor
    raise NotFound(f"There is no flavor with the id '{text}'.")


def _beside_root(labels: Mapping[str, Any]) -> int:
    return labels.get("ephemeral", 0) + math.ceil(labels.get("swap", 0) / 1024)


def sizes(resources: Mapping[str, int], labels: Mapping[str, Any]) -> Json:
    return {
        "vcpus": resources.get("VCPU", 0) + resources.get("PCPU", 0),
        "ram": resources.get("MEMORY_MB", 0),
        "disk": resources.get(DISK, 0) - _beside_root(labels),
        "ephemeral": labels.get("ephemeral", 0),
        "swap": labels.get("swap", 0),
    }


def specs(resources: Mapping[str, int], extra_specs: Mapping[str, str]) -> dict[str, str]:
    """Nova gives any other class as a spec."""
    others = {name: amount for name, amount in resources.items() if name not in ("VCPU", "MEMORY_MB", DISK)}
    return {f"resources:{name}": str(amount) for name, amount in others.items()} | dict(extra_specs)


def _specs_of(flavor: Flavor) -> dict[str, str]:
    return specs(flavor.resources, flavor.extra_specs)


def path_of(flavor: Flavor) -> str:
    return f"/flavors/{quote(flavors.compute_id(flavor))}"


def _described(call: Call, flavor: Flavor, *, detail: bool = True) -> Json:
    brief = {"id": flavors.compute_id(flavor), "name": flavor.name, "links": call.links(path_of(flavor))}
    brief |= call.since(55, description=flavor.description or None)
    if not detail:
        return brief
    size = sizes(flavor.resources, flavor.compute_labels)
    return {
        **brief,
        "OS-FLV-EXT-DATA:ephemeral": size.pop("ephemeral"),
        **size,
        **call.until(74, swap=size["swap"] or ""),
        "OS-FLV-DISABLED:disabled": False,
        "os-flavor-access:is_public": flavor.public,
        "rxtx_factor": flavor.compute_labels.get("rxtx_factor", 1.0),
        **call.since(61, extra_specs=_specs_of(flavor)),
    }


def _number(column: str, key: str) -> Coalesce:
    return Coalesce(Cast(KT(f"{column}__{key}"), IntegerField()), 0)


def _listed(call: Call, is_public: str) -> QuerySet[Flavor]:
    """As in Nova, a list has what the token's project may use, unless an admin asks for more."""
    rows = flavors.visible(call.actor)
    if call.actor.sees_fleet and is_public.lower() == "none":
        return rows
    if call.actor.sees_fleet and not flag(is_public, "is_public"):
        return rows.filter(public=False)
    return rows & flavors.open_to(call.own_projects())


def index(call: Call, *, detail: bool = False) -> HttpResponse:
    given = call.query("is_public", "minRam", "minDisk", "sort_key", "sort_dir", *paging.PARAMETERS)
    root = (
        _number("resources", DISK)
        - _number("compute_labels", "ephemeral")
        - (_number("compute_labels", "swap") + 1023) / 1024
    )
    figures = {"ram": _number("resources", "MEMORY_MB"), "vcpus": _number("resources", "VCPU"), "root": root}
    rows = _listed(call, given.get("is_public", "true")).annotate(**figures)
    for name, figure in {"minRam": "ram", "minDisk": "root"}.items():
        if (least := as_number(given.get(name, "0"))) < 0:
            raise Invalid(f"{name} must be a whole number.")
        rows = rows.filter(**{f"{figure}__gte": least})

    def marked(text: str) -> Flavor:
        return flavors.visible(call.actor).annotate(**figures).get(id=find(call, text).id)

    order = paging.order_of(call, _SORTED_BY | {"root_gb": "root"}, "flavorid", "asc", "name")
    found, next_url = paging.page(call, rows, order, marked, flavors.compute_id)
    return reply(paging.listed("flavors", [_described(call, row, detail=detail) for row in found], next_url))


def index_in_detail(call: Call) -> HttpResponse:
    return index(call, detail=True)


def read(call: Call, flavor: str) -> HttpResponse:
    return reply({"flavor": _described(call, find(call, flavor))})


def create(call: Call) -> HttpResponse:
    call.actor.require_admin("change flavors")
    body = call.body(_New, "flavor")
    labels = body.model_dump(include={"ephemeral", "swap", "rxtx_factor"}, exclude_defaults=True)
    resources = {"VCPU": body.vcpus, "MEMORY_MB": body.ram, DISK: body.disk + _beside_root(labels)}
    given = {"name": body.name, "resources": resources, "description": body.description or ""}
    data = parse(actions.NewFlavor, given | {"public": body.is_public, "compute_id": body.id or None})
    return reply({"flavor": _described(call, call.write(lambda tx: actions.create(tx, data, labels)))})


def _edit(call: Call, flavor: str, change: Callable[[Flavor], Json]) -> Flavor:
    def perform(tx: Any) -> Flavor:
        row = find(call, flavor)
        return actions.update(tx, row, parse(actions.FlavorChange, change(row)))

    return call.write(perform)


def update(call: Call, flavor: str) -> HttpResponse:
    call.require_version(55)
    call.actor.require_admin("change flavors")
    change = {"description": call.body(_Change, "flavor").description or ""}
    return reply({"flavor": _described(call, _edit(call, flavor, lambda row: change))})


def delete(call: Call, flavor: str) -> HttpResponse:
    call.write(lambda tx: actions.delete(tx, find(call, flavor)))
    return empty(202)


def _access(flavor: Flavor) -> HttpResponse:
    ids = flavor.projects.order_by("name").values_list("id", flat=True)
    return reply({"flavor_access": [{"flavor_id": flavors.compute_id(flavor), "tenant_id": id} for id in ids]})


def list_access(call: Call, flavor: str) -> HttpResponse:
    call.actor.require_fleet_view()
    if (row := find(call, flavor)).public:
        raise NotFound("A public flavor has no list of projects.")
    return _access(row)


def change_access(call: Call, flavor: str) -> HttpResponse:
    call.actor.require_admin("change flavors")
    name, given = named_action(call, ("addTenantAccess", "removeTenantAccess"))
    tenant, adds = call.parsed(_Access, given).tenant, name == "addTenantAccess"

    def change(row: Flavor) -> Json:
        try:
            project = by_id(projects.visible(call.actor), tenant, "project")
        except NotFound as missing:
            raise Invalid(missing.message) from None
        present = set(row.projects.values_list("id", flat=True))
        if adds and (row.public or project.id in present):
            raise Conflict(f"Project {project.name} can use flavor {row.name} already.")
        if not adds and project.id not in present:
            raise NotFound(f"Flavor {row.name} does not list project {project.name}.")
        return {"projects": [str(id) for id in present ^ {project.id}]}

    return _access(_edit(call, flavor, change))


def list_specs(call: Call, flavor: str) -> HttpResponse:
    return reply({"extra_specs": _specs_of(find(call, flavor))})


def _spec(flavor: Flavor, key: str) -> str:
    if key not in (found := _specs_of(flavor)):
        raise NotFound(f"Flavor {flavor.name} has no spec '{key}'.")
    return found[key]


def read_spec(call: Call, flavor: str, key: str) -> HttpResponse:
    return reply({key: _spec(find(call, flavor), key)})


def add_specs(call: Call, flavor: str) -> HttpResponse:
    call.actor.require_admin("change flavors")
    given = call.body(_Specs, "extra_specs").root
    _edit(call, flavor, lambda row: {"extra_specs": row.extra_specs | given})
    return reply({"extra_specs": given})


def put_spec(call: Call, flavor: str, key: str) -> HttpResponse:
    call.actor.require_admin("change flavors")
    if (given := call.body(_Specs).root).keys() != {key}:
        raise Invalid(f"The body must have the one key '{key}'.")
    _edit(call, flavor, lambda row: {"extra_specs": row.extra_specs | given})
    return reply(given)


def delete_spec(call: Call, flavor: str, key: str) -> HttpResponse:
    call.actor.require_admin("change flavors")

    def change(row: Flavor) -> Json:
        _spec(row, key)
        as_specs = specs(row.resources, {})
        kept = {name: n for name, n in row.resources.items() if key != f"resources:{name}" or key not in as_specs}
        return {"resources": kept, "extra_specs": {name: text for name, text in row.extra_specs.items() if name != key}}

    _edit(call, flavor, change)
    return empty(200)
