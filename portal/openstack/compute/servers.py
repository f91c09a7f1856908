from collections.abc import Callable
from typing import TypeVar

from django.http import HttpResponse

from portal.http.protocols import empty
from portal.openstack.calls import Call, Json, reply
from portal.openstack.compute import server_views
from portal.openstack.compute.server_bodies import Described
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import requests as actions
from scheduler.actions.workloads.admission import RequestChange
from scheduler.errors import NotFound
from scheduler.inputs import parse
from scheduler.models import Request
from scheduler.queries.workloads import requests

T = TypeVar("T")


def change(call: Call, server: str, perform: Callable[[Write, Request], T]) -> T:
    def on_current_row(tx: Write) -> T:
        row = server_views.find(call, server)
        call.actor.require_member(row.project_id)
        return perform(tx, row)

    return call.write(on_current_row)


def edit(tx: Write, row: Request, fields: Json) -> Request:
    return actions.update(tx, row, parse(RequestChange, fields))


def describe_anew(tx: Write, row: Request, body: Described) -> None:
    edit(tx, row, body.fields())
    actions.label(tx, row, body.labels())


def read(call: Call, server: str) -> HttpResponse:
    return reply({"server": server_views.one(call, server)})


def update(call: Call, server: str) -> HttpResponse:
    body = call.body(Described, "server")
    change(call, server, lambda tx, row: describe_anew(tx, row, body))
    return reply({"server": server_views.one(call, server, after_a_change=True)})


def delete(call: Call, server: str) -> HttpResponse:
    change(call, server, actions.delete)
    return empty()


def _addresses(call: Call, server: str) -> dict[str, list[Json]]:
    return server_views.addresses(requests.describe(call.actor, [server_views.find(call, server)])[0], in_full=False)


def list_addresses(call: Call, server: str) -> HttpResponse:
    return reply({"addresses": _addresses(call, server)})


def read_addresses(call: Call, server: str, network: str) -> HttpResponse:
    if network not in (found := _addresses(call, server)):
        raise NotFound(f"The server is not on a network named '{network}'.")
    return reply({network: found[network]})


def list_security_groups(call: Call, server: str) -> HttpResponse:
    server_views.find(call, server)
    return reply({"security_groups": []})
