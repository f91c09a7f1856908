"""What the benchmarks share: a light HTTP client, figures, and a loaded Moorage."""

import http.client
import os
import pickle
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import orjson
import psutil

from benchmarks.fleets import Provider
from tests import parts
from tests.installation import Installation


class Failed(RuntimeError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Http:
    """Light, since it shares the cores with what it measures. Only the exchange is timed, not parsing the reply."""

    def __init__(self, url: str, token: str, timeout: float = 300) -> None:
        self.prefix = urlsplit(url).path
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=timeout)
        self.headers = {
            "Authorization": f"Bearer {token}",
            "X-Auth-Token": token,
            "OpenStack-API-Version": "placement 1.39",
            "Content-Type": "application/json",
        }
        self.seconds = 0.0

    def call(self, method: str, path: str, body: Any = None) -> Any:
        content = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
        started = time.perf_counter()
        self.connection.request(method, self.prefix + path, content, self.headers)
        response = self.connection.getresponse()
        reply = response.read()
        self.seconds = time.perf_counter() - started
        if response.status >= 300:
            raise Failed(f"{method} {path}: {response.status} {reply[:300]!r}", response.status)
        return orjson.loads(reply) if reply else None


@dataclass
class Figure:
    """Seconds per operation, or for a rate the operations per second with their latencies."""

    samples: list[float]
    per_second: float | None = None

    @classmethod
    def pooled(cls, turns: list["Figure"]) -> "Figure":
        rates = [each.per_second for each in turns if each.per_second is not None]
        return cls([sample for each in turns for sample in each.samples], statistics.mean(rates) if rates else None)

    @property
    def cost(self) -> float:
        return 1 / self.per_second if self.per_second else statistics.median(self.samples)

    def __str__(self) -> str:
        p99 = sorted(self.samples)[int(0.99 * len(self.samples))]
        main = f"{_rounded(self.per_second)}/s" if self.per_second else f"{_rounded(1000 * self.cost)} ms"
        return f"{main} (p99 {_rounded(1000 * p99)} ms)"


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 20 else f"{number:.2g}" if number < 1 else f"{number:.1f}"


def repeat(measure: Callable[[], float], seconds: float, warm_up: int = 4, least: int = 5) -> Figure:
    for _ in range(warm_up):
        measure()
    samples, deadline = [], time.monotonic() + seconds
    while len(samples) < least or time.monotonic() < deadline:
        samples.append(measure())
    return Figure(samples)


def family(pid: int) -> list[psutil.Process]:
    return [process := psutil.Process(pid), *process.children(recursive=True)]


def megabytes(pids: list[int]) -> float:
    """Proportional set size, so that pages which processes share count once."""
    return sum(process.memory_full_info().pss for pid in pids for process in family(pid)) / 2**20


def cpu_seconds(pids: list[int]) -> float:
    seconds = 0.0
    for process in (each for pid in pids for each in family(pid)):
        with suppress(psutil.NoSuchProcess):  # PostgreSQL's helpers come and go.
            seconds += sum(process.cpu_times()[:2])
    return seconds


def await_idle(processes: list[subprocess.Popen]) -> None:
    """A process that is still starting would take a core from what is measured."""
    pids, before = [process.pid for process in processes], -1.0
    while (now := cpu_seconds(pids)) - before > 0.1:
        before = now
        time.sleep(0.5)


def machine() -> str:
    load = os.getloadavg()[0]
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, load average {load:.1f}"


@contextmanager
def moorage(postgres: parts.Postgres | None, fleet: list[Provider]) -> Iterator[Installation]:
    """On PostgreSQL and Redis, or with None embedded. The fleet is stored, and nothing runs yet."""
    with ExitStack() as running:
        folder, settings = running.enter_context(tempfile.TemporaryDirectory()), {}
        if postgres:
            settings = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": running.enter_context(parts.redis()).url}
        installation = running.enter_context(Installation(folder, **settings))
        installation.run("token", "admin").check_returncode()
        loader = [sys.executable, "-m", "benchmarks.load_fleet"]
        subprocess.run(loader, input=pickle.dumps(fleet), env=installation.env, check=True)
        yield installation
