"""Would the demand take room that an aggregate keeps for failures?"""

from collections.abc import Iterator

from scheduler.engine.demand import Demand
from scheduler.engine.rules.registry import Check, live_rule
from scheduler.engine.snapshot import Snapshot

RULE, SUMMARY = "failover_reserve", "the room is kept for failures"


def _is_exempt(demand: Demand) -> bool:
    """An evacuation is what the room is kept for, and a lease's request takes only what the lease has booked."""
    return bool(demand.departure and not demand.departure.carried) or bool(demand.lease and not demand.placed)


@live_rule(15)
def kept_for_failures(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    if (kept := snapshot.kept_room()) and not _is_exempt(demand):
        passes = kept.copies(snapshot.free, demand.specs.query.totals()) > 0
        yield Check(RULE, passes, SUMMARY, lambda slot: f"kept {kept.purpose(slot)}")
