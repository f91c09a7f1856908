"""What rules a rebuild out, whatever the image. The reasons name no host."""

from scheduler.agent.protocol import REBUILD
from scheduler.engine.rules import drivers
from scheduler.models import Agent, Guest, Ledger, Order, Provider, Request, Status
from scheduler.queries.accounting import reviews
from scheduler.queries.fleet import abilities, unknown_guests
from scheduler.queries.workloads import guests, locks


def why_not(request: Request) -> str | None:
    """As far as the request and its host show."""
    host = request.host
    if request.kind == Request.Kind.BAREMETAL:
        return f"{request.name} is a whole machine, which its provisioning tool installs. Rebuild it there."
    if request.rebuild:
        return f"{request.name} is being rebuilt already."
    if host is None or request.status not in (*guests.POWERED, Status.ERROR):
        return f"{request.name} is {request.status}, so it has no guest to rebuild."
    if reason := locks.why_not(request, "rebuilt"):
        return reason
    if request.move_id:
        return f"{request.name} has a move that is not finished. Confirm or revert that first."
    if request.preempt_at:
        return f"{request.name} is being preempted."
    if request.adopted:
        return f"{request.name} was adopted, so Moorage could not build it again as it is. Make a new request instead."
    if host.state == Provider.State.UNMANAGED:
        return "The host has no agent, so Moorage cannot reach the guest. Make a new request instead."
    if host.state == Provider.State.DOWN:
        return "The host is down."
    if drivers.driver_fact(request.kind) not in host.facts or drivers.lacks_feature(host.facts, request.kind, REBUILD):
        return "The host's agent cannot rebuild a guest. An admin must upgrade it."
    return None


def why_not_just_now(ledger: Ledger, request: Request) -> str | None:
    if abilities.is_inherited(request):
        return "The guest was started before its host had an agent, and an agent touches only its own."
    if unknown_guests.has_copy(request):
        return unknown_guests.HAS_COPY
    if Agent.objects.filter(host_id=request.host_id, compared_revision__lt=ledger.doubted_revision).exists():
        return "The ledger was restored, and the host has not said yet what it runs."
    action = guests.pending_action(request, Guest.objects.filter(request=request).first())
    if action and not reviews.is_held(ledger, Order.POWER, request):
        return f"{request.name} is still waiting to {action}."
    return None
