from datetime import timedelta

import pytest

from scheduler import tasks
from scheduler.actions.load import reports
from scheduler.actions.planning import plan_runs
from scheduler.agent.load.meters import meter_for
from scheduler.queries.load import levels
from tests.agent.conftest import clock, fleet

__all__ = ["clock", "fleet"]


class Site:
    """Stepped agents whose simulated guests use what their specs say."""

    def __init__(self, fleet, clock):
        self.fleet, self.admin, self.clock = fleet, fleet.admin, clock

    def hosts(self, *names, cpus=10, **metadata):
        for name in names:
            self.fleet.add(name, cpus)
        return self.admin.aggregate("-".join(names), list(names), {"cpu_allocation_ratio": "4", **metadata})

    def guest(self, name, cpus, on, busy=100, memory_mb=1024, gpus=0, **fields):
        specs = {"simulated:cpu_percent": str(busy), "simulated:memory_percent": "25"}
        resources = {"VCPU": cpus, "MEMORY_MB": memory_mb, "PGPU": gpus}
        return self.fleet.run(name, on=on, resources=resources, extra_specs=specs, **fields)

    def set_busy(self, name, percent):
        for agent in self.fleet.agents:
            for id, guest in agent.driver.guests.all().items():
                if guest.name == name:
                    agent.driver.guests.put(id, guest.model_copy(update={"cpu_percent": percent}))

    def measure(self, minutes=1, silent=()):
        for _ in range(minutes):
            self.clock.jump(60)
            for agent in self.fleet.agents:
                if agent.plan.name not in silent:
                    agent.client.report_load(meter_for([agent.driver]).read())
            reports.flush()

    def wait(self, **time):
        """The agents report once at the end."""
        self.clock.jump(timedelta(**time).total_seconds() - 60)
        self.measure()

    def load(self, host):
        return self.admin.get(f"hosts/{host}/")["load"]

    def plan(self, **fields):
        plan = self.admin.post("plans/", {"kind": "rebalance", "goal": "load", **fields})
        return plan | {"steps": self.steps(plan)}

    def steps(self, plan):
        return [(step["request"], step["destination"]) for step in self.admin.all(f"plans/{plan['id']}/steps/")]

    def carry_out(self, plan=None):
        if plan:
            self.admin.post(f"plans/{plan['id']}/apply/", expect=200)
        for _ in range(4):
            plan_runs.advance()
            self.fleet.settle()

    def watch(self):
        tasks.watch_load()
        return self.admin.all("plans/")


@pytest.fixture
def site(clock, fleet):
    clock.now = clock.now.replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
    yield Site(fleet, clock)
    levels.forget()
