"""Requests keep a copy of their flavor, so editing or deleting one changes only later requests."""

from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from scheduler import events
from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import aggregates
from scheduler.actions.leases import lease_guard
from scheduler.engine.metadata import FLAVORS
from scheduler.engine.records import DISK
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Amounts, Input, LongText, Name, Pairs, Reference
from scheduler.models import Flavor, Project
from scheduler.queries import lookup
from scheduler.queries.accounting.events import EVERYONE
from scheduler.queries.catalog import flavors
from scheduler.queries.workloads import demands, implied_specs


class FlavorChange(Input):
    name: Name = ""
    resources: Amounts = {}
    extra_specs: Pairs = {}
    description: LongText = ""
    public: bool = True
    """If not, only admins and its `projects` can see and use it."""
    projects: Annotated[list[Reference], Field(max_length=1000)] = []
    compute_id: Annotated[Name, Field(pattern="^[A-Za-z0-9. _-]+$")] | None = None
    """Its id in the compute API, such as 1. By default that is its own."""


class NewFlavor(FlavorChange):
    name: Name


def create(tx: Write, data: NewFlavor, compute_labels: dict[str, Any] | None = None) -> Flavor:
    return update(tx, Flavor(compute_labels=compute_labels or {}), data)


def update(tx: Write, flavor: Flavor, data: FlavorChange) -> Flavor:
    tx.actor.require_admin("change flavors")
    before = None if flavor._state.adding else _audited(flavor)
    audience = _audience(flavor) if before else set()
    data.copy_to(flavor, "name", "resources", "extra_specs", "description", "public", "compute_id")
    if before and before["resources"].get(DISK) != flavor.resources.get(DISK):
        flavor.compute_labels = {}
    parsed = demands.parse(flavor.resources, flavor.extra_specs | implied_specs.Aliases().specs(flavor.extra_specs))
    resource_names.check_specs(flavor.resources, parsed)
    if not parsed.query.totals():
        raise Invalid("A flavor needs an amount above 0 of some resource class.", field="resources")
    flavor.resources = {name: amount for name, amount in flavor.resources.items() if amount}
    lookup.require_free_name(Flavor.objects.all(), flavor, "flavor")
    if (taken := flavors.with_compute_id(Flavor.objects.exclude(id=flavor.id), flavors.compute_id(flavor))).exists():
        raise Conflict(f"Flavor {taken[0].name} has that id.", code="id_taken", field="compute_id")
    flavor.save()
    if flavor.public and data.projects:
        raise Invalid("Every project can use a public flavor. Make it private to name some.", field="projects")
    if flavor.public or data.gives("projects"):
        flavor.projects.set(lookup.resolve_all(Project.objects.all(), data.projects, "project", "projects"))
    _announce(tx, flavor, before, _audited(flavor), audience | _audience(flavor))
    if before and before["name"] != flavor.name:
        flavor.requests.update(flavor_name=flavor.name)
        aggregates.follow_rename(tx, FLAVORS, before["name"], flavor.name)
        tx.retry_waiting()
    return flavor


def delete(tx: Write, flavor: Flavor) -> None:
    tx.actor.require_admin("delete flavors")
    _announce(tx, flavor, _audited(flavor), None, _audience(flavor))
    lease_guard.recheck(tx, flavor.leases.all())
    Flavor.objects.filter(id=flavor.id).delete()


def _audited(flavor: Flavor) -> dict[str, Any]:
    plain = {name: getattr(flavor, name) for name in FlavorChange.model_fields}
    return plain | {"projects": sorted(flavor.projects.values_list("name", flat=True))}


def _audience(flavor: Flavor) -> set[UUID]:
    return {EVERYONE} if flavor.public else set(flavor.projects.values_list("id", flat=True))


def _announce(tx: Write, flavor: Flavor, before: dict | None, after: dict | None, audience: set[UUID]) -> None:
    """An event reaches one project, or all."""
    readers = [EVERYONE] if EVERYONE in audience else sorted(audience)
    tx.announce("flavor", flavor, before, after, project_id=next(iter(readers), None))
    for project_id in readers[1:] if before != after else ():
        event = events.TYPES["flavor", ledger.verb_for(before, after)]
        tx.emit(event, events.Named(id=flavor.id, name=flavor.name), project_id=project_id)
