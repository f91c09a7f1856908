from typing import Annotated, Any, Literal

from pydantic import Field

from scheduler import events
from scheduler.actions.accounting import write_limits
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import statuses
from scheduler.engine.records import Delta
from scheduler.engine.rules.groups import breach
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Amount, Input, Name, Reference
from scheduler.models import Group, Status
from scheduler.queries import lookup
from scheduler.queries.accounting import projects, records

Policy = Literal["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]


class GroupChange(Input):
    name: Name = ""
    policy: Policy = "anti-affinity"
    scope: Name = "host"
    max_per_scope: Annotated[Amount, Field(ge=1)] = 1


class NewGroup(GroupChange):
    name: Name
    policy: Policy
    project: Reference | None = None


def create(tx: Write, data: NewGroup) -> Group:
    return update(tx, Group(project=projects.chosen(tx.actor, data.project)), data)


def update(tx: Write, group: Group, data: GroupChange) -> Group:
    tx.actor.require_member(group.project_id)
    before = None if group._state.adding else _audited(group)
    data.copy_to(group, "name", "policy", "scope", "max_per_scope")
    if group.policy != Group.Policy.ANTI_AFFINITY:
        if data.max_per_scope != 1:
            raise Invalid("max_per_scope is only for the policy anti-affinity.", field="max_per_scope")
        group.max_per_scope = 1
    if before == _audited(group):
        return group
    lookup.require_free_name(group.project.groups.all(), group, "group")
    record = records.group(group)
    if data.model_fields_set != {"name"} and (broken := breach(tx.snapshot, record)):
        raise Conflict(f"Group {group.name} cannot take this rule: {broken}.", code="group_conflict", field="policy")
    group.save()
    tx.change(Delta(groups={record.id: record}))
    tx.announce("group", group, before, _audited(group), project_id=group.project_id)
    return group


def delete(tx: Write, group: Group) -> None:
    """Its members stay where they are, in no group."""
    tx.actor.require_member(group.project_id)
    live, delta = group.requests.exclude(status=Status.DELETED), Delta(groups={str(group.id): None})
    write_limits.count_requests(tx, live, f"Deleting group {group.name}")
    for host_id, count in tx.snapshot.members.get(str(group.id), {}).items():
        delta.add_member(str(group.id), host_id, -count)
    group.consumers.update(group=None)
    members = list(live.prefetch_related("project"))
    for request in members:
        request.group = None
        statuses.announce(tx, request, events.REQUEST_UPDATED)
    statuses.store(tx, members, only=["group"])
    tx.change(delta)
    tx.announce("group", group, _audited(group), None, project_id=group.project_id)
    Group.objects.filter(id=group.id).delete()


def _audited(group: Group) -> dict[str, Any]:
    rule = {"policy": group.policy, "scope": group.scope, "max_per_scope": group.max_per_scope}
    return {"name": group.name, "project": group.project.name, **rule}
