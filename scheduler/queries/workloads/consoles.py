"""Who may open a guest's interactive console, and which consoles are open."""

from collections.abc import Container
from dataclasses import replace
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from scheduler.actors import Actor
from scheduler.agent.protocol import ConsoleCall
from scheduler.models import ConsoleSession, Provider, Request, Status
from scheduler.queries.fleet import abilities

MEMBERS_ONLY = "Only a member of the project may open the console."
GONE = "The request no longer exists."


def may_watch(actor: Actor, request: Request) -> bool:
    return replace(actor, read_only=False).may_write_in(request.project_id)


def socket_path(request: Request) -> str:
    return f"/ws/requests/{request.id}/console/"


def why_not(actor: Actor, request: Request) -> str | None:
    """A sentence that names no host, or None if the console can be opened now."""
    host = request.host
    if not may_watch(actor, request):
        return MEMBERS_ONLY
    if actor.read_only and request.kind == Request.Kind.CONTAINER:
        return "A read-only token cannot start a shell in a container."
    if host is None or request.status != Status.RUNNING:
        return f"{request.name} is {request.status}, and only a running guest has a console."
    if host.state == Provider.State.UNMANAGED:
        return "The host has no agent, so Moorage cannot reach the guest."
    if host.state == Provider.State.DOWN:
        return "The host is down."
    if abilities.is_inherited(request):
        return "The guest was started before its host had an agent, and an agent touches only its own."
    ability = abilities.ability(host, request.kind)
    if ability is None or "console" not in ability.features:
        return "The host's agent has no interactive console. Ask an admin to upgrade it."
    return None


def why_over(actor: Actor, session: ConsoleSession) -> str | None:
    """For a console that is open."""
    request = Request.objects.select_related("host").filter(id=session.request_id).first()
    if request is None:
        return GONE
    if request.status == Status.RUNNING and (request.host_id, request.attempt) != (session.host_id, session.attempt):
        return f"{request.name} has been moved or rebuilt. Open its console again."
    return why_not(actor, request)


def alive() -> QuerySet[ConsoleSession]:
    return ConsoleSession.objects.filter(alive_until__gt=timezone.now())


def waiting_for(host_id: UUID, assigned: Container[UUID]) -> list[ConsoleCall]:
    """A guest that is in doubt is not assigned, and may not be the one that the viewer means."""
    waiting = alive().filter(host_id=host_id, answered=False)
    found = waiting.values_list("id", "request_id", "request__kind", "request__project__name")
    return [
        ConsoleCall(id=id, guest=guest, kind=kind, project=project)
        for id, guest, kind, project in found
        if guest in assigned
    ]
