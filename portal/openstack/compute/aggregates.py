from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

from django.http import HttpResponse
from pydantic import Field

from portal.http.protocols import empty
from portal.openstack.calls import Call, Json, as_number, by_id, precise, reply
from portal.openstack.compute import services
from portal.openstack.compute.actions import named_action
from portal.openstack.compute.versions import Body
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import aggregates as actions
from scheduler.engine.metadata import ZONE
from scheduler.errors import Conflict, Invalid, NotFound
from scheduler.inputs import Name, parse
from scheduler.models import Aggregate
from scheduler.queries.fleet import aggregates


class _Change(Body):
    name: Name = ""
    availability_zone: Name | None = None


class _New(_Change):
    name: Name


class _Host(Body):
    host: Name


class _Metadata(Body):
    metadata: Annotated[dict[str, str | None], Field(strict=True)]


def _find(call: Call, text: str) -> Aggregate:
    """By its number, as Nova has it, or by its UUID."""
    rows = aggregates.visible(call.actor)
    return rows.filter(number=as_number(text)).first() or by_id(rows, text, "aggregate")


def _described(call: Call, rows: Sequence[Aggregate]) -> list[Json]:
    return [
        {
            "id": row.number,
            **call.since(41, uuid=row.id),
            "name": row.name,
            "availability_zone": row.zone,
            "hosts": view["hosts"],
            "metadata": row.metadata,
            "created_at": precise(row.created_at),
            "updated_at": precise(row.updated_at),
            "deleted": False,
            "deleted_at": None,
        }
        for row, view in zip(rows, aggregates.describe(call.actor, rows), strict=True)
    ]


def _one(call: Call, row: Aggregate) -> HttpResponse:
    return reply({"aggregate": _described(call, [row])[0]})


def index(call: Call) -> HttpResponse:
    return reply({"aggregates": _described(call, list(aggregates.visible(call.actor).order_by("number")))})


def read(call: Call, aggregate: str) -> HttpResponse:
    return _one(call, _find(call, aggregate))


def _as_input(body: _Change) -> dict[str, Any]:
    zone = {"metadata": {ZONE: body.availability_zone}} if body.gives("availability_zone") else {}
    return body.model_dump(include={"name"}, exclude_unset=True) | zone


def create(call: Call) -> HttpResponse:
    call.actor.require_admin("change aggregates")
    data = parse(actions.NewAggregate, _as_input(call.body(_New, "aggregate")))
    [made] = _described(call, [call.write(lambda tx: actions.create(tx, data))])
    return reply({"aggregate": {name: value for name, value in made.items() if name not in ("hosts", "metadata")}})


@contextmanager
def _zone_conflicts_as_400() -> Iterator[None]:
    try:
        yield
    except Conflict as refusal:
        raise Invalid(refusal.message) if refusal.code in ("zone_conflict", "zone_in_use") else refusal from None


def _edit(call: Call, aggregate: str, fields: dict[str, Any]) -> HttpResponse:
    data = parse(actions.AggregateChange, fields)
    with _zone_conflicts_as_400():
        return _one(call, call.write(lambda tx: actions.update(tx, _find(call, aggregate), data)))


def update(call: Call, aggregate: str) -> HttpResponse:
    call.actor.require_admin("change aggregates")
    if not (fields := _as_input(call.body(_Change, "aggregate"))):
        raise Invalid("Give a name or an availability_zone.")
    return _edit(call, aggregate, fields)


def delete(call: Call, aggregate: str) -> HttpResponse:
    call.actor.require_admin("delete aggregates")

    def remove(tx: Write) -> None:
        row = _find(call, aggregate)
        if row.providers.filter(is_host=True).exists():
            raise Invalid(f"Aggregate {row.name} still has hosts. Remove them first.")
        actions.delete(tx, row)

    call.write(remove)
    return empty(200)


def act(call: Call, aggregate: str) -> HttpResponse:
    call.actor.require_admin("change aggregates")
    name, given = named_action(call, ("add_host", "remove_host", "set_metadata"))
    if name == "set_metadata":
        return _edit(call, aggregate, {"metadata": call.parsed(_Metadata, given).metadata})
    host_name = call.parsed(_Host, given).host

    def change(tx: Write) -> Aggregate:
        row, host = _find(call, aggregate), services.host_named(call, host_name)
        is_member = row.memberships.filter(provider=host).exists()
        if name == "add_host" and is_member:
            raise Conflict(f"Aggregate {row.name} has the host {host.name} already.")
        if name == "remove_host" and not is_member:
            raise NotFound(f"Aggregate {row.name} has no host {host.name}.")
        membership = {name.removesuffix("_host"): [str(host.id)]}
        return actions.change_hosts(tx, row, parse(actions.MembershipChange, membership))

    return _one(call, call.write(change))
