"""Grants many calls' first claims in one write, which is most of what a busy scheduler sends.

This only saves time. A call that it does not grant is served in the usual way, and gets its verdict there.
"""

import logging
import re
from collections.abc import Sequence

from django.db import close_old_connections
from django.http import HttpRequest, HttpResponse

from portal.http import outages, writes
from portal.http.protocols import as_refusal, empty
from portal.http.replies import REQUEST_ID, Environ, Reply
from portal.placement import allocations, front, handler
from portal.placement.calls import Call
from scheduler.actions.placement.allocations import grant_new
from scheduler.actors import Actor
from scheduler.errors import Refusal
from scheduler.placement_contents import ConsumerUpdate

logger = logging.getLogger(__name__)
_PATH = re.compile(f"{handler.PREFIX}allocations/([^/]+)")
_UPDATE = "moorage.update"


def token_of(environ: Environ) -> str | None:
    """Calls with the same token can be granted together. None for a call that is no small claim."""
    is_claim = environ["REQUEST_METHOD"] == "PUT" and _PATH.fullmatch(environ["PATH_INFO"])
    return environ.get("HTTP_X_AUTH_TOKEN") if is_claim and not writes.is_large(environ) else None


def grant(calls: Sequence[Environ]) -> list[Reply | None]:
    close_old_connections()
    try:
        # The token is read after every one of these calls has come, so a revocation still takes effect at once.
        actor = front.caller_of(calls[0])
        actor.require_writable()
        prepare = handler.guarded(lambda request: _prepare(request, actor))
        replies = list(map(prepare, calls))
        granted = _grant(actor, [call.get(_UPDATE) for call in calls])
    except outages.AWAY as error:
        # The commit may have got through, so the calls must not be made again.
        raise as_refusal(error, calls[0][REQUEST_ID]) from None
    except Refusal:
        granted = set()
    except Exception:
        logger.exception("Claims could not be granted together, so each is tried alone")
        granted = set()
    for call in calls:
        call["wsgi.input"].seek(0)
    return [replies[index] if index in granted else None for index in range(len(calls))]


def _prepare(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Notes what the call asks for, and gives the reply that it gets if that is granted."""
    try:
        call = Call(request, actor, front.version_of(request), "")
        request.META[_UPDATE] = allocations.update_of(call, request.path_info.rpartition("/")[2])
    except Refusal:
        return empty(400)
    return front.labelled(empty(), call.version, request.META[REQUEST_ID])


def _grant(actor: Actor, updates: Sequence[ConsumerUpdate | None]) -> set[int]:
    asked = {index: update for index, update in enumerate(updates) if update and update.may_be_first}
    if not asked:
        return set()
    verdicts = grant_new(actor, list(asked.values()))
    return {index for index, granted in zip(asked, verdicts, strict=True) if granted}
