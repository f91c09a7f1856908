"""The decision on each unit of a pass: first its project's quota, and then the engine."""

import logging
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from django.db import InterfaceError, OperationalError

from scheduler.engine.decide import Decision
from scheduler.engine.demand import Demand
from scheduler.engine.explanation import without_search
from scheduler.engine.queue.dispatch import REPLANNING_ROWS, Dispatcher
from scheduler.engine.queue.order import Entry, Rank
from scheduler.engine.queue.preemption import Candidate
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Refusal, Unavailable
from scheduler.queries.accounting import quotas, records
from scheduler.queries.networks import interfaces
from scheduler.queries.networks.interfaces import AWAITING_HOSTS
from scheduler.queries.scheduling import standing
from scheduler.queries.scheduling.preemptible import StoredGuests
from scheduler.queries.scheduling.queue import Unit
from scheduler.queries.workloads import demands

logger = logging.getLogger(__name__)

FAILED = "The scheduler failed on this request. The server's log has the cause."
OUTAGES = (InterfaceError, OperationalError, Unavailable)
VICTIMS_NAMED = 10


@dataclass
class Decided:
    unit: Unit
    demands: list[Demand] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    failure: str | None = None
    """Set when the engine could not decide."""
    victims: list[Candidate] = field(default_factory=list)
    holding: bool = False

    @property
    def placed(self) -> bool:
        return bool(self.decisions and self.decisions[0].host)


class Placements:
    """A private fork, and each project's use, as the decisions so far leave them."""

    def __init__(self, fork: Snapshot, now: datetime, replanning_rows: int = REPLANNING_ROWS) -> None:
        self.snapshot, self.now, self.quotas = fork, now, quotas.Running()
        self._demands = demands.ByShape(now)
        guests = StoredGuests(fork, now)
        self.dispatcher = Dispatcher(fork, standing.policy(), records.moment(now), guests, replanning_rows)

    def decide(self, unit: Unit, entry: Entry, place: Rank) -> Decided:
        try:
            decided = self._decide(unit, entry, place)
        except Refusal as refusal:
            return Decided(unit, failure=refusal.message)
        except OUTAGES:
            raise
        except Exception:
            logger.exception("Deciding request %s failed", unit[0].id)
            return Decided(unit, failure=FAILED)
        # What is kept for it includes the quota that it will need.
        if decided.placed or decided.holding:
            self.quotas.add(unit)
        return decided

    @cached_property
    def _addresses_are_in_doubt(self) -> bool:
        return interfaces.awaiting_hosts()

    def _decide(self, unit: Unit, entry: Entry, place: Rank) -> Decided:
        offered = standing.unit(unit, entry, self._demands)
        if lacking := self.quotas.lacking(unit):
            reason = _short_of_quota(unit, lacking, may_wait=offered.may_wait)
            self.dispatcher.lift(offered.id)
            holding = offered.may_wait and quotas.could_ever_allow(unit) and self.dispatcher.hold_quota(offered)
            refused = Decision(without_search(self.snapshot.revision, reason), reason)
            return Decided(unit, list(offered.demands), [refused] * len(unit), holding=holding)
        if any(request.networks for request in unit) and self._addresses_are_in_doubt:
            self.dispatcher.keep(offered.id)
            refused = Decision(without_search(self.snapshot.revision, AWAITING_HOSTS), AWAITING_HOSTS)
            return Decided(unit, list(offered.demands), [refused] * len(unit))
        found = self.dispatcher.offer(offered, place)
        hold, decisions = self.snapshot.calendar.holds.get(offered.id), found.decisions
        if hold and hold.hold and hold.hold.preempting:
            decisions = [_naming(found.victims, decisions[0])] * len(unit)
        return Decided(unit, list(offered.demands), decisions, victims=found.victims, holding=bool(hold))


def _short_of_quota(unit: Unit, lacking: str, *, may_wait: bool) -> str:
    if not quotas.could_ever_allow(unit):
        return f"It asks for more than its project's whole quota of {lacking}, which only an admin can raise."
    if not may_wait:
        return f"Its project has too little left of its quota of {lacking}."
    if not quotas.Running().lacking(unit):
        return f"It waits for its project's quota of {lacking}. What is left goes to requests ahead of it."
    return f"It waits for its project's quota of {lacking}."


def _naming(victims: list[Candidate], refusal: Decision) -> Decision:
    """Tenants are not told whose guests they are."""
    names = [victim.name for victim in victims if not victim.leaving]
    more = f" and {len(names) - VICTIMS_NAMED:,} more" if len(names) > VICTIMS_NAMED else ""
    said = "It gets the room of guests that are preempted or deleted, once they are gone."
    explanation = refusal.explanation.copy()
    explanation["victims"] = names
    explanation["reason"] = (
        f"It preempts {', '.join(names[:VICTIMS_NAMED])}{more}, and then gets their room." if names else said
    )
    return replace(refusal, explanation=explanation, tenant_reason=said)
