from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.errors import Forbidden
from scheduler.models import JoinToken
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters


class JoinTokenView(TypedDict):
    id: UUID
    name: str
    expires_at: datetime
    uses: int
    max_uses: int | None
    usable: bool
    host: str | None
    adopt_unmanaged: bool
    aggregates: list[str]
    created_at: datetime


Filters = NamedFilters


def visible(actor: Actor) -> QuerySet[JoinToken]:
    if not actor.is_admin:
        raise Forbidden("Only an admin may see join tokens.")
    return JoinToken.objects.select_related("host").prefetch_related("aggregates")


def find(actor: Actor, reference: str) -> JoinToken:
    return lookup.find(visible(actor), reference, "join token")


def why_unusable(token: JoinToken) -> str | None:
    if token.expires_at <= timezone.now():
        return "The join token has expired."
    if token.max_uses is not None and token.uses >= token.max_uses:
        return "The join token has been used up."
    return None


def describe(actor: Actor, tokens: Sequence[JoinToken]) -> list[JoinTokenView]:
    return [
        JoinTokenView(
            id=token.id,
            name=token.name,
            expires_at=token.expires_at,
            uses=token.uses,
            max_uses=token.max_uses,
            usable=why_unusable(token) is None,
            host=token.host.name if token.host else None,
            adopt_unmanaged=token.adopt_unmanaged,
            aggregates=sorted(aggregate.name for aggregate in token.aggregates.all()),
            created_at=token.created_at,
        )
        for token in tokens
    ]
