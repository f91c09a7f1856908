"""One tenant sends its worst input on every route, while another's small calls are timed. Under four minutes.

python -m benchmarks.worst_tenant [--only embedded production] [--each]

Pauses keep a flood from getting through all its calls. `--each` makes every one once, with no pause.
"""
# ruff: noqa: E402

import argparse
import copy
import http.client
import itertools
import multiprocessing
import os
import pickle
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import django
import httpx

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from benchmarks import fleets, measuring, worst_calls
from benchmarks.worst_calls import PROJECT, USER, Call
from tests import parts
from tests.access.world import PASSWORD
from tests.installation import Installation

HOSTS = 200
MODES = ("embedded", "production")
CONNECTIONS = 4
"""The costly tenant has this many for reads, and as many for the rest."""
THINK_SECONDS = 0.012
"""Between the other tenant's calls, which keeps it within the limit of calls a minute."""
PROCESSES = multiprocessing.get_context("fork")
ROUNDS, QUIET_SECONDS, LOADED_SECONDS = 3, 2.5, 14
WARM_UP_SECONDS = 10
"""Processes that are still starting would make the quiet figure slow, and the ratio too good."""


def fleet() -> list[fleets.Provider]:
    """Every tenth host has four devices, and the rest have none."""
    hosts, rng = fleets.flat(HOSTS), random.Random(0)
    return hosts + [
        fleets.Provider(fleets.new_id(rng), f"{host.name}-{n}", {"VGPU": 99 + n % 2 * 2}, host.id, host.id)
        for host in hosts[::10]
        for n in range(4)
    ]


@contextmanager
def running(mode: str) -> Iterator[Installation]:
    if mode == "production":
        with parts.postgres(durable=True) as postgres, measuring.moorage(postgres, fleet()) as moorage:
            moorage.serve_apart(web=2, workers=1)
            yield moorage
        return
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as moorage:
        moorage.serve()
        loader = [sys.executable, "-m", "benchmarks.load_fleet"]
        subprocess.run(loader, input=pickle.dumps(fleet()), env=moorage.env, check=True)
        yield moorage


def new_tenant(moorage: Installation, name: str, project: str, **fields: str) -> str:
    moorage.api.post("projects/", {"name": project})
    moorage.api.post("users/", {"name": name, "role": "tenant", "projects": {project: "member"}, **fields})
    return moorage.api.post("tokens/", {"user": name})["token"]


