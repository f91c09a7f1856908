"""Requests keep a copy of their flavor, so editing or deleting one changes only later requests."""

from typing import Any

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import aggregates
from scheduler.actions.leases import lease_guard
from scheduler.engine.metadata import FLAVORS
from scheduler.errors import Invalid
from scheduler.inputs import Amounts, Input, Name, Pairs
from scheduler.models import Flavor
from scheduler.queries import lookup
from scheduler.queries.accounting.events import EVERYONE
from scheduler.queries.workloads import demands, implied_specs


class FlavorChange(Input):
    name: Name = ""
    resources: Amounts = {}
    extra_specs: Pairs = {}


class NewFlavor(FlavorChange):
    name: Name


def create(tx: Write, data: NewFlavor) -> Flavor:
    return update(tx, Flavor(), data)


def update(tx: Write, flavor: Flavor, data: FlavorChange) -> Flavor:
    tx.actor.require_admin("change flavors")
    before = None if flavor._state.adding else _audited(flavor)
    data.copy_to(flavor, "name", "resources", "extra_specs")
    parsed = demands.parse(flavor.resources, flavor.extra_specs | implied_specs.Aliases().specs(flavor.extra_specs))
    resource_names.check_specs(flavor.resources, parsed)
    if not parsed.query.totals():
        raise Invalid("A flavor needs an amount above 0 of some resource class.", field="resources")
    flavor.resources = {name: amount for name, amount in flavor.resources.items() if amount}
    lookup.require_free_name(Flavor.objects.all(), flavor, "flavor")
    flavor.save()
    tx.announce("flavor", flavor, before, _audited(flavor), project_id=EVERYONE)
    if before and before["name"] != flavor.name:
        flavor.requests.update(flavor_name=flavor.name)
        aggregates.follow_rename(tx, FLAVORS, before["name"], flavor.name)
        tx.retry_waiting()
    return flavor


def delete(tx: Write, flavor: Flavor) -> None:
    tx.actor.require_admin("delete flavors")
    tx.announce("flavor", flavor, _audited(flavor), None, project_id=EVERYONE)
    lease_guard.recheck(tx, flavor.leases.all())
    Flavor.objects.filter(id=flavor.id).delete()


def _audited(flavor: Flavor) -> dict[str, Any]:
    return {"name": flavor.name, "resources": flavor.resources, "extra_specs": flavor.extra_specs}
