"""How many more requests of a flavor would be placed."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine import columns, units
from scheduler.engine import metadata as keys
from scheduler.engine.decide import fixed_verdict, lasting_verdict
from scheduler.engine.demand import Demand
from scheduler.engine.planning import capacity
from scheduler.engine.records import DISK
from scheduler.engine.rules import networks
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology
from scheduler.errors import Invalid
from scheduler.inputs import Input, Name, Reference
from scheduler.models import Aggregate, Flavor, Network, Project, Provider
from scheduler.queries import lookup
from scheduler.queries.accounting import snapshots
from scheduler.queries.networks import wiring
from scheduler.queries.networks.networks import usable
from scheduler.queries.storage import disks, pools
from scheduler.queries.workloads import demands

MAX_ROWS = 500
Kind = Literal["vm", "container", "baremetal"]
Breakdown = Literal["flavor", "zone", "aggregate", "project"]


class CapacityQuestion(Input):
    flavor: Reference | None = None
    aggregate: Reference | None = None
    zone: Name | None = None
    project: Reference | None = None
    """With none, for a project that has no quota and no hosts of its own."""
    network: Reference | None = None
    """With it, for requests that have one interface on this network."""
    kind: Kind | None = None
    """With none, `vm` unless only bare metal has the flavor's classes."""
    root_pool: Reference | None = None
    """With it, for VMs whose root disks are in this pool."""


class TableQuestion(CapacityQuestion):
    by: Breakdown = "flavor"


class Limit(TypedDict):
    rule: str
    summary: str
    hosts: int


class CapacityView(TypedDict):
    flavor: str
    aggregate: str | None
    zone: str | None
    project: str | None
    network: str | None
    root_pool: str | None
    kind: str
    fits: int
    """How many would be placed if all were submitted now."""
    fits_in_time: int
    """The same once deploys have ended. It is higher only where deploys under way are capped."""
    fits_without_quota: int
    exact: bool
    """False when counting was cut short, so that at least this many fit."""
    hosts: int
    """The hosts that the flavor may use, full or not."""
    limited_by: str | None
    """A resource class, `quota`, `address`, or the name of a rule."""
    reason: str
    limits: list[Limit]
    stranded: dict[str, int]
    """Still free on those hosts once no more fit."""
    revision: int


class CapacityRows(TypedDict):
    by: str
    results: list[CapacityView]
    left_out: int


@dataclass(frozen=True)
class Scope:
    flavor: Flavor | None
    aggregate: Aggregate | None = None
    zone: str | None = None
    project: Project | None = None
    kind: str | None = None
    network: Network | None = None
    root_pool: Provider | None = None


def answer(actor: Actor, question: CapacityQuestion) -> CapacityView:
    actor.require_fleet_view()
    snapshot = snapshots.current()
    return count(snapshot, scope_of(snapshot, question))


def table(actor: Actor, question: TableQuestion) -> CapacityRows:
    """The same question for each flavor, zone, aggregate or project. Rows compete for hosts, so they do not add up."""
    actor.require_fleet_view()
    snapshot, by = snapshots.current(), question.by
    scope = scope_of(snapshot, question)
    if by != "flavor" and scope.flavor is None:
        raise Invalid("Name the flavor to count.", field="flavor")
    if given := getattr(scope, by):
        values, total = [given], 1
    elif by == "zone":
        zones = columns.zone_names(snapshot.topology)
        in_use = columns.hosts(snapshot.topology)
        values = [zone for zone in zones if (snapshot.topology.where(zone.__eq__, columns.zone) & in_use).any()]
        total = len(values)
    else:
        tables: dict[str, QuerySet] = {
            "flavor": Flavor.objects.all(),
            "aggregate": Aggregate.objects.all(),
            "project": Project.objects.all(),
        }
        values, total = list(tables[by].order_by("name")[:MAX_ROWS]), tables[by].count()
    rows = [count(snapshot, replace(scope, **{by: value})) for value in values[:MAX_ROWS]]
    return CapacityRows(by=by, results=rows, left_out=total - len(rows))


def scope_of(snapshot: Snapshot, question: CapacityQuestion) -> Scope:
    flavor, aggregate, project = question.flavor, question.aggregate, question.project
    return Scope(
        flavor=lookup.resolve(Flavor.objects.all(), flavor, "flavor") if flavor else None,
        aggregate=lookup.resolve(Aggregate.objects.all(), aggregate, "aggregate") if aggregate else None,
        zone=question.zone and lookup.known_zone(columns.zone_names(snapshot.topology), question.zone),
        project=lookup.resolve(Project.objects.all(), project, "project") if project else None,
        kind=question.kind,
        network=_network(question),
        root_pool=lookup.resolve(pools.rows(), question.root_pool, "pool", "root_pool") if question.root_pool else None,
    )


def _network(question: CapacityQuestion) -> Network | None:
    if not question.network:
        return None
    if not question.project:
        return lookup.resolve(Network.objects.all(), question.network, "network")
    return usable(lookup.resolve(Project.objects.all(), question.project, "project").id, question.network)