class CostlyTenant:
    """It owns a lease and a group with 1,000 requests, and some that wait. It pays no heed to Retry-After."""

    def __init__(self, moorage: Installation) -> None:
        self.moorage, self.token = moorage, new_tenant(moorage, USER, PROJECT, password=PASSWORD)
        # The admin makes them, so that the tenant starts with nothing charged to it.
        admin, ours = moorage.api, {"project": PROJECT}
        made = {
            "flavor": admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}}),
            "image": admin.post("images/", {"name": "image"}),
            "group": admin.post("groups/", ours | {"name": "group", "policy": "soft-anti-affinity"}),
            "lease": admin.post("leases/", ours | {"flavor": "small", "count": 1000, "end": worst_calls.in_days(9)}),
            "token": admin.post("tokens/", {"user": USER}),
            "user": admin.get(f"users/{USER}/"),
            "project": admin.get(f"projects/{PROJECT}/"),
        }
        members = [ours | {"lease": made["lease"]["id"], "group": "group"}] * 1000
        last = admin.post("requests/bulk/", {"requests": members})["results"][-1]
        moorage.wait_for(f"requests/{last['id']}/", status="SCHEDULED_DEPLOY")
        for name in ("request", "moving"):
            made[name] = admin.request(f"{PROJECT}-{name}", extra_specs=worst_calls.many_groups(), **ours)
            moorage.wait_for(f"requests/{made[name]['id']}/", status="SCHEDULED_DEPLOY")
            admin.report(made[name]["id"], "DEPLOYING")
            admin.report(made[name]["id"], "RUNNING")
        made["move"] = admin.post(f"requests/{made['moving']['id']}/move/", {})
        for name in ("waiting", "kept_apart", "failed"):
            made[name] = admin.request(name, 2, extra_specs=worst_calls.new_keys(), wait=name != "failed", **ours)
        self.ids = defaultdict(uuid4, {name: each["id"] for name, each in made.items()})
        self.session = self._log_in(USER)

    def _log_in(self, user: str) -> dict[str, str]:
        with httpx.Client(base_url=self.moorage.url, trust_env=False, timeout=60) as browser:
            csrf = browser.get("/login/").cookies["csrftoken"]
            reply = browser.post("/login/", data={"username": user, "password": PASSWORD, "csrfmiddlewaretoken": csrf})
            assert reply.is_redirect
            cookies = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
            return {"Cookie": cookies, "X-CSRFToken": browser.cookies["csrftoken"]}

    def colleague(self, logged_in: bool) -> "CostlyTenant":
        """Another user of its project, to whom nothing is charged yet."""
        other, name, admin = copy.copy(self), uuid4().hex, self.moorage.api
        admin.post(
            "users/", {"name": name, "projects": {PROJECT: "member"}} | ({"password": PASSWORD} if logged_in else {})
        )
        other.token = admin.post("tokens/", {"user": name})["token"]
        other.session = self._log_in(name) if logged_in else {}
        return other

    def send(self, call: Call) -> tuple[int, float]:
        """Each on a new connection, so that they reach every web process."""
        identity = self.session if call.as_page else {"Authorization": f"Bearer {self.token}"}
        connection, body = http.client.HTTPConnection("127.0.0.1", self.moorage.port, timeout=120), call.body()
        began = time.perf_counter()
        connection.request(
            call.method, call.path.format_map(self.ids), body, identity | {"Content-Type": call.content_type}
        )
        response = connection.getresponse()
        response.read()
        connection.close()
        return response.status, time.perf_counter() - began


def flood(tenant: CostlyTenant, on: Any, replies: Any) -> None:
    """In a process of its own, so that making large bodies does not slow the client that is timed."""
    calls = worst_calls.every_call()
    random.Random(0).shuffle(calls)

    def keep_sending(turns: Iterator[Call]) -> None:
        while on.wait():
            replies.put((str(call := next(turns)), tenant.send(call)[0]))

    for reads in (True, False):
        turns = itertools.cycle([call for call in calls if (call.method == "GET") is reads])
        for _ in range(CONNECTIONS):
            threading.Thread(target=keep_sending, args=[turns], daemon=True).start()
    threading.Event().wait()


def tour(tenant: CostlyTenant, replies: Any) -> None:
    """Each call once. A costly one is followed by a new user, or pauses would keep most of them from being made."""
    sender, seconds = tenant, 0.0
    for call in sorted(worst_calls.every_call(), key=lambda call: call.method != "GET"):
        if call.method != "GET" and (seconds > 0.1 or sender is tenant or call.as_page):
            sender = tenant.colleague(call.as_page)
        status, seconds = sender.send(call)
        replies.put((str(call), status, seconds))
    replies.put(None)


@contextmanager
def process(work: Callable[..., None], *arguments: object) -> Iterator[None]:
    running = PROCESSES.Process(target=work, args=arguments)
    running.start()
    try:
        yield
    finally:
        running.kill()
        running.join()


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)
    failures: Counter[int] = field(default_factory=Counter)

    @property
    def p99(self) -> float:
        return sorted(self.seconds)[int(0.99 * len(self.seconds))]

    @property
    def stalled(self) -> float:
        """The share of the time that went by in calls of over 100 ms, which a percentile of calls plays down."""
        return sum(each for each in self.seconds if each > 0.1) / (
            sum(self.seconds) + THINK_SECONDS * len(self.seconds)
        )

    def __str__(self) -> str:
        figure = measuring.Figure(self.seconds)
        longest = f"longest {1000 * max(self.seconds):,.0f} ms"
        return f"{figure}, {longest}, {len(self.seconds):,} calls, stalled {self.stalled:.0%}"


