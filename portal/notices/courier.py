"""Runs in every web process, so that it works while no worker does, and keeps none waiting.

Each webhook and each user has a task of its own, and only those wait on the network. One thread does the database work.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from django.db import close_old_connections

from portal.notices import collector, deliveries, messages

logger = logging.getLogger(__name__)
POLL_SECONDS = 1.0
WATCH_SECONDS = 10
AT_ONCE = {deliveries: 500, messages: 16}


async def run() -> None:
    loop, database = asyncio.get_running_loop(), ThreadPoolExecutor(1, "courier")
    failing = set[object]()  # An outage is logged once, and not every second.
    # Threads are made only as needed: one for each lookup or e-mail under way.
    loop.set_default_executor(ThreadPoolExecutor(sum(AT_ONCE.values()) + 8, "waiting"))

    async def stored(work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            result = await loop.run_in_executor(database, _on_a_live_connection, work, *arguments)
        except Exception as error:
            if work not in failing:
                logger.warning("Notices and webhooks wait, and will be tried again: %s", error)
            failing.add(work)
            return None
        failing.discard(work)
        return result

    async def keep(work: Callable[[], Any], seconds: float) -> None:
        while True:
            if not await stored(work):
                await asyncio.sleep(seconds)

    async def carry(kind: Any) -> None:
        under_way, more = set[asyncio.Task](), asyncio.Event()

        async def one(item: Any) -> None:
            try:
                await kind.send(item)
            except Exception:
                logger.exception("A message failed, and is tried again once its claim has lapsed")
                return
            await stored(kind.finish, item)
            if kind is messages or item.attempts:
                more.set()

        async with asyncio.TaskGroup() as group:
            while True:
                more.clear()
                for item in await stored(kind.take_due, AT_ONCE[kind] - len(under_way)) or ():
                    under_way.add(task := group.create_task(one(item)))
                    task.add_done_callback(under_way.discard)
                with suppress(TimeoutError):
                    await asyncio.wait_for(more.wait(), POLL_SECONDS)

    await asyncio.gather(
        keep(collector.collect, POLL_SECONDS), keep(collector.watch_scheduler, WATCH_SECONDS), *map(carry, AT_ONCE)
    )


def _on_a_live_connection(work: Callable[..., Any], *arguments: Any) -> Any:
    close_old_connections()
    return work(*arguments)
