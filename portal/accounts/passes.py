"""The short-lived tokens that the identity API issues. They are signed and not stored, so a login writes nothing."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

from django.core import signing
from django.utils import timezone

from portal.accounts.models import Token, User
from scheduler.digests import digest

PREFIX = "moorage_pass_"
LIFE = timedelta(hours=1)
MAX_LENGTH = 1000
_SALT = "identity"


@dataclass(frozen=True)
class Pass:
    user: User
    source: Token | None
    """The API token that it was issued for, and ends with. One for a password ends when that changes."""
    project_id: UUID | None
    expires_at: datetime

    def secret(self) -> str:
        facts = [self.user.id.hex, _hex(self.source.id if self.source else None), _hex(self.project_id)]
        facts.append("" if self.source else _login_of(self.user))
        return PREFIX + signing.Signer(salt=_SALT).sign_object([*facts, int(self.expires_at.timestamp())])


def new(user: User, source: Token | None) -> Pass:
    ends = filter(None, [timezone.now() + LIFE, source.expires_at if source else None])
    return Pass(user, source, None, min(ends).replace(microsecond=0))


def read(secret: str) -> Pass | None:
    if not secret.startswith(PREFIX) or len(secret) > MAX_LENGTH:
        return None
    try:
        user_id, token_id, project_id, login, end = signing.Signer(salt=_SALT).unsign_object(secret[len(PREFIX) :])
    except signing.BadSignature:
        return None
    user, expires_at = User.objects.filter(id=user_id, is_active=True).first(), datetime.fromtimestamp(end, UTC)
    if user is None or expires_at <= timezone.now():
        return None
    source = user.tokens.filter(id=token_id).first() if token_id else None
    if source is None and login != _login_of(user):
        return None
    return Pass(user, source, UUID(project_id) if project_id else None, expires_at)


def _hex(id: UUID | None) -> str:
    return id.hex if id else ""


def _login_of(user: User) -> str:
    return digest(user.get_session_auth_hash())[:16]
