"""No write may take what a lease or a hold will need."""

from dataclasses import dataclass, field

from django.db.models import QuerySet

from scheduler.actions.accounting.ledger import Write
from scheduler.engine import guarantees, units
from scheduler.engine.records import GUESTS
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict
from scheduler.models import Lease
from scheduler.queries.accounting import records


@dataclass
class LeaseNotes:
    to_recheck: set[str] = field(default_factory=set)
    """Beside those on the providers that the write changes."""
    time_passed: bool = False
    """Set by a write that records facts, which cannot be refused: leases that start, and guests that stay."""
    by_the_queue: bool = False
    """Set by a write that has weighed the holds itself, so that only leases bind it."""


def recheck(tx: Write, leases: QuerySet[Lease]) -> None:
    """For a change outside the snapshot that bears on which hosts these leases may use."""
    tx.notes(LeaseNotes).to_recheck.update(map(str, leases.filter(due_at__isnull=False).values_list("id", flat=True)))


def check(tx: Write) -> None:
    before, after, notes = tx.before, tx.snapshot, tx.notes(LeaseNotes)
    if not tx.delta or not after.calendar.is_booked or notes.time_passed:
        return
    if after.calendar.bookings:
        _require_room(tx, before.without_holds(), after.without_holds(), "leases have reserved it")
    if after.calendar.holds and not notes.by_the_queue:
        _require_room(tx, before, after, "it is held for a waiting request")


def _require_room(tx: Write, before: Snapshot, after: Snapshot, cause: str) -> None:
    if found := guarantees.overbooked(before, after, tx.delta):
        provider_id, counter, moment = found
        where = after.topology.provider(provider_id).name if tx.actor.sees_fleet else "The host"
        when = f"from {records.time_of(moment):%Y-%m-%d %H:%M:%S} UTC" if moment else "now"
        what = "room for guests" if counter == GUESTS else units.noun(counter)
        raise Conflict(f"{where} has too little {what}: {cause} {when}.", code="leased")
