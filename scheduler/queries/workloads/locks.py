"""A lock keeps people from mistakes. It does not bind the clock or the scheduler."""

from scheduler.errors import Conflict
from scheduler.models import Request


def why_not(request: Request, done: str) -> str | None:
    return f"{request.name} is locked, so it cannot be {done}. Unlock it first." if request.locked else None


def require_unlocked(request: Request, done: str) -> None:
    if reason := why_not(request, done):
        raise Conflict(reason, code="request_locked")
