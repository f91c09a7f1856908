"""Claims as the Placement API groups them: by consumer, by provider and by project."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Count, QuerySet, Sum

from scheduler.db.chunks import chunked
from scheduler.db.prepared import Prepared
from scheduler.engine.records import Allocation
from scheduler.models import Claim, Consumer, Provider
from scheduler.queries.accounting import snapshots
from scheduler.queries.placement import reservations

_CONSUMER_FIELDS = [f"consumer__{name}" for name in ("kind", "project", "user", "type", "generation", "updated_at")]
_OF_CONSUMER = Prepared(lambda consumer_id: _rows(consumer_id=consumer_id), UUID(int=1))


@dataclass(frozen=True)
class Held:
    kind: str
    project: str
    user: str
    type: str | None
    generation: int
    allocation: Allocation
    updated_at: datetime | None = None
    provider_generations: dict[str, int] = field(default_factory=dict)


def of_consumers(ids: Collection[UUID]) -> dict[UUID, Held]:
    """Those of these consumers that hold something."""
    if len(ids) == 1:
        stored = _grouped(_OF_CONSUMER(*ids))
    else:
        stored = _grouped(row for some in chunked(ids) for row in _rows(consumer_id__in=some))
    return stored | _reserved([reservations.counterpart(each) for each in ids if each not in stored])


def on_provider(provider_id: UUID) -> dict[UUID, Held]:
    """Its consumers, each with its claims on this provider alone."""
    return _grouped(_rows(provider_id=provider_id)) | _reserved([provider_id])


def _reserved(provider_ids: Collection[UUID]) -> dict[UUID, Held]:
    if not provider_ids:
        return {}
    snapshot, owner = snapshots.current(), reservations.OWNER
    amounts = {each: held for each in provider_ids if (held := reservations.on(snapshot, str(each)))}
    return {
        reservations.counterpart(row.id): Held(
            *(Consumer.Kind.LEASE, owner, owner, reservations.TYPE, 1, {str(row.id): amounts[row.id]}),
            *(row.updated_at, {str(row.id): row.generation}),
        )
        for row in Provider.objects.in_bulk(amounts).values()
    }


def _rows(**conditions: object) -> QuerySet:
    columns = ("consumer_id", "provider_id", "provider__generation", "resource_class", "amount", *_CONSUMER_FIELDS)
    return Claim.objects.filter(**conditions).values_list(*columns)


def _grouped(rows: Iterable[Sequence[Any]]) -> dict[UUID, Held]:
    found: dict[UUID, Held] = {}
    for row in rows:
        consumer_id, provider_id, provider_generation, name, amount, kind, project, user, type, generation, time = row
        held = found.setdefault(consumer_id, Held(kind, project, user, type, generation, {}, time))
        held.allocation.setdefault(str(provider_id), {})[name] = amount
        held.provider_generations[str(provider_id)] = provider_generation
    return found


def usage_by_type(project: str, user: str | None) -> dict[str | None, tuple[int, dict[str, int]]]:
    """For each consumer type, how many consumers there are and how much they hold of each class."""
    consumers = Consumer.objects.filter(project=project, **({"user": user} if user else {}))
    claims = Claim.objects.filter(consumer__in=consumers)
    with snapshots.one_state():
        counts = consumers.values_list("type").annotate(Count("id"))
        usage: dict[str | None, tuple[int, dict[str, int]]] = {type: (count, {}) for type, count in counts}
        for type, name, total in claims.values_list("consumer__type", "resource_class").annotate(Sum("amount")):
            usage[type][1][name] = total
    is_ours = project == reservations.OWNER and user in (None, project)
    if is_ours and (reserved := reservations.in_all(snapshots.current()))[0]:
        usage[reservations.TYPE] = reserved
    return usage
