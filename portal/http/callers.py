"""Whose share of the threads a call uses: its user's, whichever token or session it carries.

This only sorts calls into queues. Each route still checks the credential itself.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, NamedTuple

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.db import Error, close_old_connections
from django.http import parse_cookie

from portal.accounts import identity, keystone
from portal.http.fair_queue import FairQueue
from scheduler.digests import digest

MAX_REMEMBERED = 50_000
LOOK_UP_THREADS = 2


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
        self._under_way: dict[str, asyncio.Task[Hashable | None]] = {}
        # Threads of their own, so that a user's first call does not wait behind other people's slow ones.
        self._queue, self._threads = FairQueue(LOOK_UP_THREADS), ThreadPoolExecutor(LOOK_UP_THREADS, "look-up")

    async def of(self, credentials: Credentials, address: str | None) -> Hashable | None:
        if not any(credentials):
            return None
        key = digest(repr(credentials))
        if key in self._known:
            self._known.move_to_end(key)
            return self._known[key]
        if key not in self._under_way:
            self._under_way[key] = asyncio.create_task(self._find(key, credentials, address))
        return await asyncio.shield(self._under_way[key])

    def forget(self, credentials: Credentials) -> None:
        self._known.pop(digest(repr(credentials)), None)

    async def _find(self, key: str, credentials: Credentials, address: str | None) -> Hashable | None:
        try:
            async with self._queue.take(address):
                owner = await asyncio.get_running_loop().run_in_executor(self._threads, look_up, credentials)
        finally:
            del self._under_way[key]
        if owner:
            self._known[key] = owner
            if len(self._known) > MAX_REMEMBERED:
                self._known.popitem(last=False)
        return owner


def look_up(credentials: Credentials) -> Hashable | None:
    """The owner of the first credential that has one. It reads the database, so it needs a thread."""
    try:
        close_old_connections()
        for secret in filter(None, (credentials.bearer, credentials.auth_token)):
            if actor := identity.of_token(secret):
                return str(actor.user_id or actor.host_id or actor.name)
            if holder := keystone.already_validated(secret):
                return holder.name
        return import_module(settings.SESSION_ENGINE).SessionStore(credentials.session).get(SESSION_KEY)
    except Error:
        # The route meets the same error, and answers it in its own format.
        return None
