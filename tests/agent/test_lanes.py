"""A host's loop beside slow fetches. The loop is real; the server and the guests are stand-ins."""

import asyncio
import socket
import sys
import threading
from contextvars import copy_context
from uuid import uuid4

import pytest

from scheduler.agent.drivers import base
from scheduler.agent.drivers.images import ImageCache
from scheduler.agent.drivers.podman import PodmanDriver, PodmanOptions
from scheduler.agent.drivers.simulated import SimulatedDriver, Simulation
from scheduler.agent.guests import Guests
from scheduler.agent.host import HostLoop, Intervals
from scheduler.agent.lanes import Lane, Lanes
from scheduler.agent.protocol import Container, Work
from tests.agent.parts import assignment


class SlowRegistry(SimulatedDriver):
    """The image of a guest whose name starts with "slow" never comes."""

    pulling: set

    def must_fetch(self, assignment):
        return assignment.name.startswith(("slow", "quick"))

    def create(self, assignment):
        if assignment.name.startswith("slow"):
            self.pulling.add(assignment.name)
            try:
                while not self.over.wait(0.01):
                    base.give_up_if_unwanted()
            finally:
                self.pulling.remove(assignment.name)
        super().create(assignment)


class Host:
    def __init__(self, folder):
        self.assignments, self.driver = {}, SlowRegistry(uuid4(), folder, Simulation())
        self.driver.pulling, self.driver.over = set(), threading.Event()
        guests = Guests(folder, [self.driver], durable=False)
        guests.describe()
        self.loop = HostLoop("h", guests, self, Intervals(), Lanes(Lane("step", 8), Lane("fetch", 8)))

    def sync(self, holdings):
        live = [each.model_copy() for each in list(self.assignments.values()) if each.status != "DELETED"]
        return Work(revision=1, assignments=live)

    def report_status(self, assignment, status, *reason, **options):
        stored = self.assignments[assignment.name]
        if stored.status != "REQUESTED_DELETE" or status == "DELETED":
            stored.status = status

    def report_guest(self, guest, report):
        for each in list(self.assignments.values()):
            each.address = str(report.address) if each.id == guest else each.address

    def ask(self, project, *names):
        self.assignments |= {name: assignment(name=name, project=project) for name in names}
        self.loop.wake()

    async def until(self, status, *names):
        while any(self.assignments[name].status != status for name in names):
            await asyncio.sleep(0.01)


def with_host(test):
    def run(tmp_path):
        async def running():
            task = asyncio.create_task(host.loop.run())
            try:
                await asyncio.wait_for(test(host), 30)
            finally:
                task.cancel()
                host.driver.over.set()

        host = Host(tmp_path)
        asyncio.run(running())

    return run


SLOW = [f"slow-{number}" for number in range(20)]


@with_host
async def test_one_projects_slow_pulls_hold_up_neither_other_work_nor_other_pulls(host):
    host.ask("greedy", *SLOW)
    await host.until("DEPLOYING", *SLOW)
    host.ask("greedy", "cached")
    host.ask("other", "quick")
    await host.until("RUNNING", "cached", "quick")
    assert len(host.driver.pulling) == 2


@with_host
async def test_a_delete_cancels_a_pull_whether_it_runs_or_waits(host):
    host.ask("greedy", *SLOW)
    await host.until("DEPLOYING", *SLOW)
    while len(host.driver.pulling) < 2:
        await asyncio.sleep(0.01)
    running, waiting = min(host.driver.pulling), max(set(SLOW) - host.driver.pulling)
    for name in (waiting, running):
        host.assignments[name].status = "REQUESTED_DELETE"
        host.loop.wake()
        await host.until("DELETED", name)
    assert host.driver.pulling.isdisjoint([running, waiting])


class NotesItsWriters(dict):
    def __init__(self, items, writers):
        super().__init__(items)
        self.writers = writers

    def __setitem__(self, key, value):
        self.writers.add(threading.current_thread())
        super().__setitem__(key, value)


def test_only_the_loops_thread_adds_to_what_the_loop_walks(tmp_path, monkeypatch):
    writers = set()

    def watch(loop, name, value):
        vars(loop)[name] = NotesItsWriters(value, writers) if isinstance(value, dict) else value

    @with_host
    async def deploy(host):
        host.ask("shop", "web")
        while not host.loop._console_sent:
            await asyncio.sleep(0.01)

    monkeypatch.setattr(HostLoop, "__setattr__", watch)
    deploy(tmp_path)
    assert writers == {threading.current_thread()}


def test_a_fault_in_one_round_is_logged_and_the_host_goes_on(tmp_path, caplog):
    @with_host
    async def deploy(host):
        def fail_once(holdings):
            del host.sync
            raise RuntimeError("unforeseen")

        host.sync, host.loop.pace = fail_once, Intervals(first_retry=0.01)
        host.ask("shop", "web")
        await host.until("RUNNING", "web")

    deploy(tmp_path)
    assert "RuntimeError: unforeseen" in caplog.text


def while_unwanted(work, after=lambda: None):
    def run():
        base.unwanted.set(event := threading.Event())
        threading.Thread(target=lambda: (after(), event.set()), daemon=True).start()
        with pytest.raises(base.Cancelled):
            work()

    copy_context().run(run)


def test_a_cancelled_pull_ends_its_process(tmp_path):
    """The stand-in for Podman has no image, and its pull waits for a byte that never comes."""
    with socket.create_server(("127.0.0.1", 0)) as registry:
        pull = f"import socket, sys; 'pull' in sys.argv and socket.create_connection({registry.getsockname()}).recv(1)"
        driver = PodmanDriver(uuid4(), tmp_path, PodmanOptions((sys.executable, "-c", f"{pull}; sys.exit(1)")))
        wanted, connections = assignment(kind="container", container=Container(image="example.org/app")), []
        assert driver.must_fetch(wanted)
        while_unwanted(lambda: driver.create(wanted), after=lambda: connections.append(registry.accept()[0]))
        with connections[0] as connection:
            assert connection.recv(1) == b""


def test_a_cancelled_download_leaves_nothing(images, tmp_path):
    cache, image = ImageCache(tmp_path / "cache"), images.offer()

    def link():
        base.unwanted.get().wait()
        cache.link(image, tmp_path / "disk", 2**30)

    while_unwanted(link)
    assert (list(cache.folder.iterdir()), cache.has(image)) == ([], False)
    with cache._locks[image.sha256]:
        while_unwanted(link)
