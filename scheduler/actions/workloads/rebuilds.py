"""A guest is built anew from an image, where it is. The request is DEPLOYING meanwhile, as its next attempt."""

import copy
from dataclasses import replace

from scheduler import events
from scheduler.actions.accounting import claims, reviews
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import boot, statuses
from scheduler.actions.workloads.admission import Admission, RequestChange
from scheduler.engine.decide import fixed_verdict
from scheduler.engine.demand import Demand
from scheduler.errors import Conflict
from scheduler.inputs import Reference
from scheduler.models import ConsoleLog, Guest, Image, Order, Request, Status
from scheduler.models.requests import Rebuild
from scheduler.queries.accounting.reviews import is_held
from scheduler.queries.workloads import demands, rebuilds


class NewRebuild(boot.CloudInitInput):
    """Keys and user data that are left out stay as they are."""

    image: Reference
    """It may be the one that the guest has. For a container, also any image reference."""


def start(tx: Write, request: Request, data: NewRebuild) -> Request:
    tx.actor.require_member(request.project_id)
    rebuilt = copy.copy(request)
    Admission(tx.actor, tx.snapshot, tx.now).apply(rebuilt, RequestChange(**data.model_dump(exclude_unset=True)))
    is_repeat = request.rebuild and (rebuilt.image_id, rebuilt.boot) == (request.image_id, request.boot)
    if is_repeat and not is_held(tx.ledger, Order.REBUILD, request):
        return request
    if reason := rebuilds.why_not(request) or rebuilds.why_not_just_now(tx.ledger, request):
        raise Conflict(reason, code="rebuild_refused")
    _require_suited(tx, request, rebuilt)
    tx.audit("request", request, _audited(request), _audited(rebuilt, request.attempt + 1), "began to rebuild")
    image_id = str(request.image_id) if request.image_id else None
    request.rebuild = Rebuild(status=request.status, image_id=image_id, boot=request.boot)
    request.image, request.boot = rebuilt.image, rebuilt.boot
    # Whatever the host still says of the old guest is then known to be late.
    request.attempt += 1
    Guest.objects.filter(request=request).update(power_action=None, power_error=None)
    for kind in (Order.REBUILD, Order.START):
        reviews.note_fresh(tx, kind, request.id)
    claims.set_presence(tx, request.id, busy=True)
    statuses.announce(tx, request, events.REQUEST_REBUILD)
    statuses.change(tx, request, Status.DEPLOYING)
    statuses.store(tx, [request])
    return request


def _require_suited(tx: Write, request: Request, rebuilt: Request) -> None:
    """Only what the image asks counts. A host that has since been disabled, for one, still rebuilds its guests."""
    if rebuilt.resources != request.resources or demands.specs_of(rebuilt).profile != demands.specs_of(request).profile:
        message = (
            f"With this image {request.name} would need other resources, or other CPUs. Make a new request instead."
        )
        raise Conflict(message, code="image_unsuited", field="image")
    imageless = copy.copy(request)
    imageless.image = None
    anyway = _objections(tx, request, replace(demands.demand(imageless), has_image=True))
    for rule, summary in _objections(tx, request, demands.demand(rebuilt)):
        if rule == "image" or (rule, summary) not in anyway:
            message = f"The host of {request.name} does not suit this image: {summary}."
            raise Conflict(message, code="image_unsuited", field="image")


def _objections(tx: Write, request: Request, demand: Demand) -> list[tuple[str, str]]:
    topology = tx.snapshot.topology
    slot = topology.slots[str(request.host_id)]
    return [(check.rule, check.summary) for check in fixed_verdict(topology, demand).checks if not check.passes[slot]]


def _audited(request: Request, attempt: int | None = None) -> dict[str, object]:
    image = request.image.name if request.image else request.boot.get("image")
    return {"image": image, "attempt": attempt or request.attempt} | boot.audited(request)


def finish(
    tx: Write, request: Request, status: Status, reason: str | None = None, for_tenant: str | None = None
) -> None:
    """The old guest is gone. The claim stays even if no new one could be built, so that another image can be tried."""
    request.exited_at = request.exit_code = None
    ConsoleLog.objects.filter(request=request).delete()
    if status != Status.ERROR:
        statuses.announce(tx, request, events.REQUEST_REBUILT)
    _end(tx, request, status, reason, for_tenant)


def call_off(tx: Write, request: Request, reason: str, for_tenant: str | None = None) -> None:
    """The old guest is as it was."""
    status = Status(request.rebuild["status"])
    take_old_image(request)
    request.last_report = ""  # The same report again is news.
    _end(tx, request, status, reason, for_tenant)


def take_old_image(request: Request) -> None:
    before: Rebuild = request.rebuild
    request.image = Image.objects.filter(id=before["image_id"]).first() if before["image_id"] else None
    request.boot = before["boot"]


def _end(tx: Write, request: Request, status: Status, reason: str | None, for_tenant: str | None) -> None:
    claims.set_presence(tx, request.id, busy=False)
    statuses.change(tx, request, status, reason, for_tenant)
    statuses.store(tx, [request])
