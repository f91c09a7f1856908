"""Resource providers, with their traits, aggregates and usage."""

from typing import Any
from uuid import UUID

import numpy as np
from django.http import HttpResponse

from portal.http.protocols import empty
from portal.placement import bodies, parameters
from portal.placement.calls import Call, find_provider
from portal.placement.candidates import require_known_names
from scheduler.actions.catalog.resource_names import in_order
from scheduler.actions.placement import resource_providers
from scheduler.engine import candidates
from scheduler.engine.query import Part
from scheduler.models import Provider
from scheduler.queries.accounting import snapshots
from scheduler.queries.placement import reservations

_FILTERS = ("name", "uuid", "member_of", "resources", "in_tree", "required")
_LINKS = ("inventories", "usages", "aggregates", "traits", "allocations")
_COLUMNS = ("id", "name", "generation", "parent_id", "root_id", "updated_at")
# Past this many matches it is quicker to read every row than to name each.
_MOST_NAMED = 2000


def index(call: Call) -> HttpResponse:
    given = call.checked_query("providers", _FILTERS)
    rows = Provider.objects.order_by("sequence")
    if name := given.get("name", [""])[-1]:
        rows = rows.filter(name=name)
    if "uuid" in given:
        rows = rows.filter(id=parameters.uuid("uuid", given["uuid"][-1]))
    matching = _matching(parameters.part(given, "", call.version))
    if matching is not None and len(matching) <= _MOST_NAMED:
        rows = rows.filter(id__in=matching)
    found = [row for row in rows.values_list(*_COLUMNS, named=True) if matching is None or row.id in matching]
    modified = max((row.updated_at for row in found), default=None)
    return call.reply({"resource_providers": _described(call, found)}, modified=modified)


def _matching(part: Part) -> set[UUID] | None:
    """None when nothing is asked for."""
    if part == Part():
        return None
    require_known_names([part])
    snapshot = snapshots.current()
    slots = np.flatnonzero(candidates.single_providers(snapshot, part)).tolist()
    return {UUID(snapshot.topology.at(slot).id) for slot in slots}


def create(call: Call) -> HttpResponse:
    body = call.body(bodies.NewProvider)
    with call.write() as tx:
        row = resource_providers.create(tx, body.name, body.uuid, body.parent_provider_uuid)
    response = _show(call, row) if call.version.has("a new provider is returned") else empty(201)
    return call.located(response, f"/resource_providers/{row.id}")


def read(call: Call, provider: str) -> HttpResponse:
    return _show(call, find_provider(provider)[0])


def update(call: Call, provider: str) -> HttpResponse:
    body = call.body(bodies.ProviderChange)
    with call.write() as tx:
        row = find_provider(provider)[0]
        parent_id = body.parent_provider_uuid if "parent_provider_uuid" in body.model_fields_set else row.parent_id
        if row.parent_id not in (None, parent_id):
            call.version.require("changing a parent", "Changing or removing a provider's parent")
        resource_providers.update(tx, row, body.name, parent_id)
    return _show(call, row)


def delete(call: Call, provider: str) -> HttpResponse:
    with call.write() as tx:
        resource_providers.delete(tx, find_provider(provider)[0])
    return empty()


def _show(call: Call, row: Provider) -> HttpResponse:
    return call.reply(_described(call, [row])[0], modified=row.updated_at)


def _described(call: Call, rows: list[Any]) -> list[dict[str, Any]]:
    links = call.version.shown("links", {"self": "", **{name: f"/{name}" for name in _LINKS}}).items()
    columns = {"uuid": "id", "name": "name", "generation": "generation"}
    columns = call.version.shown(
        "provider", {**columns, "parent_provider_uuid": "parent_id", "root_provider_uuid": "root_id"}
    )

    def describe(row: Any) -> dict[str, Any]:
        path = f"{call.base}/resource_providers/{row.id}"
        fields = {field: getattr(row, column) for field, column in columns.items()}
        return {**fields, "links": [{"rel": rel, "href": path + ending} for rel, ending in links]}

    return [describe(row) for row in rows]


def read_traits(call: Call, provider: str) -> HttpResponse:
    row, record, _ = find_provider(provider)
    body = {"traits": in_order(record.traits), "resource_provider_generation": row.generation}
    return call.reply(body, modified=row.updated_at)


def replace_traits(call: Call, provider: str) -> HttpResponse:
    body = call.body(bodies.Traits)
    with call.write() as tx:
        resource_providers.set_traits(tx, find_provider(provider)[0], body.traits, body.resource_provider_generation)
        return read_traits(call, provider)


def delete_traits(call: Call, provider: str) -> HttpResponse:
    with call.write() as tx:
        resource_providers.set_traits(tx, find_provider(provider)[0], [], None)
    return empty()


def read_aggregates(call: Call, provider: str) -> HttpResponse:
    row, record, _ = find_provider(provider)
    return _show_aggregates(call, row, sorted(record.aggregates))


def replace_aggregates(call: Call, provider: str) -> HttpResponse:
    body = call.body(bodies.Aggregates)
    with call.write() as tx:
        row = find_provider(provider)[0]
        resource_providers.set_aggregates(tx, row, body.aggregates, body.resource_provider_generation)
    return _show_aggregates(call, row, body.aggregates)


def _show_aggregates(call: Call, row: Provider, aggregates: list[Any]) -> HttpResponse:
    body = {"aggregates": aggregates, "resource_provider_generation": row.generation}
    return call.reply(call.version.shown("aggregates", body), modified=row.updated_at)


def read_usages(call: Call, provider: str) -> HttpResponse:
    row, record, snapshot = find_provider(provider)
    slot = snapshot.topology.slots[record.id]
    usages = {name: reservations.used(snapshot, name).item(slot) for name in record.inventories}
    return call.reply({"usages": usages, "resource_provider_generation": row.generation})