def demand_in(snapshot: Snapshot, scope: Scope) -> Demand:
    if scope.flavor is None:
        raise Invalid("Name the flavor to count.", field="flavor")
    demand, topology = demands.of_flavor(scope.flavor, zone=scope.zone, project=scope.project), snapshot.topology
    if scope.network:
        demand = wiring.reaching(demand, scope.network)
    if scope.root_pool:
        if scope.kind not in (None, "vm"):
            raise Invalid("Only a VM can have a disk in a pool.", code="not_a_vm", field="root_pool")
        return disks.with_root_pool(demand, str(scope.root_pool.id))
    having = _with_every_class(topology, demand)
    metal = topology.where(lambda kind: kind == "baremetal", columns.attribute, "kind")
    return replace(demand, kind=scope.kind or ("baremetal" if having.any() and metal[having].all() else "vm"))


def _with_every_class(topology: Topology, demand: Demand) -> Mask:
    having = columns.hosts(topology)
    for name in demand.specs.query.totals():
        having = having & columns.any_in_reach(topology, columns.capacity(topology, name) > 0)
    return having


def count(snapshot: Snapshot, scope: Scope) -> CapacityView:
    topology, demand = snapshot.topology, demand_in(snapshot, scope)
    assert scope.flavor
    within = columns.in_aggregate(topology, str(scope.aggregate.id)) if scope.aggregate else columns.hosts(topology)
    # A host that lacks a class is no host for this flavor. If all do, they stay, so that the reason names the class.
    if ((equipped := within & _with_every_class(topology, demand)) & fixed_verdict(topology, demand).passing).any():
        within = equipped
    if not demand.specs.query.parts:
        # No request can be made of a flavor with no amounts alone.
        nothing = np.zeros(topology.size, np.int64)
        found = later = capacity.Fill(nothing, nothing > 0, Counter(), exact=True)
    else:
        found = later = capacity.fill(snapshot, demand, within)
    if any(rule == keys.MAX_BUSY for rule, _ in found.limits):
        later = capacity.fill(snapshot, demand, within, deploying=False)
    limits = [Limit(rule=rule, summary=summary, hosts=hosts) for (rule, summary), hosts in found.limits.most_common()]
    limits = limits or _exclusions(snapshot, demand, within)
    limited_by = limits[0]["rule"].removeprefix("resources:") if limits else None
    reason = " ".join(f"{each['hosts']:,} host{'s' * (each['hosts'] > 1)}: {each['summary']}." for each in limits)
    reason += " A host may count for several." * (len(limits) > 1)
    most = networks.addresses_free(snapshot, str(scope.network.id)) if scope.network else found.total + later.total
    if scope.network and most < found.total:
        limited_by, reason = "address", f"Network {scope.network.name} runs out of addresses."
    allowed, quota_key = _quota_room(scope.project, demand)
    if scope.project and allowed < min(found.total, most):
        limited_by = "quota"
        reason = f"The quota of project {scope.project.name} runs out of {units.noun(quota_key)}."
    return CapacityView(
        flavor=scope.flavor.name,
        aggregate=scope.aggregate.name if scope.aggregate else None,
        zone=scope.zone,
        project=scope.project.name if scope.project else None,
        network=scope.network.name if scope.network else None,
        root_pool=scope.root_pool.name if scope.root_pool else None,
        kind=demand.kind,
        fits=min(found.total, most, allowed),
        fits_in_time=min(later.total, most, allowed),
        fits_without_quota=min(found.total, most),
        exact=found.exact and later.exact,
        hosts=int(np.count_nonzero(found.usable)),
        limited_by=limited_by,
        reason=reason or _no_limit(demand, found),
        limits=limits,
        stranded=capacity.stranded(snapshot, demand, later),
        revision=snapshot.revision,
    )


def _no_limit(demand: Demand, found: capacity.Fill) -> str:
    if not demand.specs.query.parts:
        return "The flavor has no amounts."
    return "There are no hosts." if found.exact else "Counting stopped here; more may fit."


def _exclusions(snapshot: Snapshot, demand: Demand, within: np.ndarray) -> list[Limit]:
    """When no host is open to the flavor: the rules that shut them out, the last obstacle first."""
    fixed, remaining, limits = lasting_verdict(snapshot, demand), within & columns.hosts(snapshot.topology), []
    for check in () if (fixed.passing & within).any() else fixed.checks:
        if removed := int(np.count_nonzero(remaining & ~check.passes)):
            limits.append(Limit(rule=check.rule, summary=check.summary, hosts=removed))
        remaining = remaining & check.passes
    return limits[::-1]


def _quota_room(project: Project | None, demand: Demand) -> tuple[int, str]:
    """How many more the quota admits, and the key that stops the next."""
    each = {"requests": 1, **demand.specs.query.totals()}
    if demand.root_disk and demand.root_disk.gb:
        each[DISK] = demand.root_disk.gb
    limits = [(name, limit) for name, limit in project.quota.items() if name in each] if project else []
    rooms = [(max(limit - project.used.get(name, 0), 0) // each[name], name) for name, limit in limits if project]
    return min(rooms, default=(2**63, ""))
