"""Whose share of the threads a call uses: its user's, whichever token or session it carries.

This only sorts calls into queues. Each route still checks the credential itself.
"""

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.db import Error, close_old_connections
from django.http import parse_cookie

from portal.accounts import identity, keystone
from scheduler.digests import digest

MAX_REMEMBERED = 50_000


class Credentials(NamedTuple):
    bearer: str | None
    auth_token: str | None
    session: str | None

    @classmethod
    def of(cls, environ: Mapping[str, Any]) -> "Credentials":
        """From the environ and not the raw headers, so that every spelling is read as the routes read it."""
        return cls(
            identity.bearer_secret(environ.get("HTTP_AUTHORIZATION", "")),
            environ.get("HTTP_X_AUTH_TOKEN"),
            parse_cookie(environ.get("HTTP_COOKIE", "")).get(settings.SESSION_COOKIE_NAME),
        )


class Owners:
    """A credential never changes hands, so its owner is looked up once. Used on the event loop alone."""

    def __init__(self) -> None:
        self._known: OrderedDict[str, Hashable] = OrderedDict()

    def get(self, credentials: Credentials) -> Hashable | None:
        key = digest(repr(credentials))
        if key in self._known:
            self._known.move_to_end(key)
        return self._known.get(key)

    def remember(self, credentials: Credentials, owner: Hashable) -> None:
        self._known[digest(repr(credentials))] = owner
        if len(self._known) > MAX_REMEMBERED:
            self._known.popitem(last=False)

    def forget(self, credentials: Credentials) -> None:
        self._known.pop(digest(repr(credentials)), None)


def look_up(credentials: Credentials) -> Hashable | None:
    """The owner of the first credential that has one. It reads the database, so it needs a thread."""
    try:
        close_old_connections()
        for secret in filter(None, (credentials.bearer, credentials.auth_token)):
            if actor := identity.of_token(secret) or keystone.already_validated(secret):
                return str(actor.user_id or actor.host_id or actor.name)
        return import_module(settings.SESSION_ENGINE).SessionStore(credentials.session).get(SESSION_KEY)
    except Error:
        # The route meets the same error, and answers it in its own format.
        return None
