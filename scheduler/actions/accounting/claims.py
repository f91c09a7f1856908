"""Consumers and their claims. The ledger's guards refuse a write that leaves an inventory further past capacity."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import machine_ownership
from scheduler.actions.usage import intervals
from scheduler.db import generations, rows
from scheduler.db.chunks import chunked
from scheduler.engine.records import GUESTS, Allocation, Delta
from scheduler.models import Claim, Consumer, Request, Volume
from scheduler.queries.accounting import records

_CLAIM = ("consumer_id", "provider_id", "resource_class", "amount")
_PRESENCE = ("host_id", "guest", "busy", "group_id", "ends_at", "lease_id", "plugs")


@dataclass(slots=True)
class Holding:
    consumer: Consumer
    allocation: Allocation
    ends_at: datetime | None = None
    """A consumer that draws from a lease ends with the lease instead."""
    adopted: bool = False
    """It has the machine already, so the machine need not be on offer."""
    of: Request | Volume | None = None
    """What its usage is reported under."""


def replace(
    tx: Write, *, release: Collection[UUID] = (), hold: Sequence[Holding] = (), raised: Collection[str] | None = None
) -> None:
    """Remove these consumers with their claims, then store those. One that is in both has its claims replaced.

    The generation rises on every provider involved, or else on those in `raised`.
    """
    delta, touched = Delta(), set[str]()
    released: list[machine_ownership.Holder] = []
    for some in chunked(release):
        held, leaving = Claim.objects.filter(consumer_id__in=some), Consumer.objects.filter(id__in=some)
        consumers = {consumer.id: consumer for consumer in leaving.only(*_PRESENCE)}
        for consumer_id, provider_id, name, amount in held.values_list(*_CLAIM):
            _count_claims(delta, consumers[consumer_id], {str(provider_id): {name: amount}}, -1)
            touched.add(str(provider_id))
            released.append((str(provider_id), consumer_id))
        for consumer in consumers.values():
            _count_presence(delta, consumer, -1)
            intervals.note_release(tx, consumer)
        held.delete()
        leaving.delete()
    claims = []
    for holding in hold:
        consumer = holding.consumer
        booking = tx.snapshot.calendar.bookings.get(str(consumer.lease_id)) if consumer.lease_id else None
        consumer.updated_at, consumer.ends_at = tx.now, records.time_of(booking.end) if booking else holding.ends_at
        _count_presence(delta, consumer, 1)
        _count_claims(delta, consumer, holding.allocation, 1)
        intervals.note_claims(tx, consumer, holding.allocation, holding.of)
        touched.update(holding.allocation)
        claims += [
            {
                "consumer_id": consumer.id,
                "provider_id": provider_id,
                "resource_class": resource_class,
                "amount": amount,
                "ends_at": consumer.ends_at,
            }
            for provider_id, amounts in holding.allocation.items()
            for resource_class, amount in amounts.items()
        ]
    rows.insert([holding.consumer for holding in hold])
    rows.insert_values(Claim, claims)
    generations.raise_each(touched if raised is None else raised, tx.now)
    tx.change(delta)
    holders = [(provider_id, holding.consumer.id) for holding in hold for provider_id in holding.allocation]
    machine_ownership.hand_over(tx, released, holders, adopting=any(holding.adopted for holding in hold))


def set_end(tx: Write, consumers: QuerySet[Consumer], ends_at: datetime | None) -> None:
    """Change when these consumers mean to let go."""
    delta, found = Delta(), consumers.only(*_PRESENCE).in_bulk()
    for some in chunked(found):
        held = Claim.objects.filter(consumer_id__in=some)
        rows = list(held.values_list(*_CLAIM))
        for sign in (-1, 1):
            for consumer_id, provider_id, name, amount in rows:
                _count_claims(delta, found[consumer_id], {str(provider_id): {name: amount}}, sign)
            for consumer_id in some:
                _count_presence(delta, found[consumer_id], sign)
                found[consumer_id].ends_at = ends_at
        held.update(ends_at=ends_at)
        Consumer.objects.filter(id__in=some).update(ends_at=ends_at)
    tx.change(delta)


def set_presence(tx: Write, consumer_id: UUID, **changes: object) -> None:
    """Change any of `busy`, `guest` and `group_id`, leaving the claims alone."""
    consumer, delta = Consumer.objects.get(id=consumer_id), Delta()
    _count_presence(delta, consumer, -1)
    for field, value in changes.items():
        setattr(consumer, field, value)
    _count_presence(delta, consumer, 1)
    consumer.save(update_fields=list(changes))
    tx.change(delta)


def _count_claims(delta: Delta, consumer: Consumer, allocation: Allocation, sign: int) -> None:
    delta.add_allocation(allocation, sign)
    _count_terms(delta, consumer, allocation, sign)


def _count_presence(delta: Delta, consumer: Consumer, sign: int) -> None:
    if consumer.host_id:
        host, group = str(consumer.host_id), str(consumer.group_id) if consumer.group_id else None
        delta.add_presence(host, guest=consumer.guest, busy=consumer.busy, group=group, sign=sign)
        delta.add_plugs(host, consumer.plugs or (), sign)
        _count_terms(delta, consumer, {host: {GUESTS: int(consumer.guest)}}, sign)


def _count_terms(delta: Delta, consumer: Consumer, allocation: Allocation, sign: int) -> None:
    if consumer.ends_at or consumer.lease_id:
        delta.add_terms(allocation, *records.terms(consumer.ends_at, consumer.lease_id), sign)
