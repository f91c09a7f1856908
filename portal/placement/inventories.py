"""Inventories. They are read and written with their own ratio, even where an aggregate overrides it."""

from collections.abc import Mapping
from dataclasses import asdict

from django.http import HttpResponse

from portal.http.protocols import empty
from portal.placement import bodies
from portal.placement.calls import Call, find_provider
from scheduler.actions.catalog import custom_names
from scheduler.actions.placement import resource_providers
from scheduler.engine import machines
from scheduler.engine.records import Inventory
from scheduler.errors import Conflict, Invalid, NotFound


def records_of(call: Call, given: Mapping[str, bodies.Inventory]) -> dict[str, Inventory]:
    records = {name: body.record() for name, body in given.items()}
    for name, record in records.items():
        if not record.capacity and record.reserved <= record.total:
            call.version.require("inventory with no capacity", f"An inventory of {name} with no capacity")
    return records


def index(call: Call, provider: str) -> HttpResponse:
    row, record, snapshot = find_provider(provider)
    body = {"inventories": machines.as_shown(snapshot.topology, record), "resource_provider_generation": row.generation}
    return call.reply(body, modified=row.updated_at)


def replace_all(call: Call, provider: str) -> HttpResponse:
    body = call.body(bodies.Inventories)
    with call.write() as tx:
        row, wanted = find_provider(provider)[0], records_of(call, body.inventories)
        resource_providers.set_inventories(tx, row, wanted, body.resource_provider_generation)
    return call.reply({"inventories": wanted, "resource_provider_generation": row.generation})


def delete_all(call: Call, provider: str) -> HttpResponse:
    with call.write() as tx:
        resource_providers.set_inventories(tx, find_provider(provider)[0], {}, None)
    return empty()


def create(call: Call, provider: str) -> HttpResponse:
    body = call.body(bodies.NewInventory)
    name = body.resource_class
    with call.write() as tx:
        (row, record, _), added = find_provider(provider), records_of(call, {name: body})
        if name in record.inventories:
            raise Conflict(f"{row.name} has an inventory of {name} already.", code="concurrent_update")
        resource_providers.set_inventories(tx, row, {**record.inventories, **added}, None)
    response = call.reply({**asdict(added[name]), "resource_provider_generation": row.generation}, status=201)
    return call.located(response, f"/resource_providers/{row.id}/inventories/{name}")


def read(call: Call, provider: str, name: str) -> HttpResponse:
    row, record, snapshot = find_provider(provider)
    if name not in record.inventories:
        raise NotFound(_absent(name, provider))
    body = {
        **asdict(machines.as_shown(snapshot.topology, record)[name]),
        "resource_provider_generation": row.generation,
    }
    return call.reply(body, modified=row.updated_at)


def update(call: Call, provider: str, name: str) -> HttpResponse:
    body = call.body(bodies.InventoryChange)
    with call.write() as tx:
        row, record, _ = find_provider(provider)
        resource_providers.require_generation(row, body.resource_provider_generation)
        changed = records_of(call, {name: body})
        custom_names.CLASSES.require([name], NotFound)
        if name not in record.inventories:
            raise Invalid(_absent(name, provider))
        resource_providers.set_inventories(tx, row, {**record.inventories, **changed}, None)
        return read(call, provider, name)


def delete(call: Call, provider: str, name: str) -> HttpResponse:
    with call.write() as tx:
        row, record, _ = find_provider(provider)
        if name not in record.inventories:
            raise NotFound(_absent(name, provider))
        kept = {other: inventory for other, inventory in record.inventories.items() if other != name}
        resource_providers.set_inventories(tx, row, kept, None)
    return empty()


def _absent(name: str, provider: str) -> str:
    return f"No inventory of class {name} for {provider}."
