"""How a volume's row, claim, quota and events are written, so that they never part."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from scheduler import events, redaction
from scheduler.actions.accounting import claims, quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.engine.records import DISK
from scheduler.models import Consumer, Volume, VolumeStatus
from scheduler.queries.storage import pools

CONSUMER_TYPE = "VOLUME"
# Any host of the pool may remove a file, and each gets the order when it next asks for work.
HOSTS_WOKEN = 3


def audited(volume: Volume) -> dict[str, Any]:
    return {
        "name": volume.name,
        "project": volume.project.name if volume.project else None,
        "pool": volume.pool.name,
        "size_gb": volume.size_gb,
        "request": volume.request.name if volume.request else None,
        "status": str(volume.status),
    }


def order(tx: Write, volume: Volume, status: VolumeStatus) -> None:
    """`store` must follow."""
    volume.status, volume.sequence = status, tx.next_revision()
    volume.reason = volume.tenant_reason = None


def store(tx: Write, volume: Volume, before: dict[str, Any] | None) -> None:
    after = audited(volume)
    if before is None or any(before[field] != after[field] for field in ("size_gb", "project")):
        _claim(tx, volume)
    quotas.count_volume(tx, volume)
    volume.save()
    tx.audit("volume", volume, before, after)
    _announce(tx, volume, events.VOLUME_UPDATED if before else events.VOLUME_CREATED)
    if volume.status == VolumeStatus.DELETING and not volume.reason:
        _wake_removers(tx, volume)


def forget(tx: Write, volume: Volume) -> None:
    """Its file is gone, was never made, or is left to an admin."""
    claims.replace(tx, release=[volume.id])
    quotas.count_volume(tx, volume, gone=True)
    tx.audit("volume", volume, audited(volume), None)
    _announce(tx, volume, events.VOLUME_DELETED)
    Volume.objects.filter(id=volume.id).delete()


def let_through(tx: Write, held: Sequence[Volume]) -> None:
    """For a review. The event wakes the host whose work it is."""
    for volume in held:
        order(tx, volume, VolumeStatus(volume.status))
        store(tx, volume, audited(volume))


def drop_order(tx: Write, volume: Volume) -> None:
    """For a review. If it belongs to a request, that one's host then reports whether the guest has it."""
    before, loose = audited(volume), VolumeStatus.AVAILABLE if volume.project_id else VolumeStatus.UNKNOWN
    order(tx, volume, VolumeStatus.ATTACHED if volume.request_id else loose)
    store(tx, volume, before)


def _claim(tx: Write, volume: Volume) -> None:
    owner = {"project": str(volume.project_id or "unknown"), "user": str(tx.actor.user_id or tx.actor.name)}
    consumer = Consumer.new(id=volume.id, kind=Consumer.Kind.VOLUME, type=CONSUMER_TYPE, **owner)
    if old := Consumer.objects.filter(id=volume.id).first():
        consumer.user, consumer.generation = old.user, old.generation + 1
    holding = claims.Holding(consumer, {str(volume.pool_id): {DISK: volume.size_gb}}, of=volume)
    claims.replace(tx, release=[volume.id] if old else [], hold=[holding])


def _announce(tx: Write, volume: Volume, event: events.EventType[events.VolumeData]) -> None:
    data = events.VolumeData(
        id=volume.id,
        name=volume.name,
        status=str(volume.status),
        size_gb=volume.size_gb,
        pool=volume.pool.name,
        request_id=volume.request_id,
        reason=redaction.reason(volume.reason, volume.tenant_reason),
    )
    tx.emit(event, data, project_id=volume.project_id, host_id=volume.request.host_id if volume.request else None)


def _wake_removers(tx: Write, volume: Volume) -> None:
    topology = tx.snapshot.topology
    pool = topology.provider(str(volume.pool_id))
    for host in pools.able_agents(topology, pool, HOSTS_WOKEN):
        tx.emit(events.HOST_SYNC, events.Named(id=UUID(host.id), name=host.name), host_id=UUID(host.id))
