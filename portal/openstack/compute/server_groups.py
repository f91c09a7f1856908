from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from django.http import HttpResponse
from pydantic import Field

from portal.http.protocols import empty
from portal.openstack import paging
from portal.openstack.calls import Call, Json, as_number, by_id, flag, reply
from portal.openstack.compute.versions import Between, Body
from scheduler.actions.workloads import groups as actions
from scheduler.engine.rules.groups import HOST_SCOPE
from scheduler.errors import Invalid
from scheduler.inputs import Amount, Name, parse
from scheduler.models import Group, Request
from scheduler.queries.workloads import groups, requests


class _Rules(Body):
    max_server_per_host: Amount = 1


class _New(Body):
    name: Name
    policies: Annotated[list[actions.Policy], Field(max_length=1), Between(until=63)] = []
    policy: Annotated[actions.Policy | None, Between(64)] = None
    rules: Annotated[_Rules, Between(64)] = _Rules()


def _rules(group: Group) -> Json:
    """Nova's groups are all by host. One of ours that is not says so."""
    if group.scope != HOST_SCOPE:
        return {"scope": group.scope, "max_per_scope": group.max_per_scope}
    return {"max_server_per_host": group.max_per_scope} if group.max_per_scope > 1 else {}


def _described(call: Call, rows: Sequence[Group]) -> list[Json]:
    members = defaultdict(list)
    for group_id, id in (
        requests.live(Request.objects.filter(group__in=rows)).order_by("sequence").values_list("group_id", "id")
    ):
        members[group_id].append(id)
    return [
        {
            "id": group.id,
            "name": group.name,
            "members": members[group.id],
            **call.until(63, policies=[group.policy], metadata={}),
            **call.since(64, policy=group.policy, rules=_rules(group)),
            **call.since(13, project_id=group.project_id, user_id=""),
        }
        for group in rows
    ]


def index(call: Call) -> HttpResponse:
    given, rows = call.query("all_projects", "limit", "offset"), groups.visible(call.actor)
    if not flag(given.get("all_projects"), "all_projects"):
        rows = rows.filter(project_id__in=call.own_projects())
    limit, offset = (as_number(given.get(name) or "0") for name in ("limit", "offset"))
    if min(limit, offset) < 0:
        raise Invalid("limit and offset must be whole numbers from 0.")
    found = rows.order_by("created_at", "id")[offset : offset + min(limit or paging.MAX_LIMIT, paging.MAX_LIMIT)]
    return reply({"server_groups": _described(call, list(found))})


def read(call: Call, group: str) -> HttpResponse:
    return reply({"server_group": _described(call, [by_id(groups.visible(call.actor), group, "server group")])[0]})


def create(call: Call) -> HttpResponse:
    body = call.body(_New, "server_group")
    policy = body.policy or next(iter(body.policies), None)
    if policy and policy.startswith("soft") and call.version < 15:
        raise Invalid(f"The policy {policy} needs microversion 2.15.")
    given = {"name": body.name, "policy": policy, "max_per_scope": body.rules.max_server_per_host}
    data = parse(actions.NewGroup, given | {"project": call.project})
    return reply({"server_group": _described(call, [call.write(lambda tx: actions.create(tx, data))])[0]})


def delete(call: Call, group: str) -> HttpResponse:
    call.write(lambda tx: actions.delete(tx, by_id(groups.visible(call.actor), group, "server group")))
    return empty()
