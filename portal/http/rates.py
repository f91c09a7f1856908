"""A tenant user's calls per minute, on every way in. With Redis, all web processes keep one count."""

import logging
import math
import threading
import time
from typing import Any

from cachetools import cached
from django.conf import settings

from portal.http import pacing
from portal.http.fair_queue import TooManyCalls
from scheduler.actors import TENANT, Actor

logger = logging.getLogger(__name__)
REDIS_TIMEOUT_SECONDS = 0.25
REDIS_PAUSE_SECONDS = 10


class RateExceeded(TooManyCalls):
    def __init__(self) -> None:
        limit, wait = settings.TENANT_CALLS_PER_MINUTE, math.ceil(60 - time.time() % 60)
        super().__init__(f"You have made your {limit:,} calls for this minute. Try again in {wait} seconds.")
        self.headers = {"Retry-After": str(wait)}


class Counter:
    """While Redis is away, each process counts by itself."""

    def __init__(self, redis_url: str) -> None:
        # It is slow to load, and only web processes that serve tenants need it.
        from limits.storage import MemoryStorage, RedisStorage

        timeouts: dict[str, Any] = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), REDIS_TIMEOUT_SECONDS)
        self._own, self._own_lock = MemoryStorage(), threading.Lock()
        self._shared = RedisStorage(redis_url, **timeouts) if redis_url else None
        self._paused_until = 0.0

    def add(self, key: str) -> int:
        if self._shared and time.monotonic() >= self._paused_until:
            try:
                return self._shared.incr(key, 60)
            except self._shared.base_exceptions as error:
                logger.warning("Each process counts calls by itself until Redis is back: %s", error)
                self._paused_until = time.monotonic() + REDIS_PAUSE_SECONDS
        # MemoryStorage reads the count back outside its own lock.
        with self._own_lock:
            return self._own.incr(key, 60)


# `limits` takes a module that another thread is still importing for one of version 0, so only one thread makes it.
_counter = cached({}, condition=threading.Condition())(Counter)


def count_call(actor: Actor) -> None:
    if actor.role != TENANT:
        return
    pacing.charge_to(actor)
    # With the minute in the key, a clock that is set back cannot stretch the window.
    key = f"calls:{actor.user_id or actor.name}:{int(time.time() // 60)}"
    if _counter(settings.REDIS_URL).add(key) > settings.TENANT_CALLS_PER_MINUTE:
        raise RateExceeded
