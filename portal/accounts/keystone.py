"""Keystone tokens for the Placement API. A token is allowed to validate itself, so Moorage needs no account there."""

import logging
import ssl
import time
from datetime import datetime
from functools import cache as once

import httpx
from django.conf import settings
from django.core.cache.backends.locmem import LocMemCache
from django.utils import timezone

from portal.accounts import identity
from scheduler.actors import SERVICE, TENANT, Actor
from scheduler.errors import Unavailable

logger = logging.getLogger(__name__)
TIMEOUT_SECONDS = 5
MAX_TOKEN_LENGTH = 8192
_validated = LocMemCache("keystone", {"OPTIONS": {"MAX_ENTRIES": 20_000}})


def challenge() -> str:
    return f'Keystone uri="{settings.KEYSTONE_URL}"' if settings.KEYSTONE_URL else "Token"


def already_validated(secret: str) -> Actor | None:
    actor, until = _validated.get(identity.digest(secret), (None, 0))
    return actor if time.monotonic() < until else None


def actor_of(secret: str) -> Actor | None:
    """A service, if the token has one of the roles that are allowed in."""
    may_be_one = len(secret) <= MAX_TOKEN_LENGTH and all("!" <= character <= "~" for character in secret)
    # One of our own tokens that has ended is not for Keystone's eyes.
    if not settings.KEYSTONE_URL or not may_be_one or secret.startswith("moorage_"):
        return None
    if actor := already_validated(secret):
        return actor
    try:
        reply = _client().get(
            f"{settings.KEYSTONE_URL}/v3/auth/tokens?nocatalog",
            headers={"X-Auth-Token": secret, "X-Subject-Token": secret},
        )
        if reply.status_code in (403, 404):
            # Keystone answers a token that is merely bad with 401, so this is more likely a mistake in the set-up.
            message = "%s answered %s. Check MOORAGE_KEYSTONE_URL, and that its policy lets a token validate itself."
            logger.warning(message, reply.url, reply.status_code)
        if reply.status_code in (400, 401, 403, 404):
            return None
        token = reply.raise_for_status().json()["token"]
        actor = _actor(token)
        seconds_left = (datetime.fromisoformat(token["expires_at"]) - timezone.now()).total_seconds()
    except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
        logger.error("Keystone did not validate a token: %r", error)
        raise Unavailable("Keystone is not answering, so the token cannot be checked. Try again shortly.") from None
    seconds = min(settings.KEYSTONE_CACHE_SECONDS, seconds_left)
    # The cache's own expiry reads the wall clock, which can be set back.
    _validated.set(identity.digest(secret), (actor, time.monotonic() + seconds), seconds)
    return actor


def _actor(token: dict) -> Actor:
    roles = {role["name"].lower() for role in token.get("roles", [])}
    # The admin of one domain is no admin of the cloud.
    allowed = "domain" not in token and roles & {name.lower() for name in settings.KEYSTONE_ROLES}
    user = token["user"]
    return Actor(f"{user['name']}@{user['domain']['name']} (Keystone)"[:255], SERVICE if allowed else TENANT)


@once
def _client() -> httpx.Client:
    return httpx.Client(timeout=TIMEOUT_SECONDS, verify=ssl.create_default_context())
