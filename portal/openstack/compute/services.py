"""Each host is one nova-compute service, and its zone comes from its aggregates."""

from typing import Annotated, Literal

from django.http import HttpResponse

from portal.http.protocols import empty
from portal.openstack.calls import Call, Json, as_number, by_id, precise, reply
from portal.openstack.compute.versions import Between, Body
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import hosts as actions
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.engine.topology import Topology
from scheduler.errors import Invalid, NotFound
from scheduler.inputs import Line, Name, parse
from scheduler.models import Provider
from scheduler.queries.accounting import snapshots
from scheduler.queries.fleet import hosts

BINARY = "nova-compute"
UUIDS = 53
"""The microversion from which services and hypervisors go by UUID."""


class _Change(Body):
    status: Literal["enabled", "disabled"] | None = None
    disabled_reason: Line | None = None
    forced_down: Annotated[bool | None, Between(11)] = None


class _OldChange(_Change):
    host: Name
    binary: Name


def host_named(call: Call, name: str) -> Provider:
    if host := hosts.visible(call.actor).filter(name=name).first():
        return host
    raise NotFound(f"There is no host '{name}'.")


def id_of(call: Call, host: Provider) -> object:
    return host.id if call.version >= UUIDS else host.sequence


def find(call: Call, text: str, noun: str) -> Provider:
    rows = hosts.visible(call.actor)
    if call.version >= UUIDS:
        return by_id(rows, text, noun)
    if host := rows.filter(sequence=as_number(text)).first():
        return host
    raise NotFound(f"There is no {noun} with the id '{text}'.")


def standing(topology: Topology, host: Provider) -> Json:
    """A host with no agent is taken to be up. One that is only forced down counts as enabled, as in Nova."""
    takes_no_work = DISABLED_TRAIT in topology.provider(str(host.id)).traits
    is_disabled = host.disabled_by_admin or (takes_no_work and not host.forced_down)
    is_down = host.forced_down or host.state == Provider.State.DOWN
    return {"status": "disabled" if is_disabled else "enabled", "state": "down" if is_down else "up"}


def _every(call: Call, host: str | None = None) -> list[Json]:
    rows = hosts.visible(call.actor).select_related("agent").defer("agent__report", "agent__inherited")
    found = list((rows if host is None else rows.filter(name=host)).order_by("sequence"))
    topology = snapshots.current().topology
    return [
        {
            "id": id_of(call, row),
            "binary": BINARY,
            "host": row.name,
            "zone": topology.zones(topology.provider(str(row.id)))[0],
            **standing(topology, row),
            "disabled_reason": row.disabled_reason or None,
            "updated_at": precise(row.agent.heard_at if hasattr(row, "agent") else row.updated_at),
            **call.since(11, forced_down=row.forced_down),
        }
        for row in found
        if str(row.id) in topology.slots
    ]


def index(call: Call) -> HttpResponse:
    given = call.query("host", "binary")
    found = _every(call, given.get("host"))
    return reply({"services": found if given.get("binary", BINARY) == BINARY else []})


def _change(tx: Write, host: Provider, body: _Change) -> Provider:
    if body.disabled_reason and body.status != "disabled":
        raise Invalid("A disabled_reason goes with the status disabled.")
    change: Json = {"forced_down": host.forced_down if body.forced_down is None else body.forced_down}
    if body.status:
        change |= {"enabled": body.status == "enabled", "disabled_reason": body.disabled_reason or ""}
    return actions.update(tx, host, parse(actions.HostChange, change))


def update(call: Call, service: str) -> HttpResponse:
    call.actor.require_admin("change hosts")
    if call.version < UUIDS:
        return _update_by_name(call, service)
    body = call.body(_Change)
    if body.status is None and body.forced_down is None:
        raise Invalid("Give a status or forced_down.")
    host = call.write(lambda tx: _change(tx, find(call, service, "service"), body))
    return reply({"service": _every(call, host.name)[0]})


def _update_by_name(call: Call, doing: str) -> HttpResponse:
    needs = {"enable": None, "disable": None, "disable-log-reason": "disabled_reason", "force-down": "forced_down"}
    if doing not in needs or (doing == "force-down" and call.version < 11):
        raise NotFound(f"There is no action '{doing}' at microversion 2.{call.version}.")
    body = call.body(_OldChange)
    if (field := needs[doing]) and getattr(body, field) is None:
        raise Invalid(f"Give {field}.")
    if body.binary != BINARY:
        raise NotFound(f"Every service is a {BINARY}.")
    shown = {field: getattr(body, field)} if field else {}
    if doing != "force-down":
        shown["status"] = "enabled" if doing == "enable" else "disabled"
    call.write(lambda tx: _change(tx, host_named(call, body.host), call.parsed(_Change, shown)))
    return reply({"service": {"host": body.host, "binary": BINARY, **shown}})


def delete(call: Call, service: str) -> HttpResponse:
    call.actor.require_admin("delete hosts")
    call.write(lambda tx: actions.delete(tx, find(call, service, "service")))
    return empty()


def list_zones(call: Call) -> HttpResponse:
    zones = [{"zoneName": name, "zoneState": {"available": True}, "hosts": None} for name in hosts.zones(call.actor)]
    return reply({"availabilityZoneInfo": zones})


def list_zones_in_detail(call: Call) -> HttpResponse:
    members: dict[str, Json] = {}
    for each in _every(call):
        state = {"available": each["state"] == "up", "active": each["status"] == "enabled"}
        members.setdefault(each["zone"], {})[each["host"]] = {BINARY: state | {"updated_at": each["updated_at"]}}
    zones = [{"zoneName": name, "zoneState": {"available": True}, "hosts": members[name]} for name in sorted(members)]
    return reply({"availabilityZoneInfo": zones})
