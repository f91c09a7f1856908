"""The sessions of interactive consoles: their limits, and their entries in the audit log."""

from datetime import timedelta
from uuid import UUID

from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import ledger
from scheduler.actions.workloads import statuses
from scheduler.actors import Actor
from scheduler.errors import Conflict
from scheduler.models import ConsoleSession, Request
from scheduler.queries.workloads import consoles

OPEN_PER_USER, OPEN_PER_PROJECT = 10, 30
OPENED_PER_MINUTE = 60
"""By one user."""
ALIVE = timedelta(seconds=60)
_MINUTE = timedelta(minutes=1)


def begin(actor: Actor, request_id: UUID, channel: str) -> ConsoleSession:
    """The event wakes the agent, which finds the session in its work."""
    _admit(actor, request_id)  # A refusal need not take the lock.
    with ledger.write(actor) as tx:
        request = _admit(actor, request_id)
        ConsoleSession.objects.filter(alive_until__lt=tx.now - _MINUTE).delete()
        assert request.host_id and actor.user_id
        session = ConsoleSession.objects.create(
            request=request,
            host_id=request.host_id,
            attempt=request.attempt,
            user_id=actor.user_id,
            channel=channel,
            opened_at=tx.now,
            alive_until=tx.now + ALIVE,
        )
        opened = {"session": str(session.id), "read_only": actor.read_only}
        tx.audit("request", request, {}, opened, "opened console of")
        audience = {"project_id": request.project_id, "host_id": request.host_id}
        tx.emit(events.REQUEST_CONSOLE, statuses.data_of(tx, request), **audience)
    return session


def answer(actor: Actor, session_id: UUID) -> str | None:
    """Where the viewer listens. It is told once, and only to the agent of the guest's host."""
    assert actor.host_id
    session = consoles.alive().filter(id=session_id, host_id=actor.host_id)
    return (
        session.values_list("channel", flat=True).first()
        if session.filter(answered=False).update(answered=True)
        else None
    )


def keep_alive(session: ConsoleSession) -> None:
    ConsoleSession.objects.filter(id=session.id).update(alive_until=timezone.now() + ALIVE)


def end(actor: Actor, session: ConsoleSession, reason: str, bytes_typed: int) -> None:
    with ledger.write(actor) as tx:
        ConsoleSession.objects.filter(id=session.id).update(alive_until=tx.now)
        seconds = round((tx.now - session.opened_at).total_seconds())
        closed = {"session": str(session.id), "reason": reason, "seconds": seconds, "bytes_typed": bytes_typed}
        tx.audit("request", session.request, {}, closed, "closed console of")


def _admit(actor: Actor, request_id: UUID) -> Request:
    request = Request.objects.select_related("project", "host").filter(id=request_id).first()
    if request is None:
        raise Conflict(consoles.GONE, code="console_refused")
    if reason := consoles.why_not(actor, request):
        raise Conflict(reason, code="console_refused")
    assert actor.user_id
    lately = ConsoleSession.objects.filter(user_id=actor.user_id, opened_at__gt=timezone.now() - _MINUTE)
    for sessions, most, words in (
        (consoles.alive().filter(user_id=actor.user_id), OPEN_PER_USER, "You have {} consoles open. Close one first."),
        (
            consoles.alive().filter(request__project_id=request.project_id),
            OPEN_PER_PROJECT,
            "The project has {} consoles open. Close one first.",
        ),
        (lately, OPENED_PER_MINUTE, "You have opened {} consoles in the last minute. Wait a little."),
    ):
        if sessions.count() >= most:
            raise Conflict(words.format(most), code="too_many_consoles")
    return request
