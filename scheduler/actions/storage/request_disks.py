"""A request's `root_pool` and `volumes`: their admission, and the root disk that outlasts a forced delete."""

from typing import Annotated, Any

from pydantic import Field

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.storage import attachments, volume_records
from scheduler.engine.records import DISK, Allocation
from scheduler.engine.rules.storage import PATH
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Input, Reference, empty
from scheduler.models import Provider, Request, Status, Volume, VolumeStatus
from scheduler.queries import lookup
from scheduler.queries.storage import disks, pools, volumes


class DisksInput(Input):
    root_pool: Reference | None = None
    """For a VM: the pool that gives its DISK_GB. A move then copies no disk, and an evacuation keeps it."""
    volumes: Annotated[list[Reference], Field(max_length=attachments.MAX_VOLUMES)] = empty(list)
    """For a VM: volumes of its project. A change attaches and detaches them, also while it runs."""


def admit(request: Request, data: DisksInput) -> None:
    """Call it once the request has its size. Nothing is stored."""
    if data.gives("root_pool"):
        named = data.root_pool
        request.root_pool = lookup.resolve(pools.rows(), named, "pool", "root_pool") if named else None
    if data.gives("volumes") and (data.volumes or request.volume_pools):
        own = volumes.rows().filter(project_id=request.project_id)
        request.wanted_volumes = lookup.resolve_all(own, data.volumes, "volume", "volumes")
        for volume in request.wanted_volumes:
            attachments.require_free(volume, request, "volumes")
        request.volume_pools = sorted({str(volume.pool_id) for volume in request.wanted_volumes})
    if request.volume_pools:
        attachments.require_vm(request, "volumes")
    if request.root_pool_id:
        attachments.require_vm(request, "root_pool")
        if DISK not in request.resources or len(request.resources) < 2:
            message = f"A VM with a root pool needs {DISK} for the pool to give, and something of its host."
            raise Invalid(message, field="root_pool")


def audited(request: Request) -> dict[str, Any]:
    if request.wanted_volumes is None and not request.volume_pools:
        names = []
    elif request.wanted_volumes is None:
        names = disks.volume_names([request])[request.id]
    else:
        names = [volume.name for volume in request.wanted_volumes]
    return {"root_pool": request.root_pool.name if request.root_pool else None, "volumes": sorted(names)}


def leave_root_disk(tx: Write, request: Request) -> None:
    """The request ends without its own agent's word. Its disk keeps its room until any host has removed it."""
    is_begun = request.status != Status.SCHEDULED_DEPLOY
    if request.root_pool and is_begun and tx.actor.host_id is None and attachments.is_up_to_agent(request):
        disk = Volume(name=f"root-{request.id}", pool=request.root_pool, size_gb=request.resources[DISK])
        disk.root_of, disk.made = request.id, True
        volume_records.order(tx, disk, VolumeStatus.DELETING)
        volume_records.store(tx, disk, None)


def adopt(tx: Write, request: Request, host: Provider, path: str | None, size: dict[str, int]) -> Allocation:
    """The claim on the root disk of a guest that is adopted. It takes the place of the volume that stood for it."""
    serving = {str(pool.id): pool for pool in pools.rows().filter(aggregates__providers=host)}
    if path:
        there = [pool for pool in serving.values() if pool.facts[PATH] == path]
        if not there:
            message = f"The root disk of {request.name} is in {path}, and no pool of {host.name} has that path."
            raise Conflict(f"{message} Make the pool first.", code="pool_out_of_reach")
        request.root_pool = request.root_pool if request.root_pool in there else there[0]
    for pool in pools.rows().filter(id__in=set(disks.pool_ids(request)) - serving.keys()):
        message = f"{request.name} has a disk in pool {pool.name}, which does not serve {host.name}."
        raise Conflict(message, code="pool_out_of_reach")
    for disk in volumes.rows().filter(root_of=request.id) if request.root_pool_id else ():
        volume_records.forget(tx, disk)
    return disks.root_claim(request, size)
