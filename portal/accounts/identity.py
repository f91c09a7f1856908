"""From a credential to an Actor. It is read afresh on every call, so a revocation takes effect at once."""

from dataclasses import replace

from django.utils import timezone

from portal.accounts import passes
from portal.accounts.models import Membership, Token, User
from scheduler.actors import Actor
from scheduler.agent.protocol import CREDENTIAL_PREFIX
from scheduler.db.prepared import Prepared
from scheduler.digests import digest
from scheduler.queries.fleet import agents

_HOLDER = Prepared(
    lambda stored: Token.objects.filter(digest=stored, user__is_active=True).values_list(
        *("user__name", "user__role", "user_id", "read_only", "expires_at"),
        *("user__memberships__project_id", "user__memberships__role"),
    ),
    "digest",
)


def of_user(user: User) -> Actor:
    projects = dict(Membership.objects.filter(user=user).values_list("project_id", "role"))
    return Actor(user.name, user.role, user.id, projects)


def of_pass(held: passes.Pass) -> Actor:
    return replace(of_user(held.user), read_only=bool(held.source and held.source.read_only))


def of_token(secret: str) -> Actor | None:
    if held := passes.read(secret):
        return of_pass(held)
    if secret.startswith(CREDENTIAL_PREFIX):
        return agents.actor_for(secret)
    rows = _HOLDER(digest(secret))
    if not rows:
        return None
    name, role, user_id, read_only, expires_at, *_ = rows[0]
    if expires_at and expires_at <= timezone.now():
        return None
    return Actor(name, role, user_id, {row[-2]: row[-1] for row in rows if row[-2]}, read_only)


def bearer_secret(authorization: str) -> str | None:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None
