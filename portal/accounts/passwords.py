"""Changing your own password. An admin sets another user's through `users.update`."""

from dataclasses import dataclass
from typing import Annotated, Any

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth import authenticate
from django.http import HttpRequest
from pydantic import StringConstraints

from portal.accounts import users
from portal.accounts.models import User
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import Conflict, Invalid, Refusal
from scheduler.inputs import Input

LOCKOUT_SECONDS = int(settings.AXES_COOLOFF_TIME.total_seconds())
LOCKED_OUT = f"Too many wrong passwords. Try again in {LOCKOUT_SECONDS // 60} minutes."


class LockedOut(Refusal):
    status = 429
    code = "locked_out"


class PasswordChange(Input):
    current: Annotated[str, StringConstraints(max_length=1024)]
    new: users.HashedPassword


@dataclass(frozen=True)
class VerifiedChange:
    old_hash: str
    new_hash: str


def user_with(request: HttpRequest, name: str, password: str, field: str | None = None) -> User | None:
    """A wrong password counts towards the same limit as at login."""
    user: Any = authenticate(request, username=name, password=password)
    if getattr(request, "axes_locked_out", False):
        # The caller shows this refusal, in place of the login page that the middleware would.
        request.axes_locked_out = False  # type: ignore[attr-defined]
        raise LockedOut(LOCKED_OUT, field=field)
    return user


def require_current(request: HttpRequest, actor: Actor, password: str, field: str) -> User:
    user = user_with(request, actor.name, password, field) if actor.user_id else None
    if not user:
        raise Invalid("This is not your current password.", field=field)
    return user


def verify(request: HttpRequest, actor: Actor, data: PasswordChange) -> VerifiedChange:
    """Slow on purpose, so call it before the write."""
    return VerifiedChange(require_current(request, actor, data.current, "current").password, data.new)


def change(tx: Write, verified: VerifiedChange) -> None:
    tx.actor.require_writable()
    user = users.visible(tx.actor).filter(id=str(tx.actor.user_id), password=verified.old_hash).first()
    if user is None:
        raise Conflict("Your password was changed a moment ago.", field="current")
    User.objects.filter(id=user.id).update(password=verified.new_hash)
    AccessAttempt.objects.filter(username=user.name).delete()
    tx.announce("user", user, {}, {"password": "changed"})
