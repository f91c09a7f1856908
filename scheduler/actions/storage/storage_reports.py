"""What agents say of pools and volumes. What a host has is a fact, and the ledger follows it where it safely can."""

from collections.abc import Mapping
from uuid import UUID

from scheduler import events
from scheduler.actions.accounting import guards, quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import agents, providers
from scheduler.actions.leases.lease_guard import LeaseNotes
from scheduler.actions.storage import attachments, volume_records
from scheduler.agent.protocol import DiskProblem, Listing, PoolReport, VolumesReport
from scheduler.db.chunks import chunked
from scheduler.engine.records import DISK
from scheduler.engine.rules import storage
from scheduler.engine.rules.storage import DIRECTORY, PATH
from scheduler.errors import Conflict, NotFound
from scheduler.models import Project, Provider, Request, Volume, VolumeStatus
from scheduler.models.requests import TO_BE_PLACED
from scheduler.queries import lookup
from scheduler.queries.accounting import quotas as quota_queries
from scheduler.queries.storage import pools, volumes
from scheduler.queries.storage.orders import LISTED, MARKED

_LOOSE = (VolumeStatus.AVAILABLE, VolumeStatus.UNKNOWN, VolumeStatus.DELETING)


def report_pool(tx: Write, reference: str, data: PoolReport) -> None:
    host, pool = agents.own(tx.actor).host, lookup.find(pools.rows(), reference, "pool")
    topology, id = tx.snapshot.topology, str(pool.id)
    if not storage.serves(topology.provider(id), topology.provider(str(host.id))):
        raise NotFound(f"There is no pool '{reference}' for this host.")
    before = _problem(tx, pool, host)
    with providers.editing(tx, host):
        host.mounts = {key: each for key, each in host.mounts.items() if key in topology.slots}
        host.mounts[id] = data.mount.model_dump()
    if not pool.facts[DIRECTORY] and not data.mount.problem and data.mount.path == pool.facts[PATH]:
        with providers.editing(tx, pool):
            pool.facts = pool.facts | {DIRECTORY: data.mount.directory, MARKED: "true"}
    if (problem := _problem(tx, pool, host)) != before:
        tx.audit("pool", pool, {host.name: before or "Mounted."}, {host.name: problem or "Mounted."}, "reported on")
        tx.emit(events.POOL_MOUNTS, events.Named(id=pool.id, name=pool.name))
    if problem:
        return
    doomed = volumes.rows().filter(pool=pool, status=VolumeStatus.DELETING)
    for volume in doomed.filter(id__in=data.removed):
        volume_records.forget(tx, volume)
    for volume in doomed.filter(id__in=data.problems):
        if _note_problem(volume, data.problems[volume.id]):
            volume_records.store(tx, volume, volume_records.audited(volume))
    if data.listing and pool.facts[LISTED] != str(tx.ledger.doubted_revision):
        _take_listing(tx, pool, data.listing)


def _problem(tx: Write, pool: Provider, host: Provider) -> str | None:
    topology = tx.snapshot.topology
    return storage.mount_problem(topology.provider(str(pool.id)), topology.provider(str(host.id)))


def _take_listing(tx: Write, pool: Provider, listing: Listing) -> None:
    """After a restore. A file that the ledger does not know keeps its room until an admin has dealt with it."""
    known = {volume.id: volume for volume in volumes.rows().filter(pool=pool)}
    # Of every pool, since two may have been given one directory.
    in_use = Request.objects.exclude(root_pool=None)
    roots = set(Volume.objects.exclude(root_of=None).values_list("root_of", flat=True))
    roots.update((in_use.exclude(host=None) | in_use.filter(status__in=TO_BE_PLACED)).values_list("id", flat=True))
    found = [
        Volume(name=f"root-{id}", root_of=id, size_gb=size) for id, size in listing.roots.items() if id not in roots
    ]
    for some in chunked(listing.volumes.keys() - known.keys()):
        elsewhere = set(Volume.objects.filter(id__in=some).values_list("id", flat=True))
        found += [Volume(id=id, name=f"volume-{id}", size_gb=listing.volumes[id]) for id in set(some) - elsewhere]
    for volume in found:
        volume.pool, volume.status, volume.made = pool, VolumeStatus.UNKNOWN, True
        volume_records.store(tx, volume, None)
    for id in listing.volumes.keys() & known.keys():
        _take_file(tx, known[id], listing.volumes[id])
    guards.accept_overuse(tx, [str(pool.id)])
    tx.notes(LeaseNotes).time_passed = True
    with providers.editing(tx, pool):
        pool.facts = pool.facts | {LISTED: str(tx.ledger.doubted_revision)}


