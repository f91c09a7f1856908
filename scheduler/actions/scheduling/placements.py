"""The decision on one unit of the queue: a request, or an atomic batch."""

import logging
from dataclasses import dataclass, field
from uuid import UUID

from scheduler.engine import units
from scheduler.engine.batches import decide_together
from scheduler.engine.decide import Decision, decide, take
from scheduler.engine.demand import Demand
from scheduler.engine.explanation import without_search
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Refusal
from scheduler.queries.accounting import quotas
from scheduler.queries.scheduling.queue import Unit
from scheduler.queries.workloads import demands

logger = logging.getLogger(__name__)

FAILED = "The scheduler failed on this request. The server's log has the cause."


@dataclass
class Decided:
    unit: Unit
    demands: list[Demand] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    failure: str | None = None
    """Set when the engine could not decide."""

    @property
    def placed(self) -> bool:
        return bool(self.decisions and self.decisions[0].host)


def decide_unit(snapshot: Snapshot, unit: Unit) -> Decided:
    try:
        wanted = [demands.demand(request) for request in unit]
        if len(unit) == 1:
            return Decided(unit, wanted, [decide(snapshot, wanted[0])])
        return Decided(unit, wanted, decide_together(snapshot, wanted, [request.name for request in unit]))
    except Refusal as refusal:
        return Decided(unit, failure=refusal.message)
    except Exception:
        logger.exception("Deciding request %s failed", unit[0].id)
        return Decided(unit, failure=FAILED)


class Placements:
    """A private fork, and each project's use, as the picks so far leave them."""

    def __init__(self, fork: Snapshot) -> None:
        self.snapshot = fork
        self._use: dict[UUID, quotas.Use] = {}

    def place(self, unit: Unit) -> Decided:
        decided = decide_unit(self.snapshot, unit)
        if not decided.placed:
            return decided
        if reason := self.charge(unit):
            refused = Decision(without_search(self.snapshot.revision, reason), reason)
            return Decided(unit, decided.demands, [refused] * len(unit))
        for demand, decision in zip(decided.demands, decided.decisions, strict=True):
            take(self.snapshot, demand, decision)
        return decided

    def charge(self, unit: Unit) -> str | None:
        """Counts the unit as placed, or gives the reason why its project's quota forbids that."""
        use: dict[UUID, quotas.Use] = {}
        for request in unit:
            project = request.project
            if project.quota and (placed := quotas.once_placed(request)) != request.counted:
                before = use.get(project.id) or self._use.get(project.id, project.use)
                use[project.id] = quotas.added(quotas.added(before, request.counted, -1), placed)
                if refusal := quotas.refusal(project, use[project.id], before=before):
                    return f"It waits for its project's quota of {', '.join(_limits_in(refusal))}."
        self._use |= use
        return None


def _limits_in(refusal: Refusal) -> list[str]:
    return [units.noun(key.removeprefix("quota.")) for key in refusal.errors]
