"""Whether a lease would be accepted, and if not then when. Stores nothing, and names no host to a tenant."""

from datetime import datetime, timedelta
from functools import partial

from django.utils import timezone
from typing_extensions import TypedDict

from scheduler import redaction
from scheduler.actions.leases import lease_admission, lease_records
from scheduler.actions.leases.lease_admission import NewLease
from scheduler.actors import Actor
from scheduler.engine import rebooking
from scheduler.engine.booking import FutureLoad, WindowSearch
from scheduler.engine.budget import CALL_STEPS, Budget
from scheduler.engine.explanation import Explanation
from scheduler.engine.records import Delta, Moment
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict
from scheduler.models import Lease
from scheduler.queries.accounting import quotas, records, snapshots
from scheduler.queries.leases import leases
from scheduler.queries.teams import thresholds
from scheduler.redaction import redacted

HORIZON = timedelta(days=28)
ADVICE_STEPS = 1_000_000
"""For each search that only adds to an answer. If it runs out, the answer goes without."""


class Span(TypedDict):
    start: datetime
    end: datetime


class Availability(TypedDict):
    fits: bool
    reason: str | None
    quota_problem: str | None
    needs_approval: str | None
    """Why it would first wait for a manager or an admin."""
    earliest_start: datetime | None
    """For a window of the same length. Null if none is known: what is in the way has no end, or the search
    reached its limit."""
    free: list[Span]
    """The windows, within `shown`, in which this size and count could be booked."""
    shown: Span
    free_known_until: datetime
    """The end of `shown`, unless the search for `free` reached its limit before that."""
    explanation: Explanation


@redacted
def check(actor: Actor, data: NewLease, *, shown_from: datetime | None = None) -> Availability:
    """Takes no lock. `fits` is about room, and leaves quota aside."""
    snapshot, time = snapshots.current(), timezone.now()
    lease, now = lease_admission.new(actor, snapshot, time, data), records.moment(time)
    with Budget(CALL_STEPS):
        outcome = rebooking.rebook(snapshot, records.booking(lease), leases.demand(lease), lease.count, now)
    assert outcome.explanation
    windows, fits = _window_search(snapshot, lease, now), outcome.grants(lease.count)
    earliest = lease.start if fits else _earliest_start(windows, lease, now)
    reason = None if fits else _cause(actor, lease, outcome)
    since = shown_from or max(time, lease.start - HORIZON / 2)
    spans, until = windows.free_spans(records.moment(since), records.moment(since + HORIZON), Budget(ADVICE_STEPS))
    return Availability(
        fits=fits,
        reason=reason,
        quota_problem=_quota_problem(snapshot, lease, outcome),
        needs_approval=thresholds.cause(lease.project, lease.charge),
        earliest_start=earliest,
        free=[Span(start=records.time_of(start), end=records.time_of(end)) for start, end in spans],
        shown=Span(start=since, end=since + HORIZON),
        free_known_until=records.time_of(until),
        explanation=redaction.with_reason(outcome.explanation, reason),
    )


def _quota_problem(snapshot: Snapshot, lease: Lease, outcome: rebooking.Rebooking) -> str | None:
    lease_records.set_slots(lease, outcome.slots if outcome.grants(lease.count) else [])
    lease.charge = leases.totals(snapshot.topology, lease)
    try:
        lease_admission.check_length(lease)
    except Conflict as too_long:
        return too_long.message
    problem = quotas.refusal_of_lease(lease.project, lease)
    return problem.message if problem else None


def refusal(actor: Actor, snapshot: Snapshot, lease: Lease, outcome: rebooking.Rebooking, now: Moment) -> Conflict:
    wanted, old = records.booking(lease), snapshot.calendar.bookings.get(str(lease.id))
    if old and outcome.obstacle and lease.count < len(old.slots):
        return Conflict(
            f"The count cannot fall to {lease.count:,}. {outcome.obstacle}", code="lease_in_use", field="count"
        )
    without = snapshot.fork()
    without.apply(Delta(bookings={wanted.id: None}))
    times = {"earliest_start": _earliest_start(_window_search(without, lease, now), lease, now)}
    advice = "No later start is known to work."
    if earliest := times["earliest_start"]:
        advice = f"The earliest start that would work is {_said(earliest)}."
    if old and wanted.end > old.end:
        search = partial(rebooking.latest_end, snapshot, wanted, leases.demand(lease), lease.count, now)
        latest = Budget(ADVICE_STEPS).attempt(search)
        times["latest_end"] = records.time_of(latest) if latest else None
        advice += f" It could be extended to {_said(records.time_of(latest))}." if latest else ""
    return Conflict(f"{_cause(actor, lease, outcome)} {advice}", code="no_room_for_lease", extra=times)


def _window_search(snapshot: Snapshot, lease: Lease, now: Moment) -> WindowSearch:
    return WindowSearch(
        FutureLoad(snapshot, now), leases.demand(lease), lease.count, whole=records.booking(lease).whole
    )


def _earliest_start(windows: WindowSearch, lease: Lease, now: Moment) -> datetime | None:
    start = max(records.moment(lease.start), now)
    earliest = Budget(ADVICE_STEPS).attempt(partial(windows.earliest_start, start, records.moment(lease.end) - start))
    return records.time_of(earliest) if earliest else None


def _cause(actor: Actor, lease: Lease, outcome: rebooking.Rebooking) -> str:
    noun = "whole host" if records.booking(lease).whole else "instance"
    opening = f"There is no room for {lease.count:,} {noun}{'s' * (lease.count > 1)} throughout that time."
    if outcome.explanation is None:
        return f"{opening} {outcome.obstacle}"
    if actor.sees_fleet:
        found = f" There is room for {len(outcome.slots):,}." if outcome.slots else ""
        return f"{opening}{found} {str(outcome.explanation['reason']).removeprefix('No host fits. ')}"
    causes = [step["summary"] for step in outcome.explanation["rules"] if step["removed"] and step["rule"] != "count"]
    return f"{opening} The hosts that come nearest: {causes[-1]}." if causes else opening


def _said(time: datetime) -> str:
    """In the browser's zone on a page, and otherwise in UTC. Rounded, it could name a time that does not work."""
    return timezone.localtime(time).isoformat().replace("+00:00", "Z")
