"""The audit's checks of leases and machines. Loads are summed from the tables, not taken from the calendar."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate

from django.db.models import Count, F, Q

from scheduler.engine import calendar, columns, guarantees
from scheduler.engine.machines import NOT_READY
from scheduler.engine.records import GUESTS
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Claim, Consumer, Lease, Provider, Request, Status
from scheduler.models.leases import LIVE
from scheduler.queries.accounting import records
from scheduler.queries.leases import leases

_NOW = records.time_of(calendar.NOW)


def nothing_is_promised_twice(snapshot: Snapshot) -> Iterator[str]:
    """At no time may an inventory on which a lease has yet to draw be past capacity."""
    topology, live = snapshot.topology, list(leases.live(leases.rows()))
    if not live:
        return
    changes: dict[tuple[str, str], Counter[datetime]] = defaultdict(Counter)
    drawn: Counter[tuple] = Counter()
    fields = ("provider_id", "resource_class", "amount", "ends_at", "consumer__lease_id")
    for provider_id, name, amount, ends_at, lease_id in Claim.objects.values_list(*fields).iterator():
        changes[str(provider_id), name].update({_NOW: amount, **({ends_at: -amount} if ends_at else {})})
        drawn[lease_id, str(provider_id), name] += amount
    relied_on: dict[tuple[str, str], list[tuple[Lease, datetime]]] = defaultdict(list)
    for lease in live:
        booking, start = records.booking(lease), _NOW if lease.status == Lease.Status.ACTIVE else lease.start
        backed = calendar.amounts(topology, booking, (slot for slot in booking.slots if not slot.short))
        for provider, name, amount in ((p, *item) for p, each in backed.items() for item in each.items()):
            if name != GUESTS and (undrawn := amount - drawn[lease.id, provider, name]) > 0:
                changes[provider, name].update({start: undrawn, lease.end: -undrawn})
                relied_on[provider, name].append((lease, start))
    for (provider, name), relying in relied_on.items():
        times, capacity = sorted(changes[provider, name]), columns.capacity(topology, name)[topology.slots[provider]]
        for time, load in zip(times, accumulate(changes[provider, name][time] for time in times), strict=True):
            if load > capacity and (let_down := [each for each, start in relying if start <= time < each.end]):
                when = "now" if time == _NOW else f"from {time.isoformat()}"
                host = topology.provider(provider).name
                yield f"Lease {let_down[0]} counts on {host}, which has {load} of {capacity} {name} promised {when}."
                break


def leases_say_when_they_are_degraded(snapshot: Snapshot) -> Iterator[str]:
    for lease in leases.live(leases.rows()):
        booking = records.booking(lease)
        if len(booking.slots) != lease.count:
            yield f"Lease {lease.name} is for {lease.count} and has {len(booking.slots)} slots."
        if lease.degraded != any(slot.short for slot in booking.slots):
            yield f"The degraded flag of lease {lease.name} does not match its slots."
        for slot, fault in zip(booking.slots, guarantees.faults(snapshot, booking, leases.demand(lease)), strict=True):
            if fault and not slot.short:
                yield f"Lease {lease.name} counts on a slot that cannot be given: {fault}."


def requests_follow_their_leases(snapshot: Snapshot) -> Iterator[str]:
    leased = Request.objects.filter(lease__isnull=False).select_related("lease")
    over = leased.exclude(lease__status__in=LIVE).exclude(status__in=[Status.REQUESTED_DELETE, Status.DELETED])
    for request in over:
        yield f"Request {request.name} is {request.status}, and its lease {request.lease} is over."
    for request in leased.filter(lease__status=Lease.Status.PENDING, host__isnull=False):
        yield f"Request {request.name} is placed, and its lease {request.lease} has not started."
    drawing = Consumer.objects.filter(lease__status__in=LIVE)
    for consumer in drawing.filter(Q(ends_at=None) | ~Q(ends_at=F("lease__end"))):
        yield f"Consumer {consumer.id} does not end with its lease."


def machines_have_one_owner(snapshot: Snapshot) -> Iterator[str]:
    claimed = Claim.objects.filter(provider__root__kind=Provider.Kind.BAREMETAL)
    by_machine = claimed.values_list("provider__root__name", "provider__root__state")
    for name, state, owners in by_machine.annotate(Count("consumer_id", distinct=True)):
        if owners > 1:
            yield f"Machine {name} has {owners} consumers."
        if state in NOT_READY:
            yield f"Machine {name} is {state} and has a consumer."


CHECKS = [
    nothing_is_promised_twice,
    leases_say_when_they_are_degraded,
    requests_follow_their_leases,
    machines_have_one_owner,
]