class SmallTenant:
    """It creates a request, reads it, lists ten, and renames it, over and over."""

    def __init__(self, moorage: Installation) -> None:
        self.api = measuring.Http(f"{moorage.url}/api/v1", new_tenant(moorage, "small", "small"))
        self.calls = self._calls()

    def _calls(self) -> Iterator[object]:
        for number in itertools.count():
            yield (made := self.api.call("POST", "/requests/", {"resources": {"VCPU": 1}}))
            yield self.api.call("GET", f"/requests/{made['id']}/")
            yield self.api.call("GET", "/requests/?limit=10")
            yield self.api.call("PATCH", f"/requests/{made['id']}/", {"name": f"renamed-{number}"})

    def time(self, seconds: float, into: Timings, until: Callable[[], bool] = bool) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not until():
            try:
                next(self.calls)
            except measuring.Failed as failure:
                into.failures[failure.status] += 1
                self.calls = self._calls()
            into.seconds.append(self.api.seconds)
            time.sleep(THINK_SECONDS)


def under_flood(tenant: CostlyTenant, small: SmallTenant) -> Iterator[str]:
    on, replies = PROCESSES.Event(), PROCESSES.SimpleQueue()
    quiet, rounds, statuses = Timings(), [Timings() for _ in range(ROUNDS)], Counter[int]()
    served = set[str]()
    small.time(WARM_UP_SECONDS, Timings())
    small.time(LOADED_SECONDS, quiet)
    between = Timings()
    with process(flood, tenant, on, replies):
        for loaded in rounds:
            on.set()
            small.time(LOADED_SECONDS, loaded)
            on.clear()
            small.time(QUIET_SECONDS, between)
            while not replies.empty():
                name, status = replies.get()
                statuses[status] += 1
                served.update([name] if status != 429 else [])
    loaded = Timings([each for one in rounds for each in one.seconds], sum((one.failures for one in rounds), Counter()))
    yield f"Quiet, before:  {quiet}"
    yield f"Between floods: {between}"
    yield f"Under a flood:  {loaded}"
    each = ", ".join(f"{one.p99 / quiet.p99:.1f}" for one in rounds)
    yield f"p99 is {loaded.p99 / quiet.p99:.1f} times that of before (by round: {each})"
    yield f"Failed small calls: {dict(loaded.failures + between.failures) or 'none'}"
    kinds = len(set(map(str, worst_calls.every_call())))
    yield f"The flood got {dict(statuses)}, and {len(served)} of its {kinds} kinds of call were served"


def call_by_call(tenant: CostlyTenant, small: SmallTenant) -> Iterator[str]:
    replies, failures = PROCESSES.SimpleQueue(), Counter[int]()
    yield "The longest small call beside each costly one:"
    with process(tour, tenant, replies):
        while True:
            small.time(120, beside := Timings(), until=lambda: not replies.empty())
            if not (reply := replies.get()):
                break
            (name, status, seconds), failures = reply, failures + beside.failures
            yield f"{1000 * max(beside.seconds, default=0):6,.0f} ms  {name}: {status} in {seconds:.2f} s"
    yield f"Failed small calls: {dict(failures) or 'none'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--each", action="store_true", help="in place of the flood, make each call once")
    options = parser.parse_args()
    print(measuring.machine())
    for mode in options.only:
        with running(mode) as moorage:
            print(f"\n{mode.capitalize()}, {HOSTS} hosts")
            tenant, small = CostlyTenant(moorage), SmallTenant(moorage)
            for line in (call_by_call if options.each else under_flood)(tenant, small):
                print(f"  {line}", flush=True)
            print(*(line for line in moorage.log().splitlines() if "Traceback" in line), sep="\n")


if __name__ == "__main__":
    main()
