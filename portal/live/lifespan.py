"""While a web process serves, it stores the heartbeats and the load that it has heard, and sends what is due."""

import asyncio
import logging
import multiprocessing
import os
import signal
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.db import close_old_connections

from portal.notices import courier
from scheduler.actions.fleet import heartbeats
from scheduler.actions.load import reports

logger = logging.getLogger(__name__)


async def run(scope: Any, receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Awaitable[None]]) -> None:
    await receive()
    tasks = [
        asyncio.create_task(_keep_flushing("heartbeats", heartbeats.flush, heartbeats.flush_seconds())),
        asyncio.create_task(_keep_flushing("load", reports.flush, reports.FLUSH_SECONDS)),
        asyncio.create_task(courier.run()),
    ]
    if supervisor := multiprocessing.parent_process():
        tasks.append(asyncio.create_task(_stop_without(supervisor.pid)))
    await send({"type": "lifespan.startup.complete"})
    await receive()
    for task in tasks:
        task.cancel()
    await send({"type": "lifespan.shutdown.complete"})


async def _stop_without(parent: int | None) -> None:
    """If that is killed, its web processes would answer with no worker, and keep the port from the next start."""
    while os.getppid() == parent:
        await asyncio.sleep(0.5)
    logger.error("The process that started this one has gone, so this one stops too.")
    signal.raise_signal(signal.SIGTERM)


async def _keep_flushing(what: str, flush: Callable[[], None], seconds: float) -> None:
    # A thread of its own, since on SQLite it waits for long writes, and sockets must not wait behind it.
    thread = ThreadPoolExecutor(1, thread_name_prefix="pulse")
    while True:
        try:
            await asyncio.get_running_loop().run_in_executor(thread, _flush, flush)
        except Exception as error:
            logger.warning("Cannot store %s, and will try again: %s", what, error)
        await asyncio.sleep(seconds)


def _flush(flush: Callable[[], None]) -> None:
    close_old_connections()
    flush()
