"""Where writes top out: a backlog of 10,000 on 10,000 hosts, and single claims from 64 clients.

In the model a rate is the least of three, each for one item: cores / CPU time, 1 / time under the lock, and 1 / the
worker's CPU time. Those times are measured on two cores, and the model is checked with every process kept to one.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import psutil
import psycopg

from benchmarks import fleets, measuring
from benchmarks.measuring import Http
from benchmarks.peers import workloads
from tests import parts
from tests.installation import Installation

BACKLOG = 10_000
IS_LOCKED = """
    SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'scheduler_ledger'::regclass AND mode = 'RowShareLock')
"""
IS_QUEUED = "SELECT EXISTS (SELECT FROM scheduler_request WHERE status = 'REQUESTED_NEW')"


@dataclass
class Run:
    per_second: float
    cpu_seconds: float
    """For one item, of the whole machine."""
    worker_seconds: float
    """Of that, the workers' own. One worker's Python can use only one core."""
    locked: float
    """The share of the time."""

    def modelled(self, cores: int) -> float:
        return 1 / max(self.cpu_seconds / cores, self.locked / self.per_second, self.worker_seconds)

    def __str__(self) -> str:
        cpu = f"{self.cpu_seconds * 1000:.2f} ms of CPU each ({self.worker_seconds * 1000:.2f} in workers)"
        return f"{self.per_second:,.0f}/s, {cpu}, lock held {self.locked:.0%}"


def measure(postgres: parts.Postgres) -> Iterator[str]:
    fleet = fleets.flat(10_000)
    with measuring.moorage(postgres, fleet) as moorage:
        moorage.serve_apart(web=2, workers=0)
        workers = [_new_worker(moorage)]
        connect = partial(Http, f"{moorage.url}/placement", moorage.token)

        def claims() -> int:
            return len(workloads.single_claims(connect, [host.id for host in fleet], 64).samples)

        for name, prepare in {"Backlog": partial(_backlog, moorage, workers), "Claims": lambda: claims}.items():
            on_two = _watched(moorage, prepare())
            work = prepare()
            with _on_one_core():
                on_one = _watched(moorage, work)
            yield f"{name}, two cores: {on_two}"
            yield f"{name}, one core: {on_one}. The model gives {on_two.modelled(1):,.0f}/s"
            yield f"{name}, by the model: {on_two.modelled(8):,.0f}/s on 8 cores, {on_two.modelled(32):,.0f}/s on 32"
        workers += [_new_worker(moorage) for _ in range(3)]
        yield f"Backlog, four workers: {_watched(moorage, _backlog(moorage, workers))}"


def _new_worker(moorage: Installation) -> psutil.Process:
    worker = moorage.start("worker")
    measuring.await_idle(moorage.processes)
    return psutil.Process(worker.pid)


def _backlog(moorage: Installation, workers: list[psutil.Process]) -> Callable[[], int]:
    """Stores it while the workers are stopped. The function lets them go, and returns when all is placed."""
    http = Http(f"{moorage.url}/api/v1", moorage.token)
    with psycopg.connect(moorage.env["MOORAGE_DATABASE_URL"], autocommit=True) as database:
        parts.eventually(lambda: not database.execute(IS_LOCKED).fetchone()[0])
    for worker in workers:
        worker.suspend()
    try:
        for body in workloads.mixed_bulks(BACKLOG, 1000):
            http.call("POST", "/requests/bulk/", body)
    except BaseException:
        for worker in workers:
            worker.resume()
        raise

    def place() -> int:
        for worker in workers:
            worker.resume()
        with psycopg.connect(moorage.env["MOORAGE_DATABASE_URL"], autocommit=True) as database:
            parts.eventually(lambda: not database.execute(IS_QUEUED).fetchone()[0], 300)
        return BACKLOG

    return place


def _watched(moorage: Installation, work: Callable[[], int]) -> Run:
    samples, over = [], threading.Event()

    def sample() -> None:
        with psycopg.connect(moorage.env["MOORAGE_DATABASE_URL"], autocommit=True) as database:
            while not over.wait(0.02):
                samples.append(database.execute(IS_LOCKED).fetchone()[0])

    (sampler := threading.Thread(target=sample)).start()
    workers = [process.pid for process in moorage.processes if "worker" in process.args]
    began, cpu_before, workers_before = time.monotonic(), _busy_seconds(), measuring.cpu_seconds(workers)
    try:
        count = work()
    finally:
        over.set()
    seconds, cpu = time.monotonic() - began, _busy_seconds() - cpu_before
    sampler.join()
    in_workers = measuring.cpu_seconds(workers) - workers_before
    return Run(count / seconds, cpu / count, in_workers / count, sum(samples) / len(samples))


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.system + times.irq + times.softirq


@contextmanager
def _on_one_core() -> Iterator[None]:
    """This process and all that it has started, PostgreSQL too."""
    cores = os.sched_getaffinity(0)
    _keep_to({min(cores)})
    try:
        yield
    finally:
        _keep_to(cores)


def _keep_to(cores: set[int]) -> None:
    for process in measuring.family(os.getpid()):
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            for thread in process.threads():
                os.sched_setaffinity(thread.id, cores)
