"""Agents that a test moves one step at a time. The agent's logic and the server's routes are real; guests are not."""

from datetime import timedelta

import httpx
from django.test import Client as DjangoClient
from django.utils import timezone

from scheduler import tasks
from scheduler.actions.fleet import heartbeats
from scheduler.agent.client import Client, Server
from scheduler.agent.drivers.simulated import SimulatedDriver, Simulation
from scheduler.agent.guests import Guests
from scheduler.agent.host import Intervals
from scheduler.agent.protocol import Holdings, HostReport, Supply
from scheduler.agent.reconcile import GuestReconciler
from scheduler.agent.runner import Agents, HostPlan
from scheduler.agent.state import load_identity
from tests.clients import Api


class InProcess(Server):
    """`lose` is the end of a path whose next call gets through while its reply does not."""

    def __init__(self):
        self.url, self.lose = "http://testserver", None
        self.http = httpx.Client(base_url=f"{self.url}/api/v1/", transport=httpx.MockTransport(self._answer))

    def _answer(self, request):
        headers = {"Authorization": request.headers["Authorization"]}
        reply = DjangoClient().generic(
            request.method, request.url.path, request.content, "application/json", headers=headers
        )
        if self.lose and request.url.path.endswith(self.lose):
            self.lose = None
            raise httpx.ReadTimeout("the reply was lost")
        return httpx.Response(reply.status_code, headers=dict(reply.headers), content=reply.content)


def report(cpus=4, **fields):
    return HostReport(inventory={"VCPU": Supply(total=cpus), "MEMORY_MB": Supply(total=16384)}, **fields)


class SteppedAgent:
    """With `is_old` it tells only ids and attempts, and heeds no newer field, like the first release's agent."""

    def __init__(self, name, folder, token, reported, peers, adopt=False):
        self.plan, self.token, self.reported = HostPlan(name, folder, list, False, adopt), token, reported
        self.server, self.simulation = InProcess(), Simulation(hosts=peers)
        self.is_old = False

    def start(self):
        """Also a restart: everything is read from the folder again."""
        folder = self.plan.folder
        identity = load_identity(folder, durable=False)
        self.driver = SimulatedDriver(identity.owner, folder, self.simulation, self.reported)
        self.guests = Guests(folder, [self.driver], durable=False)
        self.guests.foreign.seconds_between_scans = 0
        self.welcome = Agents(self.server, self.token, Intervals()).greet(self.plan, identity, self.guests.describe())
        self.client, self.api = Client(self.server, identity.credential), Api.in_process(identity.credential)
        return self

    def use(self, driver):
        """A real driver, in place of the simulated one."""
        self.guests = Guests(driver.folder, [driver], durable=False)
        self.guests.foreign.seconds_between_scans = 0
        self.client.report_host(self.guests.describe())
        return self

    def steps(self):
        holdings = self.guests.holdings()
        if self.is_old:
            holdings = Holdings(guests=[each.model_dump(include={"id", "attempt", "move"}) for each in holdings.guests])
        work, (seen, _) = self.client.sync(holdings), self.guests.observe()
        self.guests.remember(work)
        for each in work.assignments if self.is_old else ():
            each.may_restart = True
        cases = [GuestReconciler(each, seen.get(each.id), self.guests, self.client) for each in work.assignments]
        removals = self.guests.removals(work).values()
        return [
            *removals,
            *self.guests.pools.steps(work, self.client).values(),
            *filter(None, (case.next_step() for case in cases)),
        ]

    def step(self):
        return len([step() for step in self.steps()])

    def settle(self):
        assert any(not self.step() for _ in range(10)), "the agent never comes to rest"

    def has(self):
        """Guest name → whether it runs."""
        now = self.simulation.clock()
        return {guest.name: guest.at(now).running for guest in self.driver.guests.all().values()}


class Fleet:
    def __init__(self, admin, schedule, folder):
        self.admin, self.schedule, self.folder, self.agents, self.peers = admin, schedule, folder, [], {}

    def token(self, **fields):
        return self.admin.post("join-tokens/", fields)["token"]

    def prepare(self, name, cpus=4, token=None, adopt=False, **reported):
        folder = self.folder / f"agent-{len(self.agents)}"
        token = self.token() if token is None else token
        self.agents.append(SteppedAgent(name, folder, token, report(cpus, **reported), self.peers, adopt))
        return self.agents[-1]

    def add(self, name, cpus=4, **options):
        return self.prepare(name, cpus, **options).start()

    def settle(self, *agents):
        for _ in range(20):
            self.schedule()
            if not sum(agent.step() for agent in agents or self.agents):
                return
        raise AssertionError("the fleet never comes to rest")

    def run(self, name, cpus=1, by=None, on=None, **fields):
        """Submit a request and let the agents work."""
        created = (by or self.admin).request(name, cpus, **fields, **({"candidate_hosts": [on]} if on else {}))
        self.settle()
        return self.admin.get(f"requests/{created['id']}/")

    def read(self, request, *fields):
        found = self.admin.get(f"requests/{request['id']}/")
        return tuple(found[field] for field in fields) if len(fields) > 1 else found[fields[0]]

    def used(self, host):
        return self.admin.get(f"hosts/{host}/")["used"]["VCPU"]

    def states(self):
        return {host["name"]: host["state"] for host in self.admin.all("hosts/")}


class Clock:
    def __init__(self, monkeypatch):
        self.now = timezone.now()
        monkeypatch.setattr(timezone, "now", lambda: self.now)
        heartbeats.flush()

    def jump(self, seconds):
        """Time in which no web process runs."""
        self.now += timedelta(seconds=seconds)

    def run(self, seconds, heard=()):
        """Time in which the server runs, and these agents send heartbeats."""
        heartbeats.flush()
        for _ in range(seconds // 10):
            self.jump(10)
            for agent in heard:
                agent.client.heartbeat()
            heartbeats.flush()
            tasks.keep_time()