def _take_file(tx: Write, volume: Volume, size_gb: int) -> None:
    grown = size_gb > volume.size_gb and _within_quota(tx, volume.project_id, {DISK: size_gb - volume.size_gb})
    if grown or not volume.made:
        before = volume_records.audited(volume)
        volume.made, volume.size_gb = True, size_gb if grown else volume.size_gb
        volume_records.store(tx, volume, before)


def _within_quota(tx: Write, project_id: UUID | None, more: dict[str, int]) -> bool:
    quotas.check(tx)
    project = Project.objects.filter(id=project_id).first() if project_id else None
    return not (
        project and quota_queries.refusal(project, quota_queries.added(project.use, {quota_queries.STORED: more}))
    )


def report_volumes(tx: Write, reference: str, data: VolumesReport) -> None:
    request = lookup.find(Request.objects.filter(host_id=agents.own_host_id(tx.actor)), reference, "request")
    if request.attempt != data.attempt or request.move_id:
        raise Conflict(f"{request.name} is moving, or on another attempt.", code="stale_report")
    changed = False
    for volume in volumes.rows().filter(request=request):
        changed |= _take_own(tx, volume, data.attached.get(volume.id), data.problems)
    for volume in volumes.rows().filter(id__in=data.attached, status__in=_LOOSE, root_of=None):
        changed |= _take_stray(tx, volume, request)
    if changed:
        attachments.store_request(tx, request)


def _take_own(tx: Write, volume: Volume, size_gb: int | None, problems: Mapping[UUID, DiskProblem]) -> bool:
    before, was_made = volume_records.audited(volume), volume.made
    volume.made |= size_gb is not None
    if size_gb is None and volume.status != VolumeStatus.ATTACHING:
        volume.request, volume.status = None, VolumeStatus.AVAILABLE
    elif size_gb is not None and volume.status != VolumeStatus.DETACHING:
        volume.status = VolumeStatus.ATTACHED if size_gb >= volume.size_gb else VolumeStatus.GROWING
    problem = problems.get(volume.id) if volume.status in volumes.ORDERS else None
    if _note_problem(volume, problem) or before != volume_records.audited(volume) or was_made != volume.made:
        volume_records.store(tx, volume, before)
    return before != volume_records.audited(volume)


def _take_stray(tx: Write, volume: Volume, request: Request) -> bool:
    """The guest has a volume that the ledger has nowhere: it was attached after the backup that was restored."""
    before, topology = volume_records.audited(volume), tx.snapshot.topology
    if not storage.serves(topology.provider(str(volume.pool_id)), topology.provider(str(request.host_id))):
        return False
    if volume.project_id is None:
        is_taken = Volume.objects.filter(project_id=request.project_id, name=volume.name).exists()
        if is_taken or not _within_quota(tx, request.project_id, quota_queries.of_volume(volume)[quota_queries.STORED]):
            return False
        volume.project = request.project
    if volume.project_id != request.project_id:
        return False
    volume.request, volume.made = request, True
    volume_records.order(tx, volume, VolumeStatus.ATTACHED)
    volume_records.store(tx, volume, before)
    return True


def _note_problem(volume: Volume, problem: DiskProblem | None) -> bool:
    """Whether it is news."""
    before, volume.reason = volume.reason, problem.reason if problem else None
    hidden = problem and not problem.for_tenant
    volume.tenant_reason = "Its host failed at this, and tries again." if hidden else volume.reason
    return before != volume.reason
