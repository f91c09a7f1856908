from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler import redaction
from scheduler.actors import Actor
from scheduler.agent.protocol import volume_serial
from scheduler.engine.topology import Topology
from scheduler.models import Ledger, Order, Provider, Volume, VolumeStatus
from scheduler.queries import lookup
from scheduler.queries.accounting import reviews, snapshots
from scheduler.queries.filters import NamedFilters, ReferenceFilter, referring
from scheduler.queries.storage import pools
from scheduler.redaction import Private, redacted

ORDERS = (VolumeStatus.ATTACHING, VolumeStatus.GROWING, VolumeStatus.DETACHING, VolumeStatus.DELETING)
"""The statuses in which it waits for a host."""
MAY_BE_HELD = (VolumeStatus.ATTACHING, VolumeStatus.DETACHING, VolumeStatus.DELETING)
_HELD = "The ledger was restored after this was ordered. It waits for an admin's review, or until it is ordered again."
_FOUND = "It is in the pool, and the ledger had no record of it. Give it to a project, or delete it."


class VolumeView(TypedDict):
    id: UUID
    name: str
    project: str | None
    """Null for a disk that was found in the pool, or that a request left there."""
    size_gb: int
    pool: str
    request: str | None
    request_id: UUID | None
    status: str
    reason: Private[str]
    """What it waits for."""
    device: str
    """Where a Linux guest finds it."""
    created_at: datetime


class Filters(NamedFilters):
    status = django_filters.MultipleChoiceFilter(choices=VolumeStatus.choices, distinct=False)
    project = ReferenceFilter()
    pool = ReferenceFilter()
    request = ReferenceFilter()


def rows() -> QuerySet[Volume]:
    return Volume.objects.select_related("project", "pool", "request")


def visible(actor: Actor) -> QuerySet[Volume]:
    return rows() if actor.sees_fleet else rows().filter(project_id__in=list(actor.projects))


def find(actor: Actor, reference: str, project: str | None = None) -> Volume:
    volumes = visible(actor).filter(referring("project", project)) if project else visible(actor)
    return lookup.find(volumes, reference, "volume")


def is_held(ledger: Ledger, volume: Volume) -> bool:
    return volume.status in MAY_BE_HELD and reviews.is_held(ledger, Order.VOLUME, volume)


def _reason(ledger: Ledger, topology: Topology, volume: Volume) -> str | None:
    obstacle = _obstacle(ledger, topology, volume)
    return redaction.reason(obstacle or volume.reason, obstacle or volume.tenant_reason)


def _obstacle(ledger: Ledger, topology: Topology, volume: Volume) -> str | None:
    """In words that name no host."""
    if volume.status not in ORDERS:
        return _FOUND if volume.status == VolumeStatus.UNKNOWN else None
    if is_held(ledger, volume):
        return _HELD
    request, pool = volume.request, topology.provider(str(volume.pool_id))
    if request is None:
        if not pools.able_agents(topology, pool, 1):
            return f"No host that is up has pool {pool.name} mounted, so its file cannot be removed yet."
    elif request.host_id is None:
        return f"It is attached when {request.name} is placed."
    elif request.move_id:
        return f"It waits until the move of {request.name} is confirmed or reverted."
    elif topology.provider(str(request.host_id)).state == Provider.State.DOWN:
        return f"The host of {request.name} is down, and may still be writing to it."
    return None


@redacted
def describe(actor: Actor, volumes: Sequence[Volume]) -> list[VolumeView]:
    ledger, topology = snapshots.head(), snapshots.current().topology
    return [
        VolumeView(
            id=volume.id,
            name=volume.name,
            project=volume.project.name if volume.project else None,
            size_gb=volume.size_gb,
            pool=volume.pool.name,
            request=volume.request.name if volume.request else None,
            request_id=volume.request_id,
            status=volume.status,
            reason=_reason(ledger, topology, volume),
            device=f"/dev/disk/by-id/virtio-{volume_serial(volume.id)}",
            created_at=volume.created_at,
        )
        for volume in volumes
    ]
