"""The part of a host's work that concerns pools."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from scheduler.agent import protocol
from scheduler.agent.protocol import Assignment
from scheduler.engine import columns, records
from scheduler.engine.records import DISK
from scheduler.engine.rules import storage
from scheduler.models import Ledger, Order, Request, UnknownGuest, Volume, VolumeStatus
from scheduler.models.requests import STARTING
from scheduler.queries.accounting import reviews, snapshots
from scheduler.queries.storage import pools, volumes

LISTED = "listed"
"""A pool's fact: the ledger's `doubted_revision` when a host last listed the pool's files."""
MARKED = "marked"
"""A fact that a pool has once any agent has found its marker."""
REMOVALS_AT_ONCE = 100


def _pool(pool: records.Provider) -> protocol.Pool:
    facts = pool.facts
    return protocol.Pool(id=UUID(pool.id), name=pool.name, path=facts[storage.PATH], directory=facts[storage.DIRECTORY])


def for_host(ledger: Ledger, host_id: UUID) -> list[protocol.PoolWork]:
    topology = snapshots.current().topology
    if not columns.storage_pools(topology) or str(host_id) not in topology.slots:
        return []
    host = topology.provider(str(host_id))
    every = map(topology.at, columns.storage_pools(topology))
    return [_pool_work(ledger, pool, host) for pool in every if storage.serves(pool, host)]


def _pool_work(ledger: Ledger, pool: records.Provider, host: records.Provider) -> protocol.PoolWork:
    work = protocol.PoolWork.model_validate({"pool": _pool(pool), "reported": host.mounts.get(pool.id)})
    work.may_mark = not work.pool.directory and not (MARKED in pool.facts and pools.has_files(work.pool.id))
    if not storage.mount_problem(pool, host):
        work.wants_listing = pool.facts[LISTED] != str(ledger.doubted_revision)
        work.removals = _removals(ledger, work.pool.id)
    return work


def _removals(ledger: Ledger, pool_id: UUID) -> list[protocol.Removal]:
    doomed = Volume.objects.filter(status=VolumeStatus.DELETING, pool_id=pool_id)
    doomed = doomed.exclude(reviews.held(ledger, Order.VOLUME))
    doomed = doomed.exclude(root_of__in=UnknownGuest.objects.values("guest_id"))
    # Those that a host has failed to remove must not keep the rest waiting.
    some = doomed.order_by("?").values_list("id", "root_of")[:REMOVALS_AT_ONCE]
    return [protocol.Removal(id=id, root_of=root_of) for id, root_of in sorted(some)]


def add_disks(ledger: Ledger, requests: Sequence[Request], assignments: Sequence[Assignment]) -> None:
    by_id = {request.id: request for request in requests}
    pairs = [(by_id[assignment.id], assignment) for assignment in assignments]
    for request, assignment in pairs:
        assignment.may_change_volumes = request.move_id is None
    if not (pooled := [pair for pair in pairs if pair[0].root_pool_id or pair[0].volume_pools]):
        return
    topology, attached = snapshots.current().topology, defaultdict(list)
    for volume in Volume.objects.filter(request_id__in=[request.id for request, _ in pooled]).order_by("created_at"):
        disk = protocol.Volume.model_validate(
            {
                "id": volume.id,
                "pool": _pool(topology.provider(str(volume.pool_id))),
                "size_gb": volume.size_gb,
                "made": volume.made,
                "status": volume.status,
                "held": volumes.is_held(ledger, volume),
            }
        )
        attached[volume.request_id].append(disk)
    for request, assignment in pooled:
        assignment.volumes = attached[request.id]
        if request.root_pool_id:
            pool, size = _pool(topology.provider(str(request.root_pool_id))), assignment.resources.get(DISK, 0)
            made = request.status not in STARTING
            assignment.root_disk = protocol.PooledDisk(id=request.id, pool=pool, size_gb=size, made=made)
            assignment.root_disk.replace = bool(request.rebuild)
