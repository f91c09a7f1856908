"""What the engine needs to move a stored request, and what rules a move out before any host is looked for."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from uuid import UUID

from scheduler.db.chunks import chunked
from scheduler.engine.moves import MoveSpec
from scheduler.engine.records import Allocation
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Claim, Provider, Request, Status
from scheduler.models.requests import STARTING
from scheduler.queries.fleet import abilities, guest_hardware, unknown_guests
from scheduler.queries.storage import disks
from scheduler.queries.workloads import demands

STILL_UP = "The host is up, so an evacuated guest would run twice. Migrate instead, or turn the host off."
HAS_DEVICE = "It has a device, which cannot move while the guest runs. Stop the guest, and it can move."


def allocations(consumer_ids: Collection[UUID]) -> dict[UUID, Allocation]:
    held: dict[UUID, Allocation] = defaultdict(dict)
    for some in chunked(consumer_ids):
        claims = Claim.objects.filter(consumer_id__in=some)
        for consumer, provider, name, amount in claims.values_list(
            "consumer_id", "provider_id", "resource_class", "amount"
        ):
            held[consumer].setdefault(str(provider), {})[name] = amount
    return held


def move_specs(requests: Sequence[Request], *, evacuate: bool = False) -> list[MoveSpec]:
    """The requests must be placed, and loaded with `demands.RELATED`."""
    held = allocations([request.id for request in requests])
    return [disks.left_in_pool(_move_spec(request, held[request.id], evacuate), request) for request in requests]


def _move_spec(request: Request, allocation: Allocation, evacuate: bool) -> MoveSpec:
    demand = demands.demand(request)
    return MoveSpec(
        # A guest that is carried over brings its disk.
        demand if evacuate else replace(demand, has_image=True),
        str(request.host_id),
        allocation,
        live=request.status != Status.STOPPED,
        evacuate=evacuate,
        listed_hosts=frozenset(request.candidate_hosts) if request.candidate_hosts else None,
    )


def why_not(request: Request, kind: str = "migrate") -> str | None:
    """Why it cannot migrate, resize or evacuate just now, in words that name no host."""
    host = request.host
    if host is None or request.status == Status.REQUESTED_DELETE:
        return f"{request.name} is {request.status}, so it has no guest to {kind}."
    if request.kind == Request.Kind.BAREMETAL:
        return f"{request.name} is a whole machine, which cannot move or change size."
    if request.lease_id and kind == "resize":
        return f"{request.name} draws from a lease, so it keeps its size. Make a new request in the lease instead."
    if request.preempt_at and kind != "evacuate":
        return f"{request.name} is being preempted."
    if request.move_id:
        return f"{request.name} has a move that is not finished. Confirm or revert that first."
    if kind == "evacuate" and unknown_guests.has_copy(request):
        return unknown_guests.HAS_COPY
    if kind == "evacuate":
        return STILL_UP if host.state == Provider.State.UP else None
    if host.state == Provider.State.UNMANAGED:
        return None
    if host.state == Provider.State.DOWN:
        return "The host is down. An admin can evacuate the guest once the host is known to be off."
    if request.status in (*STARTING, Status.ERROR):
        return f"{request.name} is {request.status}. Only a running or stopped guest can {kind}."
    if abilities.is_inherited(request):
        return "The guest was started before its host had an agent, and an agent touches only its own."
    if reason := abilities.why_not(host, request.kind, kind):
        return reason
    is_bound = kind == "migrate" and request.status != Status.STOPPED and guest_hardware.has_device(request)
    return HAS_DEVICE if is_bound else None


def leaves_leased_hosts(snapshot: Snapshot, request: Request, destination: str) -> bool:
    """Whether its project would hold both the guest's room and the whole host that it left.

    A guest that leaves a host which the lease has lost takes only what the lease was charged for.
    """
    booking = snapshot.calendar.bookings.get(str(request.lease_id))
    held = {slot.host for slot in booking.slots if not slot.short} if booking and booking.whole else set()
    return destination not in held and (request.off_leased_hosts or str(request.host_id) in held)
