"""API tokens. A token acts with its user's role, and deleting it revokes it."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from typing_extensions import TypedDict

from portal.accounts import identity, members, users
from portal.accounts.models import Token, User
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Input, Name, Reference, Time
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters, ReferenceFilter

MAX_PER_USER = 1000


class NewToken(Input):
    name: Name = "token"
    user: Reference | None = None
    """The caller, unless an admin names another."""
    read_only: bool = False
    expires_at: Time | None = None


class TokenView(TypedDict):
    id: UUID
    name: str
    user: str
    read_only: bool
    expires_at: datetime | None
    created_at: datetime


class IssuedToken(TokenView):
    token: str | None
    """Given once. A repeat by Idempotency-Key has null."""


class Filters(NamedFilters):
    user = ReferenceFilter()


def visible(actor: Actor) -> QuerySet[Token]:
    tokens = Token.objects.select_related("user")
    return tokens if actor.sees_accounts else tokens.filter(user__in=users.visible(actor))


def find(actor: Actor, reference: str) -> Token:
    return lookup.find(visible(actor), reference, "token")


def describe(actor: Actor, tokens: Sequence[Token]) -> list[TokenView]:
    return [
        TokenView(
            id=token.id,
            name=token.name,
            user=token.user.name,
            read_only=token.read_only,
            expires_at=token.expires_at,
            created_at=token.created_at,
        )
        for token in tokens
    ]


def create(tx: Write, data: NewToken, secret: str | None = None) -> tuple[Token, str]:
    user = lookup.resolve(users.visible(tx.actor), data.user or str(tx.actor.user_id), "user")
    require_own_or_admin(tx.actor, user)
    if data.expires_at and data.expires_at <= tx.now:
        raise Invalid("expires_at is in the past.", field="expires_at")
    if user.tokens.count() >= MAX_PER_USER:
        raise Conflict(f"A user can have {MAX_PER_USER:,} tokens. Revoke some first.", code="too_many")
    secret = secret or f"moorage_{secrets.token_urlsafe(32)}"
    token = Token.objects.create(
        name=data.name, user=user, digest=identity.digest(secret), read_only=data.read_only, expires_at=data.expires_at
    )
    tx.announce("token", token, None, _audited(token))
    return token, secret


def delete(tx: Write, token: Token) -> None:
    require_own_or_admin(tx.actor, token.user)
    tx.announce("token", token, _audited(token), None)
    Token.objects.filter(id=token.id).delete()
    members.access_changed(tx, token.user_id)


def require_own_or_admin(actor: Actor, user: User) -> None:
    actor.require_writable()
    if user.id != actor.user_id:
        actor.require_admin("act for another user")


def _audited(token: Token) -> dict[str, Any]:
    return {"name": token.name, "user": token.user.name, "read_only": token.read_only, "expires_at": token.expires_at}
