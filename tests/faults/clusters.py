"""Real processes on loopback, and the faults that can be done to them. A fault returns once it has been undone."""

import errno
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

import httpx
import psutil
import psycopg
from celery import Celery
from redis import Redis

from tests import parts
from tests.faults import fence_switch, shared_kills
from tests.faults.launcher import OFFSET
from tests.installation import MANAGE, Installation
from tests.parts import eventually

SMALL_DISK_MB = 128
START_SECONDS = 180
HOST_DOWN_SECONDS = 6


class Cluster:
    IN_SHARED_COMMITS = (
        *("kill_before_a_shared_commit", "kill_after_a_shared_commit"),
        *("kill_before_merged_claims", "kill_after_merged_claims"),
    )
    """Only for rounds that have no agents."""

    def __init__(self, installation, *command):
        self.installation, self.command = installation, command
        self.ports = [installation.port, parts.free_port()]
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]
        # They start together, on an empty database.
        self.servers = [self.start_server(index) for index in (0, 1)]

    def start_server(self, index):
        return self.installation.start(*self.command, "--port", self.ports[index])

    def await_server(self, index):
        def answers():
            assert self.servers[index].poll() is None, self.installation.log()[-3000:]
            with suppress(httpx.TransportError):
                return httpx.get(f"{self.urls[index]}/healthz", trust_env=False).is_success

        eventually(answers, START_SECONDS)

    def kill_a_server(self, round):
        self._kill_servers([round.random.randrange(2)], round)

    def kill_both_servers(self, round):
        self._kill_servers([0, 1], round)

    def kill_before_a_shared_commit(self, round):
        self._have_one_kill_itself(shared_kills.BEFORE, round)

    def kill_after_a_shared_commit(self, round):
        self._have_one_kill_itself(shared_kills.AFTER, round)

    def kill_before_merged_claims(self, round):
        self._have_one_kill_itself(shared_kills.BEFORE_CLAIMS, round, round.claim_at_once)

    def kill_after_merged_claims(self, round):
        self._have_one_kill_itself(shared_kills.AFTER_CLAIMS, round, round.claim_at_once)

    def _have_one_kill_itself(self, order, round, provoke=lambda: None):
        for index in (0, 1):
            self.await_server(index)
        serving = self._web_processes()
        (self.installation.folder / order).touch()
        round.wait(lambda: any(map(parts.has_ended, serving)) or provoke())
        self._replace_the_dead(round)

    def _web_processes(self):
        return [psutil.Process(server.pid) for server in self.servers]

    def _replace_the_dead(self, round):
        round.wait(lambda: any(server.poll() is not None for server in self.servers))
        self.servers = [each if each.poll() is None else self.start_server(n) for n, each in enumerate(self.servers)]

    def _kill_servers(self, indexes, round):
        for index in indexes:
            self.await_server(index)
        round.await_writes()
        for index in indexes:
            parts.stop(self.servers[index], signal.SIGKILL)
        eventually(lambda: not any(parts.listening(self.ports[index]) for index in indexes))
        for index in indexes:
            self.servers[index] = self.start_server(index)


class OnSharedParts(Cluster):
    FAULTS = ("restart_redis", "flush_redis", "crash_postgres", "deliver_tasks_twice")

    def __init__(self, installation, postgres, redis, *command):
        super().__init__(installation, *command)
        self.postgres, self.redis = postgres, redis

    def restart_redis(self, round):
        """Writes must succeed while it is away."""
        self.redis.stop(signal.SIGKILL)
        round.await_writes()
        self.redis.start()

    def flush_redis(self, round):
        with Redis.from_url(self.redis.url) as client:
            client.flushall()

    def crash_postgres(self, round):
        main = psutil.Process(self.postgres.process.pid)
        main.suspend()
        backends = main.children()
        for backend in backends:
            with suppress(psutil.NoSuchProcess):
                backend.kill()
        self.postgres.stop(signal.SIGKILL)
        eventually(lambda: all(map(parts.has_ended, backends)))
        time.sleep(round.random.uniform(0.2, 1))
        self.postgres.start()

    def deliver_tasks_twice(self, round):
        with Celery(broker=self.redis.url, set_as_current=False) as app:
            for task in ["keep_time", "prune", *["schedule_pending"] * 20]:
                for task_id in [str(uuid4())] * 2:
                    app.send_task(f"scheduler.tasks.{task}", task_id=task_id, ignore_result=True)
                time.sleep(0.02)


