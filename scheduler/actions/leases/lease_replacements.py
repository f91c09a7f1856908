"""The search for slots in place of those that a lease has lost. However it ends, it harms nothing but that lease."""

import logging
from dataclasses import dataclass, field, replace

from scheduler.actions.accounting import searches
from scheduler.actions.accounting.ledger import Write
from scheduler.engine import rebooking
from scheduler.engine.booking import FutureLoad, find
from scheduler.engine.budget import Budget, OutOfSteps
from scheduler.engine.demand import Demand
from scheduler.engine.explanation import Explanation
from scheduler.engine.records import Booking, Slot
from scheduler.engine.snapshot import Snapshot
from scheduler.queries.accounting import records

logger = logging.getLogger(__name__)

# What one write may spend on all the leases that it breaks. The worker takes the rest in turn, outside the lock.
SEARCHES_PER_WRITE = 20
STEPS_PER_WRITE = 20_000
STEPS_PER_LEASE = 1_000_000
UNTRIED = 0
NOT_FOUND = "no replacement has been found"
TOO_LARGE = "the search for a replacement reached its limit"
FAILED = "the search for a replacement failed, and the server's log has the cause"


@dataclass(frozen=True)
class Replacements:
    revision: int
    """The ledger's when it was searched, or UNTRIED."""
    slots: list[Slot] = field(default_factory=list)
    explanation: Explanation | None = None
    outlook: str = NOT_FOUND
    """Why there are no more."""


@dataclass
class _Allowance:
    searches: int = 0
    budget: Budget = field(default_factory=lambda: Budget(STEPS_PER_WRITE))
    future_load: FutureLoad | None = None
    """The costly part, so it is kept while no booking changes."""


def briefly(tx: Write, booking: Booking, demand: Demand) -> Replacements:
    """Under the lock, within what is left of the write's allowance."""
    allowance = tx.notes(_Allowance)

    def search() -> Replacements:
        known = allowance.future_load
        if not known or known.snapshot.topology is not tx.snapshot.topology or _bookings_differ(known, tx.snapshot):
            known = allowance.future_load = FutureLoad(tx.snapshot.fork(), records.moment(tx.now))
        return _find(tx, known, booking, demand)

    allowance.searches += 1
    if allowance.searches > SEARCHES_PER_WRITE or allowance.budget.steps <= 0:
        return Replacements(UNTRIED)
    return allowance.budget.attempt(search) or Replacements(UNTRIED)


def patiently(tx: Write, booking: Booking, demand: Demand) -> Replacements:
    """For a write that is made through `searches.retrying`."""
    snapshot, now = tx.snapshot.fork(), records.moment(tx.now)

    def search(earlier: Replacements | None) -> Replacements:
        if earlier is None:
            found = Budget(STEPS_PER_LEASE).attempt(lambda: _find(tx, FutureLoad(snapshot, now), booking, demand))
            return found or Replacements(tx.ledger.revision, outlook=TOO_LARGE)
        if earlier.revision == tx.ledger.revision or not earlier.slots:
            return earlier
        sound = replace(booking, slots=tuple(slot for slot in booking.slots if not slot.short))
        held = rebooking.still_free(snapshot, sound, demand, earlier.slots, len(booking.slots), now)
        return earlier if held == earlier.slots else replace(earlier, slots=held, revision=UNTRIED)

    return searches.search((booking.id, demand, booking.whole), search)


def _bookings_differ(known: FutureLoad, snapshot: Snapshot) -> bool:
    return known.snapshot.calendar.bookings != snapshot.calendar.bookings


def _find(tx: Write, future_load: FutureLoad, booking: Booking, demand: Demand) -> Replacements:
    try:
        window = future_load.during(max(booking.start, records.moment(tx.now)), booking.end)
        # A lease that was promised has a right to the room that is kept for failures, as a guest has.
        window = window.fixing_kept_room(released=True)
        found = find(window, demand, sum(slot.short for slot in booking.slots), whole=booking.whole)
    except OutOfSteps:
        raise
    except Exception:
        logger.exception("The search for room for lease %s failed", booking.id)
        return Replacements(tx.ledger.revision, outlook=FAILED)
    return Replacements(tx.ledger.revision, found.slots, found.explanation)
