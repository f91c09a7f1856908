"""The weighers read two things that the ledger does not hold: measured load, and the sizes of recent requests."""

from scheduler.engine import weighers
from scheduler.engine.snapshot import Snapshot
from scheduler.queries.load import levels
from scheduler.queries.scheduling import recent_sizes


def for_weighing(snapshot: Snapshot) -> Snapshot:
    fork = snapshot.fork()
    fork.heat = levels.heat_of(snapshot.topology)
    if weighers.any_packing(snapshot.topology):
        fork.size_mix = recent_sizes.mix()
    return fork