class Production(OnSharedParts):
    """Two web processes, two workers and a beat."""

    FAULTS = ("kill_a_server", "kill_a_worker", "freeze_the_lock_holder", *OnSharedParts.FAULTS)

    def __init__(self, installation, postgres, redis):
        super().__init__(installation, postgres, redis, "web")
        self.workers = [installation.start("worker") for _ in range(2)]
        installation.start("beat")

    def await_worker(self, index):
        def connected():
            assert self.workers[index].poll() is None, self.installation.log()[-3000:]
            return self.redis.port in _ports(self.workers[index]).values()

        eventually(connected, START_SECONDS)

    def kill_a_worker(self, round):
        index = round.random.randrange(2)
        self.await_worker(index)
        round.await_writes()
        parts.stop(self.workers[index], signal.SIGKILL)
        self.workers[index] = self.installation.start("worker")

    def freeze_the_lock_holder(self, round):
        """The others must get on with their writes while it is still frozen."""
        for index in (0, 1):
            self.await_server(index)
        with psycopg.connect(self.installation.env["MOORAGE_DATABASE_URL"], autocommit=True) as database:
            frozen = eventually(lambda: self._freeze_if_holding(database), 60)
        try:
            round.write_through([url for url, each in zip(self.urls, self.servers, strict=True) if each is not frozen])
        finally:
            frozen.send_signal(signal.SIGCONT)

    def _freeze_if_holding(self, database):
        holder = """SELECT client_port, backend_xid::text FROM pg_stat_activity, scheduler_ledger
                    WHERE backend_xid = scheduler_ledger.xmax"""
        if not (held := database.execute(holder).fetchone()):
            return None
        for process in [*self.servers, *self.workers]:
            if held[0] in _ports(process):
                process.send_signal(signal.SIGSTOP)
                time.sleep(0.1)
                still = database.execute(holder).fetchone()
                if still and still[0] in _ports(process):
                    return process
                process.send_signal(signal.SIGCONT)
        return None


class Forked(OnSharedParts):
    """Two whole servers, each a worker that has started two web processes."""

    FAULTS = ("kill_a_server", "kill_both_servers", "kill_a_web_process", *OnSharedParts.FAULTS)

    def __init__(self, installation, postgres, redis):
        super().__init__(installation, postgres, redis, "up", "--workers", 2)

    def kill_a_web_process(self, round):
        for index in (0, 1):
            self.await_server(index)
        round.await_writes()
        round.random.choice(self._web_processes()).kill()

    def _web_processes(self):
        children = (child for server in self.servers for child in psutil.Process(server.pid).children())
        return [
            each for each in children if not parts.has_ended(each) and "resource_tracker" not in str(each.cmdline())
        ]

    def _replace_the_dead(self, round):
        """Its own server does that."""


class Embedded(Cluster):
    """Two whole servers on one SQLite file."""

    FAULTS = ("kill_a_server", "kill_both_servers", "fill_the_disk")

    def __init__(self, installation, disk):
        super().__init__(installation, "up")
        self.disk = disk

    def fill_the_disk(self, round):
        """Until writes have been refused for it."""
        for index in (0, 1):
            self.await_server(index)
        size = os.statvfs(self.disk)
        assert size.f_blocks * size.f_frsize == SMALL_DISK_MB * 2**20, "This is not the round's own filesystem"
        filler, before = self.disk / "filler", round.record.retried.count("disk full")
        try:
            with filler.open("wb", buffering=0) as file:
                for _ in range(SMALL_DISK_MB + 1):
                    file.write(bytes(2**20))
        except OSError as error:
            assert error.errno == errno.ENOSPC
        try:
            round.wait(lambda: round.record.retried.count("disk full") > before + 10)
        finally:
            filler.unlink()


def _ports(process):
    """Its end → the other end."""
    return {each.laddr.port: each.raddr.port for each in psutil.Process(process.pid).net_connections() if each.raddr}


def _launch_with(module, installation):
    installation.command = [sys.executable, "-m", f"tests.faults.{module}"]
    installation.env |= {"PYTHONPATH": str(Path(MANAGE[1]).parent), "FAULTS_FOLDER": str(installation.folder)}


def _prepare_for_agents(installation):
    _launch_with("launcher", installation)
    fence_switch.install(installation)
    installation.env["MOORAGE_FENCE_GRACE_SECONDS"] = "1"
    (clock := installation.folder / "clock").write_bytes(OFFSET.pack(0))
    installation.env |= {"FAULTS_CLOCK_FILE": str(clock), "MOORAGE_HOST_DOWN_SECONDS": str(HOST_DOWN_SECONDS)}


@contextmanager
def production(folder, *, without_lock=False, for_agents=False, layout=Production):
    with parts.postgres() as postgres, parts.redis() as redis:
        settings = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url, "LOCK_TIMEOUT_SECONDS": 4}
        with Installation(folder, **settings) as installation:
            _launch_with("without_lock" if without_lock else "shared_kills", installation)
            if for_agents:
                _prepare_for_agents(installation)
            yield layout(installation, postgres, redis)


forked = partial(production, layout=Forked)


@contextmanager
def embedded(folder, *, for_agents=False):
    """The data folder is a small tmpfs in a mount namespace of its own, so filling it touches nothing else."""
    data = Path(folder) / "data"
    data.mkdir()
    script = f'mount -t tmpfs -o size={SMALL_DISK_MB}m small "$0" && echo mounted && exec cat'
    command = [parts.program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, data]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        if not keeper.stdout.readline():
            parts.missing("A mount namespace")
        with Installation(folder) as installation:
            enter = [parts.program("nsenter"), f"--target={keeper.pid}", "--user", "--mount", "--preserve-credentials"]
            _launch_with("shared_kills", installation)
            if for_agents:
                _prepare_for_agents(installation)
            installation.command = [*enter, *installation.command]
            yield Embedded(installation, Path(f"/proc/{keeper.pid}/root{data}"))
