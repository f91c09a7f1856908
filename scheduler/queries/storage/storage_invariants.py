"""The audit's checks of pools and volumes."""

from collections import defaultdict
from collections.abc import Iterator
from uuid import UUID

from django.db.models import Q

from scheduler.engine.records import DISK, STORAGE
from scheduler.engine.rules import storage
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Claim, Consumer, Request, Status, Volume, VolumeStatus
from scheduler.models.requests import TO_BE_PLACED
from scheduler.queries.storage import disks

_LOOSE = (VolumeStatus.AVAILABLE, VolumeStatus.DELETING, VolumeStatus.UNKNOWN)


def pools_hold_what_is_in_them(snapshot: Snapshot) -> Iterator[str]:
    ours = Q(consumer__kind=Consumer.Kind.VOLUME) | Q(provider__kind=STORAGE, consumer__kind=Consumer.Kind.REQUEST)
    held = defaultdict(list)
    for consumer_id, *claim in Claim.objects.filter(ours).values_list(
        "consumer_id", "provider_id", "resource_class", "amount"
    ):
        held[consumer_id].append(claim)
    for volume in Volume.objects.iterator():
        if held.pop(volume.id, None) != [[volume.pool_id, DISK, volume.size_gb]]:
            yield f"Volume {volume.name} does not hold its {volume.size_gb} GB in its pool."
    for request in Request.objects.exclude(root_pool=None).exclude(host=None).iterator():
        if held.pop(request.id, None) != [[request.root_pool_id, DISK, request.resources.get(DISK)]]:
            yield f"Request {request.name} does not hold its root disk in its pool."
    for consumer_id in held:
        yield f"Consumer {consumer_id} holds room in a pool, and has no disk there."


def volumes_follow_their_requests(snapshot: Snapshot) -> Iterator[str]:
    pools: dict[UUID, set[str]] = defaultdict(set)
    for volume in Volume.objects.select_related("request").iterator():
        if (volume.request is None) != (volume.status in _LOOSE):
            yield f"Volume {volume.name} is {volume.status} and has {'a' if volume.request else 'no'} request."
        if request := volume.request:
            pools[request.id].add(str(volume.pool_id))
            if request.project_id != volume.project_id or not (request.host_id or request.status in TO_BE_PLACED):
                yield f"Volume {volume.name} belongs to {request.name}, which has ended or is another project's."
    users = Request.objects.exclude(root_pool=None, volume_pools=[]).exclude(status=Status.DELETED)
    for request in (users | Request.objects.filter(id__in=Volume.objects.values("request_id"))).iterator():
        if request.volume_pools != sorted(pools[request.id]):
            yield f"Request {request.name} does not record the pools of its volumes."
        for pool in map(snapshot.topology.provider, disks.pool_ids(request) if request.host_id else ()):
            if not storage.serves(pool, snapshot.topology.provider(str(request.host_id))):
                yield f"Request {request.name} has a disk in pool {pool.name}, which does not serve its host."


CHECKS = [pools_hold_what_is_in_them, volumes_follow_their_requests]
