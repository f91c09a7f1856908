"""Clients that write through both APIs, and that follow events, for as long as a round lasts."""

import json
import random
import time
from uuid import UUID

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from tests.faults.record import PROJECTS, Guest, Span
from tests.placement.clients import holding

PATIENCE_SECONDS = 120
MAX_CALLS = 200_000
MOST_GUESTS = 10


class Surprise(Exception):
    pass


class Caller:
    """Sends a call again, to any server, until it gets an answer."""

    def __init__(self, cluster, record, seed):
        self.urls, self.record, self.random = cluster.urls, record, random.Random(seed)
        # Retries depend on timing, so they must not draw on the generator that chooses the work.
        self.routes = random.Random(seed)
        token, version = cluster.installation.token, "placement 1.39"
        headers = {"Authorization": f"Bearer {token}", "X-Auth-Token": token, "OpenStack-API-Version": version}
        self.http = httpx.Client(headers=headers, timeout=PATIENCE_SECONDS, trust_env=False)

    def new_id(self):
        return str(UUID(int=self.random.getrandbits(128), version=4))

    def call(self, method, path, body=None, expect=(200,)):
        path = path if path.startswith("/") else f"/api/v1/{path}"
        headers = {"Idempotency-Key": self.new_id()} if method == "POST" else {}
        deadline, self.repeated = time.monotonic() + PATIENCE_SECONDS, False
        while time.monotonic() < deadline:
            try:
                reply = self.http.request(method, self.routes.choice(self.urls) + path, json=body, headers=headers)
            except httpx.TransportError:
                self.record.retried.append("no answer")
            else:
                if reply.status_code in expect:
                    return reply
                if reply.status_code != 503 or "Retry-After" not in reply.headers:
                    raise Surprise(f"{method} {path} gave {reply.status_code}: {reply.text[:200]!r}")
                self.record.retried.append("disk full" if "disk is full" in reply.text else "503")
            self.repeated = True
            time.sleep(0.05)
        raise Surprise(f"{method} {path} got no answer in {PATIENCE_SECONDS} s.")

    def all(self, path):
        found, path = [], f"{path}{'&' if '?' in path else '?'}limit=1000"
        while path:
            page = self.call("GET", path).json()
            found, path = found + page["results"], page["next"] and httpx.URL(page["next"]).raw_path.decode()
        return found

    def done(self, kind):
        self.record.acknowledged.append(kind)


class Writer(Caller):
    """Only it touches its guests, so it knows what must be true of them."""

    def __init__(self, cluster, record, seed, hosts):
        super().__init__(cluster, record, seed)
        self.hosts, self.live = hosts, []

    def run(self, over):
        for _ in range(MAX_CALLS):
            if over.wait(0.005):
                return
            if self.random.random() >= len(self.live) / MOST_GUESTS:
                self.create()
            elif self.random.random() < 0.4:
                guest = self.live.pop(self.random.randrange(len(self.live)))
                self.delete(guest)
                guest.deleted = True
            else:
                self.move(self.random.choice(self.live))

    def adopt(self, guest):
        self.live.append(guest)
        self.record.guests.append(guest)


