"""Which guests a failover restarts."""

from scheduler.models import Provider, Request, Status
from scheduler.queries.moves import legs


def has_local_disk(request: Request) -> bool:
    """An image is copied, and a container's files are written, to the host also when no disk is claimed."""
    if request.root_pool_id:
        return False
    return bool(request.resources.get(legs.DISK) or request.image_id or request.adopted or request.kind != "vm")


def why_not_restarted(request: Request) -> str | None:
    """As far as its owner's choices go."""
    if not request.ha:
        return "It does not have ha set."
    if has_local_disk(request) and not request.ha_rebuild:
        return "Its disk is on its host and would be lost, and it does not have ha_rebuild set."
    return None


def why_unwatched(host: Provider) -> str | None:
    if host.state == Provider.State.UNMANAGED:
        return "Its host has no agent, so Moorage would not notice a failure or a crash."
    return None


def why_unprotected(request: Request) -> str | None:
    """What its owner may be told."""
    return why_not_restarted(request) or (why_unwatched(request.host) if request.host else None)


def why_left(request: Request) -> str | None:
    """Why a failover would leave it on its host as things are now. In words that name no host."""
    if reason := why_not_restarted(request):
        return reason
    if request.status == Status.REQUESTED_DELETE or request.preempt_at:
        return "It is being deleted or preempted."
    if request.status == Status.ERROR:
        return "It was in error before its host failed."
    guest = getattr(request, "guest", None)
    if request.status == Status.STOPPED and has_local_disk(request) and not (guest and guest.restart_at):
        return "It is stopped, so its disk is not given up for it."
    return None
