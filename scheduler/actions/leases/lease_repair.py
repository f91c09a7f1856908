"""Keeps leases on hosts that can give what was promised, or else marks them degraded.

It runs at the end of every write, so no reader ever sees a lease that is broken and does not say so.
"""

import copy
import logging
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from uuid import UUID

from scheduler import events
from scheduler.actions.accounting import quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.leases import lease_records, lease_replacements
from scheduler.actions.leases.lease_guard import LeaseNotes
from scheduler.actions.leases.lease_replacements import TOO_LARGE, UNTRIED, Replacements
from scheduler.db.chunks import chunked
from scheduler.engine import guarantees
from scheduler.engine.calendar import Calendar
from scheduler.engine.records import GUESTS, STORAGE, Allocation, Booking, Slot
from scheduler.models import Claim, Consumer, Lease, Project
from scheduler.queries.accounting import records
from scheduler.queries.accounting.quotas import refusal_of_lease
from scheduler.queries.leases import leases

logger = logging.getLogger(__name__)

FAULTS_SHOWN = 3
EASED_SLOTS_PER_WRITE = 200
"""A write that makes room looks again at degraded leases of this many slots in all. The worker takes the rest."""
UNCHECKED = "its slots could not be checked, and the server's log has the cause"


def repair_touched(tx: Write) -> None:
    """The leases that this write may have broken, and the degraded ones on whose hosts it may have made room."""
    before, after, delta = tx.before, tx.snapshot, tx.delta
    calendar = after.calendar
    notes = tx.notes(LeaseNotes)
    if not calendar.bookings or not (delta or notes.to_recheck):
        return
    touched = before.calendar.reached(before.topology, after.topology) | notes.to_recheck
    eased = {provider for row in delta.used.values() for provider in row} | delta.endings.keys()
    eased.update(provider for lease in delta.bookings for provider in before.calendar.booked.get(lease, ()))
    nearby = {lease for provider in eased for lease in calendar.leases_on.get(provider, ())}
    touched.update(nearby if notes.time_passed else _few_degraded(calendar, nearby))
    drawing = calendar.drawn if after.topology is not before.topology else delta.drawn
    touched.update(lease for lease in drawing if lease in calendar.bookings and _strays(calendar, lease))
    repair(tx, touched & calendar.bookings.keys())


def _few_degraded(calendar: Calendar, lease_ids: set[str]) -> Iterator[str]:
    left = EASED_SLOTS_PER_WRITE
    for lease in sorted(lease_ids):
        slots = calendar.bookings[lease].slots
        if len(slots) <= left and calendar.booked[lease] != calendar.backed[lease]:
            left -= len(slots)
            yield lease


def repair(tx: Write, lease_ids: Collection[str | UUID], *, patient: bool = False) -> None:
    """With `patient` a search may be long, so the write must be made through `searches.retrying`."""
    found = [lease for some in chunked(lease_ids) for lease in leases.live(leases.rows()).filter(id__in=some)]
    found.sort(key=lambda lease: lease.sequence)
    stored = {lease.id: (lease.slots, lease.degraded, lease.reason) for lease in found}
    # The youngest gives way first, and the oldest is served first.
    for lease in reversed(found):
        _mark_short(tx, lease)
    for lease in found:
        _follow_guests(tx, lease)
        if lease.degraded:
            _replace_short(tx, lease, patient)
        slots, was_degraded, reason = stored[lease.id]
        if (lease.slots, lease.reason) != (slots, reason):
            mended = events.LEASE_RESTORED if was_degraded else events.LEASE_RELOCATED
            event = events.LEASE_DEGRADED if lease.degraded else mended
            lease_records.store(tx, lease, event)
            tx.audit("lease", lease, _audited(tx, slots, reason), _audited(tx, lease.slots, lease.reason), event.name)
        elif lease.degraded:
            lease.save(update_fields=["mended_revision"])


def untried() -> set[str]:
    """The leases that are degraded with no search made yet, because a write had more than it may search for."""
    return set(map(str, Lease.objects.filter(degraded=True, mended_revision=UNTRIED).values_list("id", flat=True)))


def _audited(tx: Write, slots: list[dict], reason: str | None) -> dict[str, object]:
    topology = tx.snapshot.topology
    hosts = {slot["host"] for slot in slots if not slot["short"]} & topology.slots.keys()
    return {"hosts": sorted(topology.provider(each).name for each in hosts), "reason": reason}


def _set(tx: Write, lease: Lease, slots: list[Slot]) -> Booking:
    lease_records.set_slots(lease, slots)
    lease_records.book(tx, lease)
    return records.booking(lease)