class RestWriter(Writer):
    def create(self):
        name, cpus, project = f"vm-{self.new_id()}", self.random.randint(1, 4), self.random.choice(PROJECTS)
        body = {"name": name, "project": project, "resources": {"VCPU": cpus}}
        reply = self.call("POST", "requests/", body, (201, 409))
        if reply.status_code == 201:
            self.adopt(Guest(reply.json()["id"], name, cpus, Span(project, cpus)))
            self.done("create")
        elif "quota" not in reply.json()["code"]:
            raise Surprise(f"Creating {name} gave {reply.text}")

    def look(self, guest):
        host = self.call("GET", f"requests/{guest.id}/").json()["host"]
        if guest.hold and guest.hold.place != host:
            raise Surprise(f"{guest.name} was on {guest.hold.place}, and is now on {host}.")
        if host and not guest.hold:
            guest.hold = self.record.hold(host, guest.cpus)

    def report(self, guest, status):
        self.call("POST", f"requests/{guest.id}/report/", {"status": status, "attempt": 1})
        self.done("report")

    def move(self, guest):
        self.look(guest)
        if not guest.hold:
            return
        if not guest.running:
            self.report(guest, "RUNNING")
            guest.running = True
        reply = self.call("POST", f"requests/{guest.id}/move/", {}, (201, 409))
        if reply.status_code == 409:
            if reply.json()["code"] != "no_host_fits":
                raise Surprise(f"Moving {guest.name} gave {reply.text}")
            return
        move, step = reply.json(), self.random.choice(["confirm", "confirm", "revert"])
        freed = self.record.hold(move["destination"], guest.cpus)
        if step == "confirm":
            guest.hold, freed = freed, guest.hold
        freed.end = time.monotonic()
        self.call("POST", f"moves/{move['id']}/{step}/", {})
        self.done("move")

    def delete(self, guest):
        self.look(guest)
        guest.charge.end = time.monotonic()
        if self.call("DELETE", f"requests/{guest.id}/", expect=(202,)).json()["status"] == "REQUESTED_DELETE":
            self.look(guest)
            guest.hold.end = time.monotonic()
            self.report(guest, "DELETED")
        elif guest.hold:
            raise Surprise(f"{guest.name} lost its claim before its host let go.")
        self.done("delete")


class PlacementWriter(Writer):
    """That protocol has no idempotency key, so a 409 to a repeat is settled by reading the consumer."""

    def create(self):
        guest = Guest(consumer := self.new_id(), consumer, self.random.randint(1, 4))
        if self.claim(guest, None):
            self.adopt(guest)
            self.done("Placement create")

    def move(self, guest):
        held = self.read(guest)
        if list(held["allocations"]) != [self.hosts[guest.hold.place]]:
            raise Surprise(f"Consumer {guest.id} was on {guest.hold.place}, and now has {held}.")
        if self.claim(guest, held["consumer_generation"]):
            self.done("Placement move")

    def claim(self, guest, generation):
        host = self.random.choice([name for name in self.hosts if not guest.hold or name != guest.hold.place])
        sent, body = time.monotonic(), holding({self.hosts[host]: {"VCPU": guest.cpus}}, generation)
        refused = self.call("PUT", f"/placement/allocations/{guest.id}", body, (204, 409)).status_code == 409
        if refused and not (self.repeated and self.hosts[host] in self.read(guest)["allocations"]):
            return False
        if guest.hold:
            guest.hold.end = sent
        guest.hold = self.record.hold(host, guest.cpus)
        return True

    def read(self, guest):
        return self.call("GET", f"/placement/allocations/{guest.id}").json()

    def delete(self, guest):
        guest.hold.end = time.monotonic()
        reply = self.call("DELETE", f"/placement/allocations/{guest.id}", expect=(204, 404))
        if reply.status_code == 404 and not self.repeated:
            raise Surprise(f"Consumer {guest.id} was gone before it was deleted.")
        self.done("Placement delete")


class Reader(Caller):
    def __init__(self, cluster, record, seed):
        super().__init__(cluster, record, seed)
        self.events = record.readers[type(self).__name__] = []

    @property
    def revision(self):
        return self.events[-1]["revision"] if self.events else 0


class PollingReader(Reader):
    def run(self, over):
        while not over.wait(0.2):
            self.events += self.call("GET", f"events/?after={self.revision}&limit=1000").json()["results"]


class SocketReader(Reader):
    def run(self, over):
        headers = {"Authorization": self.http.headers["Authorization"]}
        while not over.wait(0.1):
            url = f"{self.routes.choice(self.urls).replace('http', 'ws')}/ws/events/?after={self.revision}"
            try:
                with connect(url, additional_headers=headers, proxy=None, close_timeout=1) as socket:
                    self.follow(socket, over)
            except (OSError, WebSocketException):
                self.record.retried.append("socket closed")

    def follow(self, socket, over):
        while not over.is_set():
            try:
                event = json.loads(socket.recv(0.2))
            except TimeoutError:
                continue
            if "key" not in event:
                raise Surprise(f"The socket said {event}.")
            self.events.append(event)
