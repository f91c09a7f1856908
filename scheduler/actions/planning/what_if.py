"""The fleet as it is, beside the fleet with some changes. Nothing is stored."""

from dataclasses import replace
from typing import Annotated, Self
from uuid import uuid4

import numpy as np
from pydantic import Field, model_validator
from typing_extensions import TypedDict

from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import aggregates
from scheduler.actions.fleet.hosts import Inventories
from scheduler.actions.planning import previews
from scheduler.actions.scheduling import passes
from scheduler.engine import columns, records
from scheduler.engine.decide import decide, take
from scheduler.engine.demand import Demand
from scheduler.engine.planning import emptying, relocation
from scheduler.engine.planning.resumable import Resumable, stage
from scheduler.engine.records import BUSY, Delta
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import MAX_KEYS, Input, Name, Reference, Symbol, Value
from scheduler.models import Aggregate, Flavor, Provider
from scheduler.queries import lookup
from scheduler.queries.fleet import impact
from scheduler.queries.planning import capacity
from scheduler.queries.planning.occupancy import Blocker, Occupancy
from scheduler.queries.scheduling import queue

MAX_ADDED = 10_000
MAX_ADDED_PROVIDERS = 100_000
MAX_QUEUE = 10_000
MAX_LISTED = 100
Count = Annotated[int, Field(ge=1, le=MAX_ADDED)]


class AddedHosts(Input):
    count: Count = 1
    like: Reference | None = None
    """A host to copy, with its children. Each other field that is given replaces that part of it."""
    inventory: Inventories = {}
    traits: Annotated[list[Symbol], Field(max_length=2000)] = []
    aggregates: Annotated[list[Reference], Field(max_length=MAX_KEYS)] = []


class AddedRequests(Input):
    flavor: Reference
    count: Count = 1
    zone: Name | None = None
    project: Reference | None = None
    """Decides which hosts they may use. Its quota is left aside."""


class WhatIfQuestion(Input):
    add_hosts: Annotated[list[AddedHosts], Field(max_length=100)] = []
    remove_hosts: Annotated[list[Reference], Field(max_length=MAX_ADDED)] = []
    metadata: Annotated[dict[Reference, dict[Name, Value | None]], Field(max_length=1000)] = {}
    """Aggregate → keys to merge, overcommit ratios among them. Null deletes a key."""
    add_requests: Annotated[list[AddedRequests], Field(max_length=100)] = []

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not (self.add_hosts or self.remove_hosts or self.metadata or self.add_requests):
            raise ValueError("Give at least one change")
        if max(sum(each.count for each in self.add_hosts), sum(each.count for each in self.add_requests)) > MAX_ADDED:
            raise ValueError(f"At most {MAX_ADDED:,} hosts and {MAX_ADDED:,} requests can be added")
        return self


class Side(TypedDict):
    hosts: int
    over_capacity: int
    waiting: int
    capacity: dict[str, int]
    used: dict[str, int]
    fits: dict[str, int]
    """How many more of each flavor, once deploys have ended."""


class Added(TypedDict):
    flavor: str
    count: int
    placed_today: int
    placed: int
    reason: str | None


class Comparison(TypedDict):
    before: Side
    after: Side
    """With the removed hosts' requests placed again, then the queue, then the added requests."""
    added: list[Added]
    displaced: int
    homeless_count: int
    homeless: list[Blocker]
    """The first consumers of removed hosts that would have nowhere to go."""
    leases: list[impact.LeaseOutcome]
    """Those that the changes would relocate or degrade."""
    impact: impact.Impact | None
    """Of the change of metadata."""
    revision: int


