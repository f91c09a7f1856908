"""Tells the feed of every web process that there are new events. Its poll makes up for a lost wake-up."""

import asyncio
import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from django.conf import settings

logger = logging.getLogger(__name__)
CHANNEL = "moorage.events"
CHECK_SECONDS = 10
RETRY_SECONDS = 5

_local_listeners: list[Callable[[], object]] = []


def send() -> None:
    if settings.REDIS_URL:
        _publisher(settings.REDIS_URL).publish(CHANNEL, b"")
    for wake in list(_local_listeners):
        wake()


@cache
def _publisher(url: str) -> Any:
    from redis import Redis

    return Redis.from_url(url, **settings.REDIS_TIMEOUTS)


async def listen(due: asyncio.Event) -> None:
    """Sets `due` at each wake-up, and also once it can hear them, since a commit may have come just before."""
    if not settings.REDIS_URL:
        _local_listeners.append(wake := partial(asyncio.get_running_loop().call_soon_threadsafe, due.set))
        due.set()
        try:
            await asyncio.Future()
        finally:
            _local_listeners.remove(wake)
    from redis.asyncio import Redis

    while True:
        try:
            client = Redis.from_url(settings.REDIS_URL, health_check_interval=CHECK_SECONDS, **settings.REDIS_TIMEOUTS)
            async with client, client.pubsub() as subscription:
                await subscription.subscribe(CHANNEL)
                while True:
                    # Redis confirms each subscription, also after it was away, with a message of its own.
                    if await subscription.get_message(timeout=CHECK_SECONDS):
                        due.set()
        except Exception as error:
            logger.warning("Redis is away, so events are polled: %s", error)
            await asyncio.sleep(RETRY_SECONDS)
