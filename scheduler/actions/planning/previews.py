"""A preview is the action, rolled back. These read what a write would leave, with the ledger's own hooks."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from scheduler.actions.accounting import ledger, searches
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.leases import lease_repair
from scheduler.actors import SCHEDULER
from scheduler.engine.planning.resumable import Resumable
from scheduler.engine.records import Delta, Provider
from scheduler.engine.snapshot import Snapshot
from scheduler.queries.fleet import impact
from scheduler.queries.fleet.impact import Impact, LeaseOutcome


@dataclass(frozen=True)
class ChangedFleet:
    snapshot: Snapshot
    leases: list[LeaseOutcome]

    @property
    def degrades_leases(self) -> bool:
        return any(lease["outcome"] == "degraded" for lease in self.leases)


def impact_of(tx: Write) -> Impact:
    """Call it once the write is settled."""
    return impact.between(tx.before, tx.snapshot, tx.deleted())


def with_hosts(
    snapshot: Snapshot, host_ids: Collection[str], change: Callable[[Provider], Provider]
) -> Resumable[ChangedFleet]:
    def delta(fleet: Snapshot) -> Delta:
        hosts = (fleet.topology.provider(each) for each in host_ids if each in fleet.topology.slots)
        return Delta(providers={host.id: changed for host in hosts if (changed := change(host)) != host})

    return with_change(snapshot, delta)


def with_change(snapshot: Snapshot, delta_for: Callable[[Snapshot], Delta]) -> Resumable[ChangedFleet]:
    """The fleet after a change to providers or aggregates, with the leases that it breaks repaired.

    Only a change that reaches a lease takes the lock, and its result is then based on the fleet of that moment.
    """
    changed = snapshot.fork()
    changed.apply(delta_for(snapshot))
    if not (waiting := snapshot.calendar.reached(snapshot.topology, changed.topology)):
        return ChangedFleet(changed, [])
    outcomes: dict[str, LeaseOutcome] = {}
    rebooked, total = Delta(), len(waiting)

    def repair(some: set[str], patient: bool) -> set[str]:
        nonlocal changed, rebooked
        with ledger.write(SCHEDULER, dry_run=True) as tx:
            tx.change(delta_for(tx.before))
            live = tx.before.calendar.bookings
            tx.change(Delta(bookings={id: each for id, each in rebooked.bookings.items() if id in live}))
            lease_repair.repair(tx, some, patient=patient)
            outcomes.update({each["id"]: each for each in impact.of_leases(tx.before, tx.snapshot, among=some)})
            changed, rebooked = tx.snapshot.fork(), Delta(bookings=dict(tx.delta.bookings))
            return some if patient else some - lease_repair.untried()

    # One write searches only so much, and the worker goes on with the rest. So do these dry runs.
    while waiting:
        done = repair(waiting, False) or searches.retrying(partial(repair, {min(waiting)}, True))
        waiting = waiting - done
        yield 1 - len(waiting) / total
    return ChangedFleet(changed, list(outcomes.values()))
