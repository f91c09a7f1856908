"""The cores that a server uses for 2,000 hosts of 20 guests, with heartbeats alone and then with reports of load."""

import asyncio
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

from websockets.asyncio.client import connect

from benchmarks import fleets, measuring
from scheduler.agent.load.messages import REPORT_SECONDS, HostUse, LoadReport, Use
from scheduler.agent.protocol import HEARTBEAT_FRAME
from tests import parts
from tests.installation import Installation

HOSTS, GUESTS, HEARTBEAT_SECONDS = 2000, 20, 15


def credential(host_id: str) -> str:
    return f"moorage_host_{host_id:_<43}"


def frame(host_id: str) -> str:
    rng = random.Random(host_id)
    guests = {
        fleets.new_id(rng): Use(cpus=round(random.random(), 3), memory_mb=2000, cpu_pressure=0.01)
        for _ in range(GUESTS)
    }
    host = HostUse(cpus=rng.uniform(20, 100), memory_mb=50_000, cpu_pressure=0.01, total_cpus=128)
    return LoadReport(host=host, guests=guests).model_dump_json(exclude_none=True)


@dataclass
class Streams:
    """Stands in for the agents: it sends what theirs do on the event stream."""

    port: int
    reporting: bool = False
    opened: int = 0

    async def keep(self, host_id: str, opening: asyncio.Semaphore) -> None:
        url, headers = f"ws://127.0.0.1:{self.port}/ws/events/", {"Authorization": f"Bearer {credential(host_id)}"}
        async with opening:
            socket = await connect(url, additional_headers=headers, proxy=None, ping_interval=None, open_timeout=None)
        self.opened += 1
        report, beats = frame(host_id), random.randrange(100)
        await asyncio.sleep(HEARTBEAT_SECONDS * random.random())
        while True:
            await socket.send(HEARTBEAT_FRAME)
            await socket.ping()
            if self.reporting and (beats := beats + 1) % (REPORT_SECONDS // HEARTBEAT_SECONDS) == 0:
                await socket.send(report)
            await asyncio.sleep(HEARTBEAT_SECONDS)


async def watch(moorage: Installation, host_ids: list[str], groups: dict[str, list[int]]) -> list[str]:
    streams, opening, lines = Streams(moorage.port), asyncio.Semaphore(8), []
    tasks = [asyncio.create_task(streams.keep(id, opening)) for id in host_ids]
    while streams.opened < len(host_ids):
        assert not any(task.done() and task.result() for task in tasks)
        await asyncio.sleep(1)
    # The first reports make the rows, and later ones update them.
    for streams.reporting, settling in ((False, HEARTBEAT_SECONDS), (True, REPORT_SECONDS)):
        await asyncio.sleep(settling)
        before, started = {name: measuring.cpu_seconds(pids) for name, pids in groups.items()}, time.monotonic()
        await asyncio.sleep(REPORT_SECONDS)
        elapsed = time.monotonic() - started
        cores = (
            f"{name} {(measuring.cpu_seconds(pids) - before[name]) / elapsed:.3f}" for name, pids in groups.items()
        )
        lines.append(f"{'With reports' if streams.reporting else 'Heartbeats alone'}: {', '.join(cores)}")
    assert not any(task.done() for task in tasks)
    assert moorage.api.get("load/")["measured_hosts"] == len(host_ids)
    return lines


def measure() -> Iterator[str]:
    fleet = fleets.flat(HOSTS, consumers=0)

    def in_database(step: str) -> str:
        command = [sys.executable, "-m", "benchmarks.measured_load.rows", step]
        return subprocess.run(command, env=moorage.env, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    with parts.postgres(durable=True) as postgres, measuring.moorage(postgres, fleet) as moorage:
        in_database("enrol")
        moorage.serve_apart(web=1, workers=1)
        groups = {"Moorage": [process.pid for process in moorage.processes], "PostgreSQL": [postgres.process.pid]}
        yield from asyncio.run(watch(moorage, [each.id for each in fleet], groups))
        yield in_database("hour")
