"""Who holds a websocket: a bearer token, or a browser session from one of our own pages."""

from importlib import import_module
from types import SimpleNamespace
from typing import Any

from channels.db import database_sync_to_async
from django.conf import settings
from django.contrib.auth import get_user
from django.http import parse_cookie
from django.http.request import split_domain_port, validate_host

from portal.accounts import identity
from portal.accounts.models import User
from scheduler.actors import Actor


def _headers(scope: dict[str, Any]) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}


def cookies(scope: dict[str, Any]) -> dict[str, str]:
    return parse_cookie(_headers(scope).get("cookie", ""))


def from_our_origin(scope: dict[str, Any]) -> bool:
    """Browsers always send an Origin, so a caller with none is a program and cannot be acting for another site."""
    headers = _headers(scope)
    origin, host = headers.get("origin"), headers.get("host", "")
    if origin is None or origin in settings.CSRF_TRUSTED_ORIGINS:
        return True
    return origin.partition("://")[2] == host and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


@database_sync_to_async
def actor_of(scope: dict[str, Any]) -> Actor | None:
    headers = _headers(scope)
    if (secret := identity.bearer_secret(headers.get("authorization", ""))) is not None:
        return identity.of_token(secret)
    session_key = cookies(scope).get(settings.SESSION_COOKIE_NAME)
    carrier: Any = SimpleNamespace(session=import_module(settings.SESSION_ENGINE).SessionStore(session_key))
    user = get_user(carrier)
    return identity.of_user(user) if isinstance(user, User) else None