def _faults(tx: Write, lease: Lease, booking: Booking) -> list[str | None]:
    try:
        return guarantees.faults(tx.snapshot, booking, leases.demand(lease))
    except Exception:
        logger.exception("Lease %s could not be checked", lease.id)
        return [UNCHECKED] * len(booking.slots)


def _mark_short(tx: Write, lease: Lease) -> None:
    booking, topology = records.booking(lease), tx.snapshot.topology
    faults = _faults(tx, lease, booking)
    if any(faults):
        marked = [
            replace(slot, short=True) if fault else slot for slot, fault in zip(booking.slots, faults, strict=True)
        ]
        _set(tx, lease, [Slot("", short=True) if guarantees.is_gone(topology, slot) else slot for slot in marked])


def _replace_short(tx: Write, lease: Lease, patient: bool) -> None:
    booking = records.booking(lease)
    faults = _faults(tx, lease, booking)
    booking = _set(tx, lease, [replace(s, short=bool(fault)) for s, fault in zip(booking.slots, faults, strict=True)])
    sound, short = ([slot for slot in booking.slots if slot.short is wanted] for wanted in (False, True))
    search = Replacements(tx.ledger.revision)
    if not patient and TOO_LARGE in (lease.reason or ""):
        search = Replacements(lease.mended_revision, outlook=TOO_LARGE)
    elif short and booking.end > records.moment(tx.now) and UNCHECKED not in faults:
        look = lease_replacements.patiently if patient else lease_replacements.briefly
        search = look(tx, booking, leases.demand(lease))
    found, lease.mended_revision = search.slots, search.revision
    lease.explanation = search.explanation or lease.explanation
    over_quota = bool(found and booking.whole) and not _recharge(tx, lease, [*sound, *found, *short[len(found) :]])
    found = [] if over_quota else found
    if lost := len(short) - len(found):
        causes = list(dict.fromkeys(filter(None, faults)))
        more = f"; and {len(causes) - FAULTS_SHOWN:,} more" if len(causes) > FAULTS_SHOWN else ""
        outlook = "the replacement would pass the project's quota" if over_quota else search.outlook
        lease.reason = (
            f"{lost:,} of {lease.count:,} cannot be given, and {outlook}. {'; '.join(causes[:FAULTS_SHOWN])}{more}."
        )
    _set(tx, lease, [*sound, *found, *short[len(found) :]])


def _recharge(tx: Write, lease: Lease, slots: list[Slot]) -> bool:
    """Charge for these whole hosts, which may be larger than those that they replace, if the quota allows."""
    trial = copy.copy(lease)
    lease_records.set_slots(trial, slots)
    trial.charge = leases.totals(tx.snapshot.topology, trial)
    quotas.check(tx)
    if refusal_of_lease(Project.objects.get(id=lease.project_id), trial):
        return False
    lease.charge = trial.charge
    return True


def _strays(calendar: Calendar, lease: str) -> Allocation:
    """What the lease's guests hold outside its slots, after a move or once their host was replaced."""
    if calendar.bookings[lease].whole:
        return {}
    booked = calendar.booked[lease]
    strays: Allocation = {}
    for provider, each in calendar.drawn.get(lease, {}).items():
        for name, amount in each.items():
            if name != GUESTS and (beyond := amount - booked.get(provider, {}).get(name, 0)) > 0:
                strays.setdefault(provider, {})[name] = beyond
    return strays


def _follow_guests(tx: Write, lease: Lease) -> None:
    """Move an idle slot to where such a guest runs, so that the lease does not hold room twice."""
    if not _strays(tx.snapshot.calendar, str(lease.id)):
        return
    guests: dict[UUID, Slot] = {}
    held = Claim.objects.filter(consumer__lease=lease, consumer__kind=Consumer.Kind.REQUEST).order_by("id")
    for id, host, provider, name, amount in held.exclude(provider__kind=STORAGE).values_list(
        "consumer_id", "consumer__host_id", "provider_id", "resource_class", "amount"
    ):
        guests.setdefault(id, Slot(str(host))).allocation.setdefault(str(provider), {})[name] = amount
    booking, strays = records.booking(lease), _strays(tx.snapshot.calendar, str(lease.id))
    for guest in guests.values():
        outside = all(Counter(each) <= Counter(strays.get(p, {})) for p, each in guest.allocation.items())
        if not outside or sum(map(Counter, guest.allocation.values()), Counter()) != Counter(lease.resources):
            continue
        if idle := [index for index, needed in enumerate(guarantees.in_use(tx.snapshot, booking)) if not needed]:
            others = [slot for index, slot in enumerate(booking.slots) if index != idle[-1]]
            moved = replace(booking, slots=(*others, guest))
            if not _faults(tx, lease, moved)[-1]:
                booking = _set(tx, lease, list(moved.slots))
                strays = _strays(tx.snapshot.calendar, str(lease.id))