class Scenario:
    """Making one checks the question."""

    def __init__(self, question: WhatIfQuestion) -> None:
        self.occupancy, self.question = Occupancy(), question
        self.edited = self.occupancy.snapshot.fork()
        self.growth = Delta(aggregates=dict(map(self._edited_aggregate, question.metadata)))
        self.edited.apply(self.growth)
        self.grown, new = self.edited.fork(), dict[str, records.Provider | None]()
        for added in question.add_hosts:
            tree = self._template(added)
            if len(new) + len(tree) * added.count > MAX_ADDED_PROVIDERS:
                raise Invalid(f"At most {MAX_ADDED_PROVIDERS:,} providers can be added.", field="add_hosts")
            for _ in range(added.count):
                new |= _copy(tree, f"new-host-{len(new) + 1}")
        self.grown.apply(Delta(providers=new))
        self.growth.providers = new
        topology = self.grown.topology
        touched = np.flatnonzero(columns.hosts(topology) & (topology.touched_at > self._version))
        for host in map(topology.at, touched.tolist()):
            if len(zones := topology.zones(host)) > 1:
                raise Conflict(f"Host {host.name} would be in zones {' and '.join(zones)}.", code="zone_conflict")
        removed = lookup.resolve_all(
            Provider.objects.filter(is_host=True), question.remove_hosts, "host", "remove_hosts"
        )
        self.removed = [str(host.id) for host in removed if str(host.id) in topology.slots]
        self.wanted = [self._demand(added) for added in question.add_requests]

    @property
    def _version(self) -> int:
        return self.occupancy.snapshot.topology.version

    def _edited_aggregate(self, reference: str) -> tuple[str, records.Aggregate]:
        row = lookup.resolve(Aggregate.objects.all(), reference, "aggregate", "metadata")
        merged = aggregates.merged_metadata(row.metadata, self.question.metadata[reference])
        return str(row.id), records.Aggregate(str(row.id), row.name, merged)

    def _template(self, added: AddedHosts) -> list[records.Provider]:
        topology, tree = self.edited.topology, [records.Provider("", "", "")]
        if added.like:
            like = lookup.resolve(Provider.objects.filter(is_host=True), added.like, "host", "add_hosts.like")
            tree = [topology.at(slot) for slot in topology.tree(str(like.id))]
        elif not added.inventory:
            raise Invalid("Name a host to copy, or give an inventory.", field="add_hosts.like")
        root = replace(relocation.enabled(tree[0]), state="unmanaged" if tree[0].state == "unmanaged" else "up")
        if added.gives("inventory"):
            resource_names.check_classes(added.inventory, "add_hosts.inventory")
            given = {
                name: records.Inventory(**each.model_dump()) for name, each in added.inventory.items() if each.total
            }
            root = replace(root, inventories=given)
        if added.gives("traits"):
            root = replace(root, traits=frozenset(added.traits) - {records.SHARED_POOL_TRAIT})
        if added.gives("aggregates"):
            joined = lookup.resolve_all(Aggregate.objects.all(), added.aggregates, "aggregate", "add_hosts.aggregates")
            root = replace(root, aggregates=frozenset(str(each.id) for each in joined))
        return [root, *tree[1:]]

    def _demand(self, added: AddedRequests) -> Demand:
        asked = capacity.CapacityQuestion(flavor=added.flavor, zone=added.zone, project=added.project)
        demand = capacity.demand_in(self.grown, capacity.scope_of(self.grown, asked))
        if not demand.specs.query.parts:
            raise Invalid(f"Flavor {added.flavor} has no amounts.", field="add_requests.flavor")
        return demand

    def _changes(self, fleet: Snapshot) -> Delta:
        removed = (fleet.topology.provider(each) for each in self.removed if each in fleet.topology.slots)
        providers = self.growth.providers | {host.id: relocation.down(host) for host in removed}
        return Delta(providers=providers, aggregates=dict(self.growth.aggregates))

    def compare(self) -> Resumable[Comparison]:
        today, waiting = self.occupancy.snapshot, queue.pending_count()
        before = yield from stage(_side(today, waiting, []), 0, 0.1)
        placed_today = yield from stage(self._add_requests(today.fork()), 0.1, 0.3)
        changed = yield from stage(previews.with_change(today, self._changes), 0.3, 0.33)
        fleet = Occupancy(changed.snapshot)
        occupants = yield from stage(fleet.of(self.removed, lost=True), 0.33, 0.35)
        evacuated = yield from stage(emptying.search(fleet.snapshot, occupants.guests), 0.35, 0.55)
        moved = yield from stage(emptying.in_stages(evacuated), 0.55, 0.6)
        future = moved.snapshot.fork()
        admitted = yield from stage(passes.preview(future, MAX_QUEUE), 0.6, 0.7)
        placed = yield from stage(self._add_requests(future), 0.7, 0.9)
        after = yield from stage(_side(future, waiting - len(admitted), self.removed), 0.9, 1)
        homeless = [fleet.blocker(guest, reason) for guest, reason in moved.stuck]
        homeless += [each for each in occupants.blockers if not each["temporary"]]
        return Comparison(
            before=before,
            after=after,
            added=[
                Added(flavor=added.flavor, count=added.count, placed_today=now, placed=then, reason=reason)
                for added, (now, _), (then, reason) in zip(
                    self.question.add_requests, placed_today, placed, strict=True
                )
            ],
            displaced=len(moved.steps),
            homeless_count=len(homeless),
            homeless=homeless[:MAX_LISTED],
            leases=changed.leases,
            impact=impact.between(today, self.edited) if self.question.metadata else None,
            revision=today.revision,
        )

    def _add_requests(self, fork: Snapshot) -> Resumable[list[tuple[int, str | None]]]:
        """Each deploy ends before the next begins, so a cap on deploys under way holds none back."""
        fork.add_used(BUSY, -fork.used(BUSY))
        results = []
        for index, (added, demand) in enumerate(zip(self.question.add_requests, self.wanted, strict=True)):
            count, reason = 0, None
            while count < added.count and not reason:
                decision = decide(fork, demand)
                reason = decision.explanation["reason"]
                if decision.host:
                    take(fork, demand, decision)
                    fork.apply(Delta(used={BUSY: {decision.host: -1}}))
                    count += 1
                yield (index + count / added.count) / len(self.wanted)
            results.append((count, reason))
        return results


