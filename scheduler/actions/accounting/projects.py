from typing import Annotated, Any

from django.conf import settings
from pydantic import AfterValidator, Field

from scheduler.actions.accounting import quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import aggregates
from scheduler.actions.leases import lease_guard
from scheduler.actions.networks import networks
from scheduler.actions.usage import intervals
from scheduler.actions.workloads import groups
from scheduler.engine.metadata import PROJECTS_PREFIX
from scheduler.errors import Conflict
from scheduler.inputs import MAX_KEYS, Input, Name, Number, Priority
from scheduler.models import Project, Status
from scheduler.models.leases import NOT_OVER
from scheduler.queries import lookup
from scheduler.queries.accounting import projects
from scheduler.queries.accounting.quotas import cores_count_as_vcpu, total
from scheduler.quota_names import COUNTED_THINGS, LEASED_HOSTS
from scheduler.request_options import Seconds

Limit = Annotated[int, Field(ge=0, le=2**53, strict=True)]
Limits = Annotated[dict[Name, Limit | None], Field(max_length=MAX_KEYS)]


def _given(limits: Limits | None) -> dict[str, int]:
    return {name: limit for name, limit in sorted((limits or {}).items()) if limit is not None}


class ProjectChange(Input):
    name: Name = ""
    quota: Limits | None = None
    """Replaces the whole quota. What is left out, or null, has no limit. A new project has the default quota."""
    confined: bool = False
    share: Annotated[Number, Field(ge=0.001, le=1_000_000)] = 1
    """Its weight when projects compete for room."""
    max_priority: Priority = 0
    """The highest that its members may give a request."""
    queue_over_quota: bool = False
    """A request past the quota waits and is not refused. Only placed requests then count."""
    approval_above: Annotated[Limits | None, AfterValidator(_given)] = {}
    """A request or lease with more of any of these waits for a manager or an admin."""
    max_lifetime: Seconds | None = None
    """Seconds from now. The default and the ceiling for a request's `expires_at`."""


class NewProject(ProjectChange):
    name: Name


def create(tx: Write, data: NewProject) -> Project:
    return update(tx, Project(), data)


def update(tx: Write, project: Project, data: ProjectChange) -> Project:
    tx.actor.require_admin("change projects")
    before = None if project._state.adding else _audited(project)
    data.copy_to(project, "name", *projects.SETTINGS)
    resource_names.check_classes(project.approval_above.keys() - {LEASED_HOSTS}, "approval_above")
    if data.gives("quota") or not before:
        project.quota = _given(data.quota if data.gives("quota") else dict(settings.DEFAULT_QUOTA))
        resource_names.check_classes(project.quota.keys() - COUNTED_THINGS, "quota")
        if before and cores_count_as_vcpu(before["quota"]) != cores_count_as_vcpu(project.quota):
            project.used = total(project.use, Project(quota=project.quota, queue_over_quota=before["queue_over_quota"]))
        project.used_when_lowered = {
            name: used for name, used in project.used.items() if used > project.quota.get(name, used)
        }
    lookup.require_free_name(Project.objects.all(), project, "project")
    project.save()
    if before and before["queue_over_quota"] != project.queue_over_quota:
        quotas.count_again(tx, project.id)
        quotas.check(tx)
        project.refresh_from_db()
    tx.announce("project", project, before, _audited(project), project_id=project.id)
    if before and before != _audited(project):
        aggregates.follow_rename(tx, PROJECTS_PREFIX, before["name"], project.name)
        tx.retry_waiting()
        lease_guard.recheck(tx, project.leases.all())
    return project


def delete(tx: Write, project: Project) -> None:
    tx.actor.require_admin("delete projects")
    if live := project.requests.exclude(status=Status.DELETED).count():
        raise Conflict(f"Project {project.name} still has {live:,} request{'s' * (live > 1)}.", code="project_in_use")
    if live := project.leases.filter(status__in=NOT_OVER).count():
        raise Conflict(f"Project {project.name} still has {live:,} lease{'s' * (live > 1)}.", code="project_in_use")
    if live := project.volumes.count():
        raise Conflict(f"Project {project.name} still has {live:,} volume{'s' * (live > 1)}.", code="project_in_use")
    for group in project.groups.all():
        groups.delete(tx, group)
    for network in project.networks.all():
        networks.delete(tx, network)
    intervals.keep_name(project)
    project.requests.all().delete()
    project.leases.all().delete()
    tx.announce("project", project, _audited(project), None, project_id=project.id)
    Project.objects.filter(id=project.id).delete()


def _audited(project: Project) -> dict[str, Any]:
    return {"name": project.name, "quota": project.quota, **projects.settings_of(project)}
