"""One round: clients write while faults happen, and then the judge compares.

The seed fixes the order of faults and each client's choices. How they interleave is up to the machine.
"""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from uuid import uuid4

from tests.faults import judge
from tests.faults.clients import (
    PATIENCE_SECONDS,
    Caller,
    PlacementWriter,
    PollingReader,
    RestWriter,
    SocketReader,
    Surprise,
)
from tests.faults.record import HOST_CPUS, HOSTS, PROJECTS, QUOTA_CPUS, Record
from tests.parts import eventually

WRITES_BETWEEN_FAULTS = 20
SETTLE_SECONDS = 60


class Round:
    def __init__(self, cluster, seed):
        self.cluster, self.seed, self.random = cluster, seed, random.Random(seed)
        self.record, self.faults, self.ending = Record(), [], None
        self.kinds = (*cluster.FAULTS, *cluster.IN_SHARED_COMMITS)
        self.admin = Caller(cluster, self.record, f"{seed} admin")

    def play(self, faults, writes_after=WRITES_BETWEEN_FAULTS):
        """Returns what was found wrong. Every kind of fault comes once before any comes again."""
        try:
            self.hosts = hosts = self._set_up()
        except Surprise as surprise:
            return [str(surprise)]
        writers = [RestWriter] * 4 + [PlacementWriter] * 2
        readers = [kind(self.cluster, self.record, self.seed) for kind in (SocketReader, PollingReader)]
        with self._running(readers):
            clients = [kind(self.cluster, self.record, f"{self.seed} {n}", hosts) for n, kind in enumerate(writers)]
            with self._running(clients):
                self._inflict(faults)
                self.await_writes(writes_after)
            if self.record.surprises:
                return self.record.surprises
            self.ending = self._settle(readers)
        return judge.findings(self.record, self.ending)

    def wait(self, check):
        eventually(lambda: self.record.surprises or check(), PATIENCE_SECONDS + 10)

    def await_writes(self, count=WRITES_BETWEEN_FAULTS):
        wanted = len(self.record.acknowledged) + count
        self.wait(lambda: len(self.record.acknowledged) >= wanted)

    def claim_at_once(self):
        """Of three new claims, two meet at one server. Each that is granted must then be there to delete."""

        def claim_and_delete(seed):
            writer = PlacementWriter(self.cluster, self.record, seed, self.hosts)
            writer.create()
            for guest in writer.live:
                writer.delete(guest)
                guest.deleted = True

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(claim_and_delete, [str(uuid4()) for _ in range(3)]))

    def write_through(self, urls):
        self.admin.urls = urls
        self.admin.call("POST", "projects/", {"name": f"probe-{len(self.faults)}"}, (201,))
        self.admin.urls = self.cluster.urls

    def _set_up(self):
        for index in (0, 1):
            self.cluster.await_server(index)
        for name in PROJECTS:
            self.admin.call("POST", "projects/", {"name": name, "quota": {"VCPU": QUOTA_CPUS}}, (201,))
        return dict(self._add_host(f"host-{n}") for n in range(HOSTS))

    def _add_host(self, name):
        return name, self.admin.call("POST", "hosts/", {"name": name, "inventory": {"VCPU": HOST_CPUS}}, (201,)).json()[
            "id"
        ]

    def _inflict(self, count):
        due = []
        self.wait(lambda: "move" in self.record.acknowledged)
        while len(self.faults) < count and not self.record.surprises:
            due = due or self.random.sample(self.kinds, len(self.kinds))
            self.await_writes()
            self.faults.append(due.pop())
            getattr(self.cluster, self.faults[-1])(self)

    def _settle(self, readers):
        """With room for everything that the quotas allow, nothing may stay pending."""
        for n in range(len(PROJECTS) * QUOTA_CPUS // (HOST_CPUS - 3) + 1):
            self._add_host(f"spare-{n}")
        # The judge names whatever these two waits give up on.
        with suppress(AssertionError):
            eventually(lambda: not self.admin.all("requests/?status=REQUESTED_NEW&status=WAITING"), SETTLE_SECONDS)
        events = self.admin.all("events/?after=0")
        with suppress(AssertionError):
            eventually(lambda: all(each.revision >= events[-1]["revision"] for each in readers), SETTLE_SECONDS)
        requests = self.admin.all("requests/") + self.admin.all("requests/?status=DELETED")
        return judge.Ending(requests, self.admin.all("claims/"), events, self.audit())

    def audit(self):
        audit = self.cluster.installation.run("audit")
        return (audit.stdout + audit.stderr or "The audit died.") if audit.returncode else ""

    @contextmanager
    def _running(self, clients):
        over = threading.Event()

        def run(client):
            try:
                client.run(over)
            except Exception as error:
                self.record.surprises.append(f"{type(error).__name__}: {error}")
            finally:
                client.http.close()

        threads = [threading.Thread(target=run, args=[client], daemon=True) for client in clients]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            over.set()
            for thread in threads:
                thread.join()
