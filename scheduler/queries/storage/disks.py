"""What a request's disks in pools mean for its demand, and for its host's agent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from uuid import UUID

from scheduler.engine.demand import Demand, RootDisk
from scheduler.engine.moves import MoveSpec
from scheduler.engine.query import Query
from scheduler.engine.records import DISK, Allocation
from scheduler.engine.rules import storage
from scheduler.models import Provider, Request, Volume, VolumeStatus
from scheduler.models.requests import STARTING
from scheduler.queries.accounting import snapshots


def pool_ids(request: Request) -> tuple[str, ...]:
    return tuple(sorted({*request.volume_pools, *([str(request.root_pool_id)] if request.root_pool_id else [])}))


def with_pools(demand: Demand, request: Request) -> Demand:
    demand = replace(demand, pools=pool_ids(request), needs=demand.needs | {storage.NEED})
    return with_root_pool(demand, str(request.root_pool_id)) if request.root_pool_id else demand


def with_root_pool(demand: Demand, pool_id: str) -> Demand:
    """Its DISK_GB is asked of the pool, and no longer of the host."""
    query = demand.specs.query
    return replace(
        demand,
        specs=replace(demand.specs, query=_without_disk(query)),
        root_disk=RootDisk(pool_id, query.totals().get(DISK, 0)),
        pools=tuple(sorted({*demand.pools, pool_id})),
        needs=demand.needs | {storage.NEED},
    )


def _without_disk(query: Query) -> Query:
    parts = [replace(part, resources=tuple(e for e in part.resources if e[0] != DISK)) for part in query.parts]
    # The traits of a plain part that is left with no amounts have only the host itself to sit on.
    for part in (part for part in parts if not (part.resources or part.suffix)):
        forbidden = query.root_forbidden | part.forbidden
        query = replace(query, root_required=query.root_required + part.required, root_forbidden=forbidden)
    return replace(query, parts=tuple(part for part in parts if part.resources))


def root_claim(request: Request, resources: Mapping[str, int]) -> Allocation:
    return {str(request.root_pool_id): {DISK: resources[DISK]}} if request.root_pool_id and DISK in resources else {}


def left_in_pool(move_spec: MoveSpec, request: Request) -> MoveSpec:
    """The root disk is no part of what moves, and only its growth is asked for. Once made, it needs no image."""
    demand = move_spec.demand
    if (disk := demand.root_disk) is None:
        return move_spec
    moving = dict(move_spec.allocation)
    growth = max(disk.gb - moving.pop(disk.pool, {}).get(DISK, 0), 0)
    has_image = demand.has_image or request.status not in STARTING
    demand = replace(demand, root_disk=replace(disk, gb=growth), has_image=has_image)
    return replace(move_spec, demand=demand, allocation=moving)


def root_pool_names(requests: Sequence[Request]) -> dict[UUID | None, str]:
    ids = {request.root_pool_id for request in requests} - {None}
    return dict(Provider.objects.filter(id__in=ids).values_list("id", "name")) if ids else {}


def volume_names(requests: Sequence[Request]) -> dict[UUID | None, list[str]]:
    """By request. A volume that is being detached is left out, so that writing the list back changes nothing."""
    names: dict[UUID | None, list[str]] = defaultdict(list)
    if having := [request.id for request in requests if request.volume_pools]:
        volumes = Volume.objects.filter(request_id__in=having).exclude(status=VolumeStatus.DETACHING).order_by("name")
        for request_id, name in volumes.values_list("request_id", "name"):
            names[request_id].append(name)
    return names


def notices(requests: Sequence[Request]) -> dict[UUID, str]:
    """For those whose hosts have lost one of their pools."""
    pooled = [each for each in requests if each.host and each.host.state == Provider.State.UP and pool_ids(each)]
    if not pooled:
        return {}
    topology = snapshots.current().topology
    return {
        request.id: f"Its host does not have pool {pool.name} mounted, so whatever needs the disks there must wait."
        for request in pooled
        if str(request.host_id) in topology.slots
        for pool in map(topology.provider, topology.slots.keys() & pool_ids(request))
        if storage.mount_problem(pool, topology.provider(str(request.host_id)))
    }
