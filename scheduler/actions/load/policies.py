"""Announces hosts that turn hot or cool, and rebalances the aggregates whose metadata asks for it."""

import logging
from collections.abc import Iterator
from datetime import timedelta
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import ledger
from scheduler.actions.planning import plans, proposals, studies
from scheduler.actors import SCHEDULER
from scheduler.engine import metadata as keys
from scheduler.engine.load import heat
from scheduler.engine.planning.resumable import Resumable
from scheduler.engine.topology import Topology
from scheduler.errors import Conflict
from scheduler.models import HostLoad, Plan, PlanStatus
from scheduler.models.plans import UNDER_WAY
from scheduler.queries.accounting import snapshots
from scheduler.queries.load import levels, rebalancing

logger = logging.getLogger(__name__)
BUDGET_PERIOD = timedelta(hours=1)
SLICE_SECONDS = 0.25

_searches: dict[str, Resumable[bool]] = {}
"""By aggregate. A long one goes on at the next round, so that the worker places requests in between."""


def watch() -> None:
    topology = snapshots.current().topology
    hot = _announce(topology) if heat.reporting(topology).any() else set()
    with_hot_hosts = {aggregate for host_id in hot for aggregate in topology.provider(host_id).aggregates}
    due = {each for each in with_hot_hosts if _moves_left(topology, each) > 0}
    for aggregate_id in _searches.keys() - due:
        del _searches[aggregate_id]
    for aggregate_id in sorted(due):
        search = _searches.pop(aggregate_id, None) or _rebalance(topology, aggregate_id)
        try:
            if studies.within(SLICE_SECONDS, search) is None:
                _searches[aggregate_id] = search
        except Conflict as refusal:
            logger.info("A rebalance by load is left for the next round: %s", refusal.message)


def _announce(topology: Topology) -> set[str]:
    """Gives the hosts that are hot. The lock is taken only if one has turned hot, or has cooled."""
    found = list(_watched(topology))
    if any(hot != announced for _, _, hot, announced in found):
        with ledger.write(SCHEDULER) as tx:
            for id, level, hot, announced in list(_watched(tx.snapshot.topology)):
                if hot != announced:
                    HostLoad.objects.filter(pk=id).update(announced_hot=hot)
                    data = events.LoadData(id=id, name=tx.snapshot.topology.provider(str(id)).name, level=level)
                    tx.emit(events.HOST_HOT if hot else events.HOST_COOLED, data)
    return {str(id) for id, level, hot, _ in found if hot and level > heat.limits(topology)[topology.slots[str(id)]]}


def _watched(topology: Topology) -> Iterator[tuple[UUID, float, bool, bool]]:
    """Id, level, whether it counts as hot, and whether it did. A host's first few reports may show only a spike."""
    settled = levels.fresh().filter(measured_since__lte=timezone.now() - levels.SUSTAINED)
    rows = settled.filter(Q(announced_hot=True) | levels.above(float(heat.limits(topology).min())))
    for id, cpu, memory, announced in rows.values_list("pk", "cpu_level", "memory_level", "announced_hot"):
        if levels.is_reporting(topology, id):
            # Or a host that hovers at its limit would send an event each minute.
            limit = heat.limits(topology)[topology.slots[str(id)]] - announced * heat.MARGIN / 2
            yield id, max(cpu, memory), bool(max(cpu, memory) > limit), announced


def _moves_left(topology: Topology, aggregate_id: str) -> int:
    """Of the policy's budget. An open review, a plan under way and one that an admin has just cancelled leave none."""
    aggregate = topology.aggregates.get(aggregate_id)
    # A release that did not know the key let it hold any text.
    allowed = aggregate.metadata.get(keys.LOAD_MOVES, "") if aggregate else ""
    if not keys.KNOWN_KEYS[keys.LOAD_MOVES].accepts(allowed) or snapshots.head().review:
        return 0
    since = timezone.now() - BUDGET_PERIOD
    own = Plan.objects.filter(question__aggregate=aggregate_id, question__by_policy=True)
    if own.filter(Q(status__in=UNDER_WAY) | Q(status=PlanStatus.CANCELLED, status_at__gt=since)).exists():
        return 0
    return int(allowed) - rebalancing.started_steps().filter(plan__in=own, move__created_at__gt=since).count()


def _rebalance(topology: Topology, aggregate_id: str) -> Resumable[bool]:
    """Whether it applied a plan. None is stored unless it has moves."""
    if (budget := _moves_left(topology, aggregate_id)) <= 0:
        return False
    wanted = proposals.NewPlan(kind="rebalance", goal="load", budget=budget, aggregate=aggregate_id)
    plan = proposals.draft(SCHEDULER, wanted)
    plan.question["by_policy"] = True
    proposal = yield from proposals.propose(plan)
    if not proposal.steps:
        return False
    with ledger.write(SCHEDULER) as tx:
        if _moves_left(tx.snapshot.topology, aggregate_id) < budget:
            return False
        plans.apply(tx, plans.create(tx, plan, proposal), plans.PlanOptions())
    return True
