"""The work of one host, as its agent sees it."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q

from scheduler.agent import protocol
from scheduler.agent.protocol import Assignment, Holding, Holdings, Work
from scheduler.db.chunks import chunked
from scheduler.models import Agent, Ledger, Request, Status
from scheduler.queries.accounting import snapshots
from scheduler.queries.moves import legs
from scheduler.queries.workloads import demands


@snapshots.consistent_read()
def work(host_id: UUID, holdings: Holdings) -> Work:
    # Read first: whatever changes during the rest has a later revision, so the agent is woken for it.
    revision = Ledger.objects.values_list("revision", flat=True).first() or 0
    held = {holding.id for holding in holdings.guests}
    inherited = Agent.objects.filter(host_id=host_id).values_list("inherited", flat=True).first() or {}
    moving, assignments = legs.for_host(host_id), []
    for request in Request.objects.filter(Q(host_id=host_id) | Q(id__in=moving)).select_related("image", "guest"):
        leg, size = moving.get(request.id, (None, request.resources))
        if leg or request.id in held or inherited.get(str(request.id)) != request.attempt:
            assignments.append(_assignment(request).model_copy(update={"leg": leg, "resources": size}))
    assigned = {assignment.id for assignment in assignments}
    strays = [holding for holding in holdings.guests if holding.id not in assigned]
    return Work(revision=revision, assignments=assignments, stale=_stale(host_id, strays))


def _assignment(request: Request) -> Assignment:
    boot, image, guest = request.boot, request.image, getattr(request, "guest", None)
    assignment = Assignment(
        id=request.id,
        name=request.name,
        kind=request.kind,
        status=request.status,
        attempt=request.attempt,
        resources=request.resources,
        extra_specs=demands.effective_specs(request),
        image=protocol.Image(url=image.url, sha256=image.sha256) if image else None,
        ssh_keys=boot.get("ssh_keys", []),
        user_data=boot.get("user_data", ""),
        address=guest.address if guest else None,
    )
    if "image" in boot:
        assignment.container = protocol.Container.model_validate(boot)
    if guest and guest.power_action:
        assignment.power = protocol.Power(action=guest.power_action, serial=guest.power_serial)
    return assignment


def _stale(host_id: UUID, strays: Sequence[Holding]) -> list[UUID]:
    """Removing a guest destroys data, so the ledger must show why it left. After a restore it may not know."""
    stale = []
    for some in chunked(strays):
        known = Request.objects.only("status", "attempt", "host_id").in_bulk([holding.id for holding in some])
        moved = legs.left_behind(host_id, some)
        for holding in some:
            request = known.get(holding.id)
            if request is None or request.host_id == host_id or request.attempt < holding.attempt:
                continue
            if request.attempt > holding.attempt or _has_ended(request) or holding.id in moved:
                stale.append(holding.id)
    return stale


def _has_ended(request: Request) -> bool:
    return request.host_id is None and request.status in (Status.ERROR, Status.DELETED)
