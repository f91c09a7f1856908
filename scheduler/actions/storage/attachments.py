"""Which request has a volume. It has one at most, from the order to attach until that request's host has let go."""

from collections.abc import Sequence

from scheduler import events
from scheduler.actions.accounting import write_limits
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.storage import volume_records
from scheduler.actions.workloads import statuses
from scheduler.db.chunks import chunked
from scheduler.engine.rules import drivers, storage
from scheduler.errors import Conflict, Invalid
from scheduler.models import Provider, Request, Status, Volume, VolumeStatus
from scheduler.models.requests import TO_BE_PLACED
from scheduler.queries.fleet import abilities
from scheduler.queries.storage import volumes

# Each takes one of the 31 PCI slots of a VM.
MAX_VOLUMES = 16


def is_up_to_agent(request: Request | None) -> bool:
    """Otherwise it has no guest yet, or automation does the work and the ledger only keeps the books."""
    if request is None or request.host is None or request.host.state == Provider.State.UNMANAGED:
        return False
    return not abilities.is_inherited(request)


def require_vm(request: Request, field: str) -> None:
    if request.kind != Request.Kind.VM:
        cause = "a host would have to mount a file system that a tenant wrote"
        cause = cause if request.kind == Request.Kind.CONTAINER else "a whole machine has its own disks"
        raise Invalid(f"Only a VM can have a disk in a pool: {cause}.", code="not_a_vm", field=field)
    if request.adopted:
        message = f"{request.name} was adopted, and Moorage does not change the disks of a guest that it did not make."
        raise Conflict(message, code="guest_adopted", field=field)


def require_free(volume: Volume, request: Request, field: str) -> None:
    if volume.request and volume.request_id != request.id:
        message = f"Volume {volume.name} belongs to {volume.request.name} until it is detached. It takes one writer."
        raise Conflict(message, code="volume_in_use", field=field)
    if volume.status in (VolumeStatus.DELETING, VolumeStatus.UNKNOWN):
        raise Conflict(f"Volume {volume.name} is {volume.status}.", code="volume_in_use", field=field)


def attach(tx: Write, volume: Volume, request: Request) -> None:
    if _attach(tx, volume, request, "request"):
        store_request(tx, request)


def detach(tx: Write, volume: Volume) -> None:
    if (request := volume.request) and _detach(tx, volume, request):
        store_request(tx, request)


def take_wanted(tx: Write, request: Request) -> None:
    """Give it the volumes that admission has found for it, and no others. The caller stores the request."""
    if request.wanted_volumes is None:
        return
    wanted, request.wanted_volumes = [volume.id for volume in request.wanted_volumes], None
    for volume in volumes.rows().filter(request_id=request.id).exclude(id__in=wanted):
        _detach(tx, volume, request)
    # Read again, since an earlier request of this write may have taken one.
    for volume in volumes.rows().filter(id__in=wanted):
        _attach(tx, volume, request, "volumes")
    request.volume_pools = _pools_of(request)


def _attach(tx: Write, volume: Volume, request: Request, field: str) -> bool:
    require_free(volume, request, field)
    if volume.request_id and volume.status != VolumeStatus.DETACHING and not volumes.is_held(tx.ledger, volume):
        return False
    require_vm(request, field)
    write_limits.count_volume(tx)
    if request.status == Status.REQUESTED_DELETE or not (request.host_id or request.status in TO_BE_PLACED):
        raise Conflict(f"{request.name} is {request.status}, so it takes no volume.", code="request_ended", field=field)
    _require_no_move(request, field)
    if Volume.objects.filter(request_id=request.id).exclude(id=volume.id).count() >= MAX_VOLUMES:
        raise Conflict(f"A VM can have at most {MAX_VOLUMES} volumes.", code="too_many_volumes", field=field)
    if request.host_id:
        _require_reach(tx, volume, request, field)
    before, volume.request = volume_records.audited(volume), request
    at_once = request.host_id and not is_up_to_agent(request)
    volume_records.order(tx, volume, VolumeStatus.ATTACHED if at_once else VolumeStatus.ATTACHING)
    volume_records.store(tx, volume, before)
    return True


def _detach(tx: Write, volume: Volume, request: Request) -> bool:
    if volume.status == VolumeStatus.DETACHING and not volumes.is_held(tx.ledger, volume):
        return False
    _require_no_move(request, "request")
    write_limits.count_volume(tx)
    before = volume_records.audited(volume)
    if is_up_to_agent(request):
        volume_records.order(tx, volume, VolumeStatus.DETACHING)
    else:
        volume.request = None
        volume_records.order(tx, volume, VolumeStatus.AVAILABLE)
    volume_records.store(tx, volume, before)
    return True


def _require_no_move(request: Request, field: str) -> None:
    if request.move_id:
        message = f"The volumes of {request.name} cannot change until its move is confirmed or reverted."
        raise Conflict(message, code="move_under_way", field=field)


def _require_reach(tx: Write, volume: Volume, request: Request, field: str) -> None:
    topology = tx.snapshot.topology
    pool, host = topology.provider(str(volume.pool_id)), topology.provider(str(request.host_id))
    if not storage.serves(pool, host):
        cause = f"is not served by pool {pool.name}"
    elif drivers.lacks_feature(host.facts, request.kind, storage.NEED.feature):
        cause = f"is unable to {storage.NEED.words}"
    elif problem := storage.mount_problem(pool, host):
        cause = f"does not have pool {pool.name} mounted" + f". {problem.removesuffix('.')}" * tx.actor.sees_fleet
    else:
        return
    raise Conflict(f"The host of {request.name} {cause}.", code="pool_out_of_reach", field=field)


def _pools_of(request: Request) -> list[str]:
    return sorted({str(id) for id in Volume.objects.filter(request_id=request.id).values_list("pool_id", flat=True)})


def store_request(tx: Write, request: Request) -> None:
    """After a change to its volumes. The event also voids a decision that was made without them."""
    before, request.volume_pools = request.volume_pools, _pools_of(request)
    if request.status == Status.WAITING and before != request.volume_pools:
        statuses.change(tx, request, Status.REQUESTED_NEW)
    else:
        statuses.announce(tx, request, events.REQUEST_UPDATED)
    statuses.store(tx, [request])


def follow_requests(tx: Write) -> None:
    """A hook: whichever action placed a request or ended it, its volumes go along."""
    noted = tx.notes(statuses.WithVolumes).request_ids
    for some in chunked(sorted(noted)):
        for request in Request.objects.filter(id__in=some).select_related("project", "host"):
            if not (request.move_id or is_up_to_agent(request)):
                _follow(tx, request, list(volumes.rows().filter(request_id=request.id)))
    noted.clear()


def _follow(tx: Write, request: Request, attached: Sequence[Volume]) -> None:
    for volume in attached:
        before = volume_records.audited(volume)
        if volume.status == VolumeStatus.DETACHING or not (request.host_id or request.status in TO_BE_PLACED):
            volume.request, status = None, VolumeStatus.AVAILABLE
        else:
            status = VolumeStatus.ATTACHED if request.host_id else VolumeStatus.ATTACHING
        if status != volume.status:
            volume_records.order(tx, volume, status)
            volume_records.store(tx, volume, before)
    if request.volume_pools != (pools := _pools_of(request)):
        request.volume_pools = pools
        statuses.store(tx, [request])


def pass_on(preempted: Request, successor: Request) -> None:
    Volume.objects.filter(request_id=preempted.id).update(request_id=successor.id)
