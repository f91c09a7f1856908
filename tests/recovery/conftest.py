import pytest

from scheduler import tasks
from scheduler.actions.accounting import clock_jumps
from scheduler.actions.fleet import heartbeats
from scheduler.actions.recovery.background import Threads
from scheduler.agent.simulation import note_power_cut
from scheduler.models import Request
from scheduler.power import fence_agents
from tests.agent.conftest import clock, fleet
from tests.recovery.calls import put, write_agent
from tests.reviews.conftest import backup

__all__ = ["backup", "clock", "fleet"]

PASSWORD = "s3cret of the BMC"
DOWN_AND_GRACE = 140


class Site:
    """Stepped agents, each with a simulated power switch. Rounds run in the test's own thread."""

    def __init__(self, admin, fleet, clock):
        self.admin, self.fleet, self.clock = admin, fleet, clock
        self.hosts, self.silent, self.off, self.calls = {}, set(), set(), []
        self.trouble = None
        """Called with the action, before the switch answers."""

    def add(self, names, cpus=4, fenced=True):
        for name in names:
            self.hosts[name] = self.fleet.add(name, cpus)
            if fenced:
                put(self.admin, name, "fence_simulated", plug=name, password=PASSWORD)

    def add_pool(self, hosts):
        self.admin.aggregate("mounted", list(hosts), {})
        self.admin.post("pools/", {"name": "nfs", "capacity_gb": 100, "aggregate": "mounted", "path": "/mnt/nfs"})
        self.settle()

    def run(self, name, cpus=1, on="a", ha=True, **fields):
        """It starts on that host, and is free to go anywhere."""
        self.admin.request(name, cpus, ha=ha, candidate_hosts=[on], **fields)
        tasks.schedule_pending(), self.hosts[on].settle()
        Request.objects.filter(name=name).update(candidate_hosts=None)
        request = self.admin.get(f"requests/{name}/")
        assert request["status"] == "RUNNING"
        return request

    def switch(self, action, options):
        name = options["plug"]
        assert options["password"] == PASSWORD
        self.calls.append((action, name))
        if self.trouble:
            self.trouble(action)
        if action == "off":
            self.cut_power(name)
        return "off" if name in self.off else "on"

    def cut_power(self, name):
        self.silent.add(name), self.off.add(name)
        note_power_cut(self.hosts[name].plan.folder)
        self.hosts[name].driver = type(self.hosts[name].driver)(*self._driver_arguments(name))

    def _driver_arguments(self, name):
        agent = self.hosts[name]
        return agent.driver.owner, agent.plan.folder, agent.simulation, agent.reported

    def bring_back(self, name):
        self.silent.discard(name), self.off.discard(name)
        self.hosts[name].start()
        self.wait(10)

    def switched_off(self):
        return [name for action, name in self.calls if action == "off"]

    def heard(self):
        return [agent for name, agent in self.hosts.items() if name not in self.silent]

    def settle(self):
        assert any(not sum(agent.step() for agent in self.heard()) for _ in range(10))
        self.fleet.schedule()
        running = [name for agent in self.hosts.values() for name, runs in agent.has().items() if runs]
        assert len(running) == len(set(running)), "a guest runs twice"

    def wait(self, seconds, agents_work=True, look_every=10):
        heartbeats.flush()
        for passed in range(10, seconds + 1, 10):
            self.clock.jump(10)
            for agent in self.heard():
                heartbeats.heard(agent.welcome.host)
            heartbeats.flush()
            if passed % look_every == 0:
                clock_jumps.watch(), heartbeats.update_states(), tasks.recover()
        if agents_work:
            self.settle()

    def lose(self, *names, agents_work=True):
        """They are cut off with their guests running, until the grace time is over and a round has followed up."""
        self.silent.update(names)
        self.wait(DOWN_AND_GRACE, agents_work, look_every=DOWN_AND_GRACE // 2)
        self.wait(10, agents_work=False)

    def where(self, name):
        found = self.admin.get(f"requests/{name}/")
        return found["host"], found["status"]

    def status(self, name="a"):
        return self.admin.get(f"failovers/{name}/")["status"]

    def reason(self, name="a"):
        return self.admin.get(f"failovers/{name}/")["reason"]

    def steps(self, name="a", of=None):
        return [step for step in self.admin.all(f"failovers/{name}/steps/") if step["request"] == of]

    def story(self, name="a", of=None):
        return [step["kind"] for step in self.steps(name, of)]

    def alarms(self):
        return {each["kind"]: each["examples"] for each in self.admin.get("overview/")["attention"]}


@pytest.fixture
def site(admin, fleet, clock, monkeypatch):
    monkeypatch.setattr(Threads, "start", lambda self, work, renew=None: work())
    site = Site(admin, fleet, clock)
    monkeypatch.setitem(fence_agents.simulated, "fence_simulated", site.switch)
    return site


@pytest.fixture
def trio(site):
    site.add("abc")
    return site


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    return lambda body="": monkeypatch.setenv("PATH", write_agent(tmp_path / "bin", body))
