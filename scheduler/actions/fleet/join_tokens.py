import secrets
from datetime import timedelta
from typing import Annotated, Any

from pydantic import Field

from scheduler.actions.accounting.ledger import Write
from scheduler.agent.protocol import JOIN_PREFIX
from scheduler.digests import digest
from scheduler.errors import Invalid
from scheduler.inputs import MAX_KEYS, Amount, Input, Name, Reference, Time
from scheduler.models import Aggregate, JoinToken
from scheduler.queries import lookup
from scheduler.queries.fleet import hosts

LIFETIME = timedelta(days=1)


class NewJoinToken(Input):
    name: Name = ""
    expires_at: Time | None = None
    """A day from now, unless given."""
    max_uses: Annotated[Amount, Field(ge=1)] | None = None
    host: Reference | None = None
    """Makes the token good once, for taking over this host's record."""
    adopt_unmanaged: bool = False
    """An agent that enrols under the name of an unmanaged host takes over its record."""
    aggregates: Annotated[list[Reference], Field(max_length=MAX_KEYS)] = []
    """Hosts join these as they enrol, so they never take work outside their zone."""


def create(tx: Write, data: NewJoinToken) -> tuple[JoinToken, str]:
    """The row and its secret, which is not stored."""
    tx.actor.require_admin("make join tokens")
    if data.expires_at and data.expires_at <= tx.now:
        raise Invalid("expires_at is in the past.", field="expires_at")
    secret = JOIN_PREFIX + secrets.token_urlsafe(32)
    token = JoinToken(digest=digest(secret), expires_at=data.expires_at or tx.now + LIFETIME)
    token.name = data.name or f"join-{token.id.hex[:8]}"
    data.copy_to(token, "max_uses", "adopt_unmanaged")
    if data.host:
        token.host, token.max_uses = lookup.resolve(hosts.visible(tx.actor), data.host, "host"), 1
    lookup.require_free_name(JoinToken.objects.all(), token, "join token")
    token.save()
    token.aggregates.set(lookup.resolve_all(Aggregate.objects.all(), data.aggregates, "aggregate", "aggregates"))
    tx.announce("join_token", token, None, _audited(token))
    return token, secret


def delete(tx: Write, token: JoinToken) -> None:
    """Hosts that enrolled with it keep their own credentials."""
    tx.actor.require_admin("revoke join tokens")
    tx.announce("join_token", token, _audited(token), None)
    JoinToken.objects.filter(id=token.id).delete()


def _audited(token: JoinToken) -> dict[str, Any]:
    return {
        "name": token.name,
        "expires_at": token.expires_at,
        "max_uses": token.max_uses,
        "host": token.host.name if token.host else None,
        "adopt_unmanaged": token.adopt_unmanaged,
        "aggregates": sorted(token.aggregates.values_list("name", flat=True)),
    }
