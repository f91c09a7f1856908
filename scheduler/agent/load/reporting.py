"""Measures a host at intervals, and sends each report by whichever line is up."""

import asyncio
import logging
import random
from contextlib import suppress

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import WebSocketException

from scheduler.agent.client import Client, Refused, Unreachable
from scheduler.agent.load.meters import Meter

log = logging.getLogger(__name__)


class LoadReporter:
    def __init__(self, meter: Meter, client: Client, seconds: float) -> None:
        self.meter, self.client, self.seconds = meter, client, seconds
        self.socket: ClientConnection | None = None
        """The event stream while it is open. A frame costs the server far less than a call."""

    async def run(self) -> None:
        # Agents that start together then report at different times.
        await asyncio.sleep(self.seconds * random.random())
        while True:
            try:
                await self._report()
            except Exception:
                log.exception("Cannot measure the host's load.")
            await asyncio.sleep(self.seconds)

    async def _report(self) -> None:
        if report := await asyncio.to_thread(self.meter.read):
            # The next report replaces one that is lost, or that an older server has no route for.
            with suppress(OSError, WebSocketException, Unreachable, Refused):
                if self.socket:
                    await self.socket.send(report.model_dump_json(exclude_none=True))
                else:
                    await asyncio.to_thread(self.client.report_load, report)
