"""While a web process serves, it stores the heartbeats that it has heard, every few seconds and all in one write."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.db import close_old_connections

from scheduler.actions.fleet import heartbeats

logger = logging.getLogger(__name__)


async def lifespan(scope: Any, receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Awaitable[None]]) -> None:
    await receive()
    task = asyncio.create_task(_keep_flushing())
    await send({"type": "lifespan.startup.complete"})
    await receive()
    task.cancel()
    await send({"type": "lifespan.shutdown.complete"})


async def _keep_flushing() -> None:
    # A thread of its own, since on SQLite it waits for long writes, and sockets must not wait behind it.
    thread = ThreadPoolExecutor(1, thread_name_prefix="pulse")
    while True:
        try:
            await asyncio.get_running_loop().run_in_executor(thread, _flush)
        except Exception as error:
            logger.warning("Cannot store heartbeats, and will try again: %s", error)
        await asyncio.sleep(heartbeats.flush_seconds())


def _flush() -> None:
    close_old_connections()
    heartbeats.flush()
