"""Keystone tokens for the OpenStack APIs. A token may validate itself, so Moorage needs no account there."""

import logging
import ssl
import time
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Holder:
    name: str
    user_id: str
    roles: frozenset[str]
    project_id: str
    project_name: str
    """Only in the default domain, since the admin of another could give a project any name."""

    @property
    def trusted_roles(self) -> frozenset[str]:
        return self.roles & {name.lower() for name in settings.KEYSTONE_ROLES}


def challenge() -> str:
    return f'Keystone uri="{settings.KEYSTONE_URL}"' if settings.KEYSTONE_URL else "Token"


def already_validated(secret: str) -> Holder | None:
    holder, until = _validated.get(identity.digest(secret), (None, 0))
    return holder if time.monotonic() < until else None


def actor_of(secret: str) -> Actor | None:
    """For Placement: a service, if the token has one of the roles that are allowed in."""
    holder = holder_of(secret)
    return Actor(holder.name, SERVICE if holder.trusted_roles else TENANT) if holder else None


def holder_of(secret: str) -> Holder | None:
    may_be_one = len(secret) <= MAX_TOKEN_LENGTH and all("!" <= character <= "~" for character in secret)
    # One of our own tokens that has ended is not for Keystone's eyes.
    if not settings.KEYSTONE_URL or not may_be_one or secret.startswith("moorage_"):
        return None
    if holder := already_validated(secret):
        return holder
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
        holder = _holder(token)
        seconds_left = (datetime.fromisoformat(token["expires_at"]) - timezone.now()).total_seconds()
    except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
        logger.error("Keystone did not validate a token: %r", error)
        raise Unavailable("Keystone is not answering, so the token cannot be checked. Try again shortly.") from None
    seconds = min(settings.KEYSTONE_CACHE_SECONDS, seconds_left)
    # The cache's own expiry reads the wall clock, which can be set back.
    _validated.set(identity.digest(secret), (holder, time.monotonic() + seconds), seconds)
    return holder


def _holder(token: dict) -> Holder:
    user, project = token["user"], token.get("project", {})
    return Holder(
        name=f"{user['name']}@{user['domain']['name']} (Keystone)"[:255],
        user_id=user.get("id", ""),
        # The admin of one domain is no admin of the cloud.
        roles=frozenset() if "domain" in token else frozenset(role["name"].lower() for role in token.get("roles", [])),
        project_id=project.get("id", ""),
        project_name=project.get("name", "") if project.get("domain", {}).get("id") == "default" else "",
    )


@once
def _client() -> httpx.Client:
    return httpx.Client(timeout=TIMEOUT_SECONDS, verify=ssl.create_default_context())
