"""Hosts with Moorage's own agent, in threads of the harness. Its calls are real, and its guests simulated."""

import threading
import time

from scheduler.agent.host import Intervals
from scheduler.agent.protocol import HostReport, Milestone, Supply
from scheduler.agent.runner import HostPlan
from scheduler.agent.simulation import BackgroundAgents
from scheduler.agent.state import Record, RecordStore, load_identity
from tests.faults.network import Line
from tests.faults.record import HOST_CPUS
from tests.faults.witness import Copy, WitnessedDriver

PACE = Intervals(look=2, console=60, first_retry=0.2, last_retry=1)
CHANGE_SECONDS = 0.05
"""How long each change to a guest takes, so that faults fall in the middle of some."""
_READS = ("describe", "observe", "console", "exit_of", "seconds_to_next_change", "foreign_guests", "must_fetch")


class Killed(Exception):
    pass


class _OneLife:
    """The driver, for one run of the agent. Once that is killed, none of its steps gets any further."""

    def __init__(self, driver):
        self.driver, self.killed, self.threads = driver, False, set()

    def __getattr__(self, name):
        def call(*arguments):
            self.threads.add(threading.current_thread())
            if name not in _READS:
                time.sleep(CHANGE_SECONDS)
                if self.killed:
                    raise Killed
            return getattr(self.driver, name)(*arguments)

        return call


class Host:
    def __init__(self, name, folder, ports, join_token, witness, simulation):
        self.name, self.folder, self.join_token, self.witness = name, folder, join_token, witness
        self.line, report = Line(ports), HostReport(inventory={"VCPU": Supply(total=HOST_CPUS)})
        self.driver = WitnessedDriver(witness, name, load_identity(folder, False).owner, folder, simulation, report)

    def start_agent(self):
        self.life = life = _OneLife(self.driver)
        plan = HostPlan(self.name, self.folder, lambda *_: [life], durable=False)
        self.agent = BackgroundAgents(self.line.url, self.join_token, [plan], PACE)
        self.agent.start()

    def kill_agent(self):
        self.life.killed = True
        self.line.reset()
        self.agent.stop()
        for thread in list(self.life.threads):
            thread.join(60)
        for guest, record in self._records().all().items():
            if record.phase == "building":
                self.give_up(str(guest))

    def cut_power(self):
        self.kill_agent()
        for guest in self.driver.guests.all():
            self.driver.stop(guest)
        # All the hosts share this machine's boot id, so the records are made to name another.
        records = self._records()
        for guest, record in records.all().items():
            if record.running_in:
                records.put(guest, record.model_copy(update={"running_in": "an earlier boot"}))

    def give_up(self, guest):
        self.witness.copies.get((guest, self.name), Copy()).given_up = True

    def revision_seen(self):
        file = self.folder / "milestone.json"
        return Milestone.model_validate_json(file.read_bytes()).revision if file.exists() else 0

    def _records(self):
        return RecordStore(self.folder / "guests", Record, durable=False)