def study(question: WhatIfQuestion) -> Resumable[Comparison]:
    return (yield from Scenario(question).compare())


def title(question: WhatIfQuestion) -> str:
    counts = {
        "hosts added": sum(each.count for each in question.add_hosts),
        "hosts removed": len(question.remove_hosts),
        "aggregates changed": len(question.metadata),
        "requests added": sum(each.count for each in question.add_requests),
    }
    said = (f"{count:,} {what.replace('s ', ' ') if count == 1 else what}" for what, count in counts.items() if count)
    return f"What if: {', '.join(said)}"


def _copy(tree: list[records.Provider], name: str) -> dict[str, records.Provider]:
    ids = {each.id: str(uuid4()) for each in tree}
    root = ids[tree[0].id]
    return {
        ids[each.id]: replace(each, id=ids[each.id], name=name, root=root, parent=each.parent and ids[each.parent])
        for each in tree
    }


def _side(snapshot: Snapshot, waiting: int, removed: list[str]) -> Resumable[Side]:
    topology, fits = snapshot.topology, {}
    kept = ~columns.among(topology, frozenset(topology.at(s).id for root in removed for s in topology.tree(root)))
    flavors = list(Flavor.objects.order_by("name")[: capacity.MAX_ROWS])
    for index, flavor in enumerate(flavors):
        fits[flavor.name] = capacity.count(snapshot, capacity.Scope(flavor))["fits_in_time"]
        yield index / len(flavors)
    classes, hosts = columns.resource_classes(topology), columns.hosts(topology) & kept
    over = np.logical_or.reduce([np.zeros_like(kept), *(snapshot.unclaimed(name) < 0 for name in classes)])
    return Side(
        hosts=int(np.count_nonzero(hosts)),
        over_capacity=int(np.count_nonzero(hosts & columns.any_in_tree(topology, over))),
        waiting=waiting,
        capacity={name: int(columns.capacity(topology, name)[kept].sum()) for name in classes},
        used={name: int(snapshot.used(name)[kept].sum()) for name in classes},
        fits=fits,
    )
