"""A stepped agent behind a network that loses and delays, and a watch on whether it is told of its work."""

from contextlib import suppress

from scheduler.agent.client import Refused, Unreachable
from scheduler.agent.drivers.base import DriverError
from scheduler.models import Event
from scheduler.queries.accounting import snapshots


class WatchedAgent:
    def __init__(self, stepped):
        self.stepped, self.alive, self.planned = stepped, True, None
        self.network, self.reports = "good", []
        """Each report on a move is kept, so that it can come again."""
        self._idle_at = None
        self._call, stepped.server.call = stepped.server.call, self._call_through_network

    def _call_through_network(self, method, path, *rest):
        if not path.startswith("moves/"):
            return self._call(method, path, *rest)
        network, self.network = self.network, "good"
        report = {"send": lambda: self._call(method, path, *rest), "delivered": network != "delays the report"}
        self.reports.append(report)
        reply = report["send"]() if report["delivered"] else None
        if network != "good":
            raise Unreachable(network)
        return reply

    def guests(self):
        return self.stepped.driver.guests.all()

    def steps(self):
        """An idle agent asks again only after an event for its host, or a change to its own guests or mounts."""
        has_news, steps = self.stepped.guests.pools.have_news(), self.stepped.steps()
        if steps and not has_news and self._idle_at and self._idle_at[1] == self.guests():
            told = Event.objects.filter(revision__gt=self._idle_at[0], host_id=self.stepped.welcome.host)
            assert told.exists(), f"No event woke {self.stepped.plan.name} for its work"
        self._idle_at = None if steps else (snapshots.head().revision, self.guests())
        return steps

    def work(self, trouble=None, network="good"):
        """Returns how many steps it took."""
        self.stepped.simulation.failing, self.network = {trouble}, network
        steps, self.planned = self.planned or self.steps(), None
        for step in steps:
            with suppress(Refused, Unreachable, DriverError):
                step()
        self.network = "good"
        return len(steps)

    def lose_power(self):
        driver = self.stepped.driver
        self.alive, self.planned, self._idle_at = False, None, None
        driver.simulation.hosts.pop(str(driver.owner), None)
        for id, guest in self.guests().items():
            driver.guests.put(id, guest.model_copy(update={"running": False}))

    def boot(self):
        self.stepped.start()
        self.alive = True
