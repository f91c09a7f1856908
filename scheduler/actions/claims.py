"""Consumers and their claims. The ledger's guards refuse a write that leaves an inventory further past capacity."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import F

from scheduler.actions.ledger import Write
from scheduler.engine.records import Allocation, Delta
from scheduler.models import Claim, Consumer, Provider
from scheduler.queries.chunks import chunked

_PRESENCE = ("host_id", "guest", "busy", "group_id")


@dataclass(frozen=True)
class Holding:
    consumer: Consumer
    allocation: Allocation
    ends_at: datetime | None = None


def replace(
    tx: Write, *, release: Collection[UUID] = (), hold: Sequence[Holding] = (), raised: Collection[str] | None = None
) -> None:
    """Remove these consumers with their claims, then store those. One that is in both has its claims replaced.

    The generation rises on every provider involved, or else on those in `raised`.
    """
    delta, touched = Delta(), set[str]()
    for some in chunked(release):
        held = Claim.objects.filter(consumer_id__in=some)
        for provider_id, resource_class, amount in held.values_list("provider_id", "resource_class", "amount"):
            delta.add_use(resource_class, str(provider_id), -amount)
            touched.add(str(provider_id))
        leaving = Consumer.objects.filter(id__in=some)
        for consumer in leaving.only(*_PRESENCE):
            _count_presence(delta, consumer, -1)
        held.delete()
        leaving.delete()
    claims = []
    for holding in hold:
        holding.consumer.updated_at = tx.now
        _count_presence(delta, holding.consumer, 1)
        delta.add_allocation(holding.allocation)
        touched.update(holding.allocation)
        claims += [
            Claim(None, holding.consumer.id, UUID(provider_id), resource_class, amount, holding.ends_at)
            for provider_id, amounts in holding.allocation.items()
            for resource_class, amount in amounts.items()
        ]
    Consumer.objects.bulk_create([holding.consumer for holding in hold], batch_size=2000)
    Claim.objects.bulk_create(claims, batch_size=2000)
    for provider_ids in chunked(touched if raised is None else raised):
        Provider.objects.filter(id__in=provider_ids).update(generation=F("generation") + 1, updated_at=tx.now)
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


def _count_presence(delta: Delta, consumer: Consumer, sign: int) -> None:
    if consumer.host_id:
        group = str(consumer.group_id) if consumer.group_id else None
        delta.add_presence(str(consumer.host_id), guest=consumer.guest, busy=consumer.busy, group=group, sign=sign)
