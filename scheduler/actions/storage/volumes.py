"""What tenants and admins do to volumes. A volume's file is made when a host first attaches it."""

from scheduler.actions.accounting import quotas, write_limits
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.storage import attachments, volume_records
from scheduler.actions.storage.pools import Gigabytes
from scheduler.engine import units
from scheduler.engine.records import DISK
from scheduler.engine.rules import storage
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Input, Name, Reference
from scheduler.models import Provider, Request, Status, UnknownGuest, Volume, VolumeStatus
from scheduler.queries import lookup
from scheduler.queries.accounting import projects
from scheduler.queries.storage import pools, volumes


class VolumeChange(Input):
    name: Name = ""
    project: Reference | None = None
    """It cannot change, except that an admin gives an UNKNOWN volume to a project."""
    size_gb: Gigabytes = 1
    """It can only grow."""
    pool: Reference | None = None
    """It cannot change. A new volume may leave it out if there is only one."""
    request: Reference | None = None
    """A VM of its project to attach it to. Null detaches it."""


class NewVolume(VolumeChange):
    name: Name
    size_gb: Gigabytes


def create(tx: Write, data: NewVolume) -> Volume:
    project = projects.chosen(tx.actor, data.project)
    tx.actor.require_member(project.id)
    write_limits.count_volume(tx)
    volume = Volume(name=data.name, project=project, pool=_pool(data.pool), size_gb=data.size_gb, created_at=tx.now)
    _require_free_name(volume)
    _require_room(tx, volume.pool, data.size_gb)
    volume_records.store(tx, volume, None)
    quotas.check(tx)
    if data.request:
        attachments.attach(tx, volume, _request(volume, data.request))
    return volume


def update(tx: Write, volume: Volume, data: VolumeChange) -> Volume:
    _require_owner(tx, volume)
    before = volume_records.audited(volume)
    if data.pool and _pool(data.pool) != volume.pool:
        raise Invalid("A volume cannot change its pool.", field="pool")
    if data.project and (project := projects.chosen(tx.actor, data.project)) != volume.project:
        if volume.status != VolumeStatus.UNKNOWN or volume.root_of:
            raise Invalid("Only an unknown volume that is no root disk can be given to a project.", field="project")
        volume.project, volume.status = project, VolumeStatus.AVAILABLE
    data.copy_to(volume, "name")
    if data.gives("size_gb") and data.size_gb != volume.size_gb:
        _grow(tx, volume, data.size_gb)
    if before != volume_records.audited(volume):
        _require_free_name(volume)
        volume_records.store(tx, volume, before)
        quotas.check(tx)
    if data.request:
        attachments.attach(tx, volume, _request(volume, data.request))
    elif data.gives("request"):
        attachments.detach(tx, volume)
    return volume


def _grow(tx: Write, volume: Volume, size_gb: int) -> None:
    if size_gb < volume.size_gb:
        message = f"{volume.name} has {volume.size_gb:,} GB, and a volume cannot shrink without losing data."
        raise Invalid(message, code="volume_shrinks", field="size_gb")
    if volume.status in (VolumeStatus.DELETING, VolumeStatus.UNKNOWN):
        raise Conflict(f"{volume.name} is {volume.status}, so it cannot grow.", code="volume_in_use", field="size_gb")
    write_limits.count_volume(tx)
    _require_room(tx, volume.pool, size_gb - volume.size_gb)
    volume.size_gb = size_gb
    if volume.status in (VolumeStatus.ATTACHED, VolumeStatus.GROWING) and attachments.is_up_to_agent(volume.request):
        volume_records.order(tx, volume, VolumeStatus.GROWING)


def delete(tx: Write, volume: Volume, *, force: bool = False) -> bool:
    """Whether it is gone already. `force` frees its room without a host's word that the file is gone."""
    _require_owner(tx, volume)
    if force:
        tx.actor.require_admin("force a delete")
    if volume.request:
        message = f"{volume.name} is {volume.status}, and belongs to {volume.request.name} until it is detached."
        raise Conflict(message, code="volume_in_use")
    if volume.root_of and not force and UnknownGuest.objects.filter(guest_id=volume.root_of).exists():
        raise Conflict(f"{volume.name} is the root disk of a guest that a host still has.", code="volume_in_use")
    if force or not (volume.made or volume.pool.facts[storage.DIRECTORY]):
        volume_records.forget(tx, volume)
        return True
    if volume.status != VolumeStatus.DELETING or volumes.is_held(tx.ledger, volume):
        before = volume_records.audited(volume)
        volume_records.order(tx, volume, VolumeStatus.DELETING)
        volume_records.store(tx, volume, before)
    return False


def _require_owner(tx: Write, volume: Volume) -> None:
    if volume.project_id:
        tx.actor.require_member(volume.project_id)
    else:
        tx.actor.require_admin("change a volume that is in no project")


def _pool(reference: str | None) -> Provider:
    if reference:
        return lookup.resolve(pools.rows(), reference, "pool")
    found = list(pools.rows()[:2])
    if len(found) != 1:
        raise Invalid("Name a pool." if found else "There is no pool yet. An admin makes one.", field="pool")
    return found[0]


def _request(volume: Volume, reference: str) -> Request:
    own = Request.objects.filter(project=volume.project).exclude(status=Status.DELETED)
    return lookup.resolve(own, reference, "request")


def _require_free_name(volume: Volume) -> None:
    lookup.require_free_name(Volume.objects.filter(project=volume.project), volume, "volume")


def _require_room(tx: Write, pool: Provider, wanted: int) -> None:
    free = storage.room_in(tx.snapshot, str(pool.id))
    if wanted > free:
        had = f", {units.amount(DISK, free)} free" if tx.actor.sees_fleet else ""
        message = f"Pool {pool.name} has too little room: {units.amount(DISK, wanted)} wanted{had}."
        raise Conflict(message, code="pool_full", field="size_gb")
