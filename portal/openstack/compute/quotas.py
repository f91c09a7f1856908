"""Instances, cores and RAM are parts of a project's quota. Nova's other quotas are fixed here, and -1 is no limit."""

from collections.abc import Mapping
from typing import Annotated

from django.http import HttpResponse
from pydantic import BaseModel, ConfigDict, Field

from portal.accounts import ssh_keys
from portal.http.protocols import empty
from portal.openstack.calls import Call, Json, by_id, reply
from scheduler.actions.accounting import projects as actions
from scheduler.actions.accounting.ledger import Write
from scheduler.errors import Forbidden, Invalid
from scheduler.inputs import MAX_KEYS, parse
from scheduler.models import Project
from scheduler.queries.accounting import projects
from scheduler.quota_names import NOVA_QUOTAS

NO_LIMIT = -1
_IN_LIMITS = {
    "instances": "maxTotalInstances",
    "cores": "maxTotalCores",
    "ram": "maxTotalRAMSize",
    "key_pairs": "maxTotalKeypairs",
    "metadata_items": "maxServerMeta",
    "server_groups": "maxServerGroups",
    "server_group_members": "maxServerGroupMembers",
    "floating_ips": "maxTotalFloatingIps",
    "security_groups": "maxSecurityGroups",
    "security_group_rules": "maxSecurityGroupRules",
    "injected_files": "maxPersonality",
    "injected_file_content_bytes": "maxPersonalitySize",
}
_USE_IN_LIMITS = {"instances": "Instances", "cores": "Cores", "ram": "RAM", "server_groups": "ServerGroups"}


class _Change(BaseModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[int, Field(ge=NO_LIMIT, le=2**53)]]
    force: bool = False


def _fixed(call: Call) -> dict[str, int]:
    return {
        "key_pairs": ssh_keys.MAX_PER_USER,
        "metadata_items": MAX_KEYS,
        "server_groups": NO_LIMIT,
        "server_group_members": NO_LIMIT,
        **call.until(35, fixed_ips=NO_LIMIT, floating_ips=0, security_groups=0, security_group_rules=0),
        **call.until(56, injected_files=0, injected_file_content_bytes=0, injected_file_path_bytes=0),
    }


def _limits(call: Call, quota: Mapping[str, int]) -> dict[str, int]:
    return {theirs: quota.get(ours, NO_LIMIT) for theirs, ours in NOVA_QUOTAS.items()} | _fixed(call)


def _use(project: Project) -> dict[str, int]:
    return {theirs: project.used.get(ours, 0) for theirs, ours in NOVA_QUOTAS.items()} | {
        "server_groups": project.groups.count()
    }


def _find(call: Call, text: str) -> Project:
    is_keystones = call.caller.holder and call.caller.holder.project_id == text and call.caller.project_id
    return by_id(projects.visible(call.actor), is_keystones or text, "project")


def read(call: Call, project: str) -> HttpResponse:
    call.query("user_id")
    return reply({"quota_set": {"id": project, **_limits(call, _find(call, project).quota)}})


def read_defaults(call: Call, project: str) -> HttpResponse:
    return reply({"quota_set": {"id": project, **_limits(call, {})}})


def read_in_detail(call: Call, project: str) -> HttpResponse:
    call.query("user_id")
    row = _find(call, project)
    use, limits = _use(row), _limits(call, row.quota)
    detailed = {name: {"limit": limit, "in_use": use.get(name, 0), "reserved": 0} for name, limit in limits.items()}
    return reply({"quota_set": {"id": project, **detailed}})


def _set(call: Call, project: str, limits: Mapping[str, int], *, force: bool) -> Project:
    if call.query("user_id"):
        raise Invalid("A quota is for a whole project, and not for one of its users.")

    def change(tx: Write) -> Project:
        row = _find(call, project)
        for name, limit in limits.items():
            if not force and NO_LIMIT < limit < (used := _use(row)[name]):
                raise Invalid(f"The project uses {used:,} {name} already. Send force to set a lower limit.")
        ours: Json = {NOVA_QUOTAS[name]: None if limit == NO_LIMIT else limit for name, limit in limits.items()}
        return actions.update(tx, row, parse(actions.ProjectChange, {"quota": row.quota | ours}))

    return call.write(change)


def update(call: Call, project: str) -> HttpResponse:
    call.actor.require_admin("change quotas")
    body = call.body(_Change, "quota_set")
    given, fixed = body.model_extra or {}, _fixed(call)
    for name in sorted(given.keys() - NOVA_QUOTAS.keys()):
        if given[name] != fixed.get(name):
            raise Invalid(f"The quota '{name[:80]}' cannot be set. Those that can are {', '.join(NOVA_QUOTAS)}.")
    row = _set(call, project, {name: given[name] for name in NOVA_QUOTAS if name in given}, force=body.force)
    return reply({"quota_set": _limits(call, row.quota)})


def delete(call: Call, project: str) -> HttpResponse:
    call.actor.require_admin("change quotas")
    _set(call, project, dict.fromkeys(NOVA_QUOTAS, NO_LIMIT), force=True)
    return empty(202)


def limits(call: Call) -> HttpResponse:
    named = call.query("tenant_id", "reserved").get("tenant_id") or call.project
    if named is None and not call.actor.sees_fleet:
        raise Forbidden("Log in to one project to see its limits.")
    row = _find(call, named) if named else None
    most, use = _limits(call, row.quota if row else {}), _use(row) if row else {}
    absolute = {shown: most[name] for name, shown in _IN_LIMITS.items() if name in most}
    absolute |= {f"total{shown}Used": use.get(name, 0) for name, shown in _USE_IN_LIMITS.items()}
    absolute |= call.until(35, totalFloatingIpsUsed=0, totalSecurityGroupsUsed=0) | call.until(
        38, maxImageMeta=MAX_KEYS
    )
    return reply({"limits": {"absolute": absolute, "rate": []}})
