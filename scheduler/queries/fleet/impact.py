"""What a change to aggregates does to capacity and to the requests already placed."""

from uuid import UUID

import numpy as np
from typing_extensions import TypedDict

from scheduler.db.chunks import chunked
from scheduler.engine import columns
from scheduler.engine.decide import fixed_verdict
from scheduler.engine.demand import Demand
from scheduler.engine.rules.groups import breach
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Topology
from scheduler.models import Request
from scheduler.queries.workloads import demands

MAX_LISTED = 100


class Mismatch(TypedDict):
    id: UUID
    name: str
    project: str
    host: str
    reason: str


class Impact(TypedDict):
    hosts: int
    """How many hosts the change reaches."""
    capacity: dict[str, int]
    """Gained, or if negative lost."""
    over_capacity: list[str]
    mismatch_count: int
    mismatches: list[Mismatch]
    """The first requests that would no longer match their host. They keep running."""
    broken_groups: list[str]


def between(before: Snapshot, after: Snapshot) -> Impact:
    """Both snapshots must have the same providers, as `tx.before` and `tx.snapshot` do in an aggregate's edit."""
    old, new = before.topology, after.topology
    hosts = [slot for slot in new.touched_since(old.version) if columns.hosts(new)[slot]]
    capacity, newly_over = {}, np.zeros(new.size, np.bool_)
    for name in columns.resource_classes(new):
        if gained := int(columns.capacity(new, name).sum() - columns.capacity(old, name).sum()):
            capacity[name] = gained
        newly_over |= (after.unclaimed(name) < 0) & (before.unclaimed(name) >= 0)
    mismatches = _mismatches(old, new, hosts)
    broken = (group for group in after.groups.values() if breach(after, group) and not breach(before, group))
    return Impact(
        hosts=len(hosts),
        capacity=capacity,
        over_capacity=[new.at(slot).name for slot in np.flatnonzero(newly_over)[:MAX_LISTED].tolist()],
        mismatch_count=len(mismatches),
        mismatches=mismatches[:MAX_LISTED],
        broken_groups=sorted(group.name for group in broken),
    )


def _mismatches(old: Topology, new: Topology, hosts: list[int]) -> list[Mismatch]:
    def failed(topology: Topology, demand: Demand, slot: int) -> dict[str, str]:
        checks = fixed_verdict(topology, demand).checks
        # A zone's requests follow its renaming, and every other change of zone is refused.
        return {check.rule: check.summary for check in checks if not check.passes[slot] and check.rule != "zone"}

    found = []
    for some in chunked(new.at(slot).id for slot in hosts):
        for request in Request.objects.filter(host_id__in=some).select_related(*demands.RELATED).order_by("sequence"):
            demand, slot = demands.demand(request), new.slots[str(request.host_id)]
            now = failed(new, demand, slot)
            if now and (rules := now.keys() - failed(old, demand, slot).keys()):
                reason = "; ".join(now[rule] for rule in sorted(rules))
                host, project = new.at(slot).name, request.project.name
                found.append(Mismatch(id=request.id, name=request.name, project=project, host=host, reason=reason))
    return found
