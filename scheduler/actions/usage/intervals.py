"""Records who holds what in the write that makes or frees the claim, so that reports are exact."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import orjson
from django.db.models import Sum, Value
from django.db.models.functions import Greatest

from scheduler.actions.accounting.ledger import Write
from scheduler.db import rows
from scheduler.db.chunks import chunked
from scheduler.engine.records import NODE_CLASSES, Allocation
from scheduler.models import Claim, Consumer, Lease, Project, UsageGroup, UsageInterval
from scheduler.models.usage import STILL_HELD
from scheduler.queries.lookup import as_uuid
from scheduler.quota_names import COUNTED_THINGS


@dataclass(slots=True)
class _Held:
    subject: UUID
    name: str | None
    group: rows.Values


@dataclass
class _Changes:
    ended: set[UUID] = field(default_factory=set)
    begun: dict[UUID, _Held] = field(default_factory=dict)
    lease_ids: set[UUID] = field(default_factory=set)
    groups: dict[tuple, rows.Values] = field(default_factory=dict)


def group(project: str, kind: str, flavor: str | None, zone: str | None, amounts: Mapping[str, int]) -> rows.Values:
    """A `UsageGroup`. Placement clients may write a project's id without its dashes."""
    values = {"project": str(as_uuid(project) or project), "kind": str(kind), "flavor": flavor, "zone": zone}
    whole = values | {"amounts": dict(sorted(amounts.items()))}
    return {"id": int.from_bytes(hashlib.blake2b(orjson.dumps(whole), digest_size=8).digest(), signed=True)} | whole


def note_release(tx: Write, consumer: Consumer) -> None:
    changes = tx.notes(_Changes)
    if not changes.begun.pop(consumer.id, None):
        changes.ended.add(consumer.id)
    note_lease(tx, consumer.lease_id)


def note_claims(tx: Write, consumer: Consumer, allocation: Allocation, of: Any) -> None:
    """`of` is the request or volume that the claims are for, if any."""
    amounts: dict[str, int] = {}
    zone, topology, changes = None, tx.snapshot.topology, tx.notes(_Changes)
    for provider_id, held in allocation.items():
        for name, amount in held.items():
            if name not in NODE_CLASSES:
                amounts[name] = amounts.get(name, 0) + amount
        if zone is None and (root := topology.provider(topology.provider(provider_id).root)).is_host:
            zone = topology.zones(root)[0]
    labels = consumer.project, consumer.kind, getattr(of, "flavor_name", None), zone
    if (alike := (*labels, *amounts.items())) not in changes.groups:
        changes.groups[alike] = group(*labels, amounts)
    changes.begun[consumer.id] = _Held((of or consumer).id, of.name if of else None, changes.groups[alike])
    note_lease(tx, consumer.lease_id)


def note_lease(tx: Write, lease_id: UUID | None) -> None:
    if lease_id:
        tx.notes(_Changes).lease_ids.add(lease_id)


def record(tx: Write) -> None:
    """A hook."""
    changes, now = tx.notes(_Changes), tx.now.timestamp()
    for some in chunked(sorted(changes.lease_ids)):
        _follow_leases(changes, some)
    for some in chunked(sorted(changes.ended)):
        # A clock that was set back must not make an interval negative.
        UsageInterval.objects.filter(holder__in=some).update(holder=None, end=Greatest("start", Value(now)))
    groups = {held.group["id"]: held.group for held in changes.begun.values()}
    rows.insert_missing(UsageGroup, list(groups.values()))
    from_now = {"start": now, "end": STILL_HELD}
    begun = [
        {"group_id": held.group["id"], "holder": id, "subject": held.subject, "name": held.name, **from_now}
        for id, held in changes.begun.items()
    ]
    rows.insert_values(UsageInterval, begun)
    for noted in (changes.ended, changes.begun, changes.lease_ids):
        noted.clear()


def _follow_leases(changes: _Changes, ids: Iterable[UUID]) -> None:
    """A lease that has started holds an interval for what it reserves and its guests do not draw."""
    recorded = dict(UsageInterval.objects.filter(holder__in=ids).values_list("holder", "group_id"))
    active = Lease.objects.filter(id__in=ids, status=Lease.Status.ACTIVE)
    for lease in active.only("name", "project_id", "flavor_name", "zone", "charge"):
        drawn = Claim.objects.filter(consumer__lease=lease, consumer__kind=Consumer.Kind.REQUEST)
        unused = Counter(lease.charge) - Counter(dict(drawn.values_list("resource_class").annotate(Sum("amount"))))
        if amounts := {name: n for name, n in unused.items() if name not in (*COUNTED_THINGS, *NODE_CLASSES)}:
            of_group = group(str(lease.project_id), UsageGroup.UNUSED_LEASE, lease.flavor_name, lease.zone, amounts)
            if recorded.get(lease.id) == of_group["id"]:
                del recorded[lease.id]
            else:
                changes.begun[lease.id] = _Held(lease.id, lease.name, of_group)
    changes.ended.update(filter(None, recorded))


def keep_name(project: Project) -> None:
    """For a project that is being deleted."""
    UsageGroup.objects.filter(project=str(project.id)).update(deleted_project=project.name)
