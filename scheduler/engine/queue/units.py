"""What is decided as one: a request, or all of an atomic batch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from scheduler.engine.batches import decide_together
from scheduler.engine.decide import Decision, decide
from scheduler.engine.demand import Demand
from scheduler.engine.queue.order import Entry
from scheduler.engine.rules import Check
from scheduler.engine.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Unit:
    id: str
    """That of its first request."""
    entry: Entry
    demands: Sequence[Demand]
    names: Sequence[str]
    may_wait: bool = True

    def totals(self) -> dict[str, int]:
        if len(self.demands) == 1:
            return self.demands[0].specs.query.totals()
        return sum((Counter(demand.specs.query.totals()) for demand in self.demands), Counter())

    def decide(self, snapshot: Snapshot, also: Sequence[Check] = ()) -> list[Decision]:
        """A host for each request, or a refusal for each. `also` narrows only a single request."""
        if len(self.demands) == 1:
            return [decide(snapshot, self.demands[0], also)]
        return decide_together(snapshot, self.demands, self.names)
