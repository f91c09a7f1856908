"""A round on hosts with agents: an owner works with guests while faults happen, and a witness watches the guests.

A restore loses acknowledged writes by its nature, so this round does not ask that all are kept. It asks that no guest
runs twice, that none is removed without an order, and that the ledger ends up saying what the hosts really have.
"""

import subprocess
import time
from contextlib import ExitStack, suppress

from scheduler.agent.drivers.simulated import Simulation
from tests.faults import fence_switch, judge
from tests.faults.clients import PATIENCE_SECONDS, Surprise
from tests.faults.guest_clients import ANSWERS, HANDS_OFF, LIFETIME_SECONDS, Owner, Reviewer, as_text
from tests.faults.hosts import Host
from tests.faults.launcher import OFFSET
from tests.faults.rounds import SETTLE_SECONDS, Round
from tests.faults.witness import Witness

HOSTS = 4
WRITES_BETWEEN_FAULTS = 1
SHORT_LIFE_SECONDS = 5
TICK_SECONDS = 1.2
"""Long enough for the periodic tasks to have had their chance."""
FAULTS = {
    "partition": 40,
    "lose_replies": 40,
    "partition_all": 12,
    "kill_an_agent": 32,
    "reboot_a_host": 16,
    "jump_forward": 4,
    "jump_back": 2,
    "restore": 5,
    "roll_back": 5,
    "lose_a_host": 1,
    "cut_off_and_fence": 3,
}
"""How often each comes in a long round, in which each of the cluster's own faults comes once."""


class GuestRound(Round):
    def __init__(self, cluster, seed):
        super().__init__(cluster, seed)
        self.witness, self.folder, self.hosts = Witness(), cluster.installation.folder, []
        self.reviewer = Reviewer(cluster, self.record, f"{seed} reviewer", self.witness)

    def schedule(self, count):
        deck = [*(fault for fault, times in FAULTS.items() for _ in range(times)), *self.cluster.FAULTS]
        return [fault for _ in range(0, count, len(deck)) for fault in self.random.sample(deck, len(deck))][:count]

    def play(self, faults):
        """Returns what was found wrong."""
        with ExitStack() as running:
            try:
                self._start(running)
                with self._running([Owner(self.cluster, self.record, self.seed, self.witness)]):
                    self._inflict_all(faults)
                self._await("the last review to be settled", self.reviewer.is_settled)
                self.ending = self._come_to_rest()
            except Surprise as surprise:
                return [*self.witness.findings, *self.record.surprises, str(surprise)]
        return judge.guest_findings(self.record, self.witness.findings, self.ending)

    def await_writes(self, count=WRITES_BETWEEN_FAULTS):
        super().await_writes(count)

    def _await(self, what, check, seconds=PATIENCE_SECONDS):
        deadline = time.monotonic() + seconds
        while not check():
            if time.monotonic() > deadline:
                raise Surprise(f"Waited in vain for {what}.")
            time.sleep(0.25)

    def _start(self, running):
        installation = self.cluster.installation
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": installation.log_file.open("a")}
        command = [*installation.command, "operator"]
        self.operator = running.enter_context(subprocess.Popen(command, env=installation.env, text=True, **pipes))
        running.callback(pipes["stderr"].close)
        for index in (0, 1):
            self.cluster.await_server(index)
        self.admin.call("POST", "projects/", {"name": "north"}, (201,))
        token, simulation = self.admin.call("POST", "join-tokens/", {}, (201,)).json()["token"], Simulation()
        for name in (f"host-{number}" for number in range(HOSTS)):
            self.hosts.append(
                host := Host(name, self.folder / name, self.cluster.ports, token, self.witness, simulation)
            )
            host.start_agent()
            running.callback(host.line.close)
            running.callback(host.kill_agent)
        self._await("the hosts to enrol", lambda: all(host.revision_seen() for host in self.hosts))

    def _inflict_all(self, faults):
        self._await("a first migration", lambda: self.witness.seen["migrations"] or self.record.surprises)
        # Each way back is prepared well before it is taken, so that much is lost.
        self._keep_past("backup"), self._keep_past("copy")
        for fault in faults:
            self.await_writes()
            if self.record.surprises or self.witness.findings:
                return
            self.faults.append(fault)
            getattr(self, fault)() if fault in FAULTS else getattr(self.cluster, fault)(self)

    def partition(self, hosts=None, losing="everything"):
        hosts = hosts or [self.random.choice(self.hosts)]
        for host in hosts:
            host.line.loses = losing
        time.sleep(self.random.uniform(0.1, 0.7))
        for host in hosts:
            host.line.mend()

    def lose_replies(self):
        self.partition(self.random.sample(self.hosts, 2), "replies")

    def partition_all(self):
        self.partition(self.hosts)

    def kill_an_agent(self):
        host = self.random.choice(self.hosts)
        host.kill_agent(), host.start_agent()

    def reboot_a_host(self):
        host = self.random.choice(self.hosts)
        host.cut_power(), host.start_agent()

    def lose_a_host(self):
        """It is off until it counts as down and is evacuated, and then it comes back with its guests' disks."""
        host = self.random.choice(self.hosts)
        host.cut_power()
        path = f"hosts/{host.name}/"
        self._await("the host to be down", lambda: self.admin.call("GET", path).json()["state"] == "down")
        evacuation = self.admin.call("POST", f"{path}evacuate/", {"is_off": True, "auto_confirm": True}, (200, 409))
        for move in evacuation.json().get("moves", ()):
            host.give_up(move["request_id"])
        self.await_writes()
        host.start_agent()

    def cut_off_and_fence(self):
        """A live host loses its line, and its guests run on until Moorage's fence agent cuts the power."""
        wanted = {"name": HANDS_OFF + self.admin.new_id()[:8], "project": "north", "resources": {"VCPU": 1}, "ha": True}
        guest = self.admin.call("POST", "requests/", wanted, (201,)).json()["id"]
        self._await("the guest to run", lambda: self._runs_on(guest))
        host = self._runs_on(guest)
        asked, off = fence_switch.files(self.cluster.installation, host.name)
        method = {"agent": fence_switch.AGENT, "options": {"ip": "127.0.0.1", "plug": host.name}}
        self.admin.call("PUT", f"hosts/{host.name}/fencing/", method, (200,))
        host.line.loses = "everything"
        self._await("the order to power off", lambda: self._proceed_if_held() or asked.exists())
        # A restart that did not wait for the switch would now find the first copy running.
        time.sleep(TICK_SECONDS)
        if self._runs_on(guest) is not host:
            raise Surprise(f"{guest} did not run on while {host.name} was only cut off.")
        host.cut_power(), off.touch()
        self._await("the guest to run elsewhere", lambda: self._proceed_if_held() or self._runs_on(guest))
        self.admin.call("POST", f"failovers/{host.name}/dismiss/", {}, (200,))
        for step in self.admin.all(f"failovers/{host.name}/steps/"):
            if step["move_id"]:
                host.give_up(step["request_id"])
        self.admin.call("DELETE", f"hosts/{host.name}/fencing/", None, (204, 404))
        asked.unlink(), off.unlink(), host.line.mend(), host.start_agent()
        self.witness.seen["failovers"] += 1
        self.witness.order_deletion(guest)
        self.admin.call("DELETE", f"requests/{guest}/", None, (*ANSWERS, 204))

    def _runs_on(self, guest):
        running = self.witness.guests()
        return next((host for host in self.hosts if running.get((guest, host.name), (0, False))[1]), None)

    def _proceed_if_held(self):
        """On a busy machine a server can miss its own heartbeat, and then rightly asks."""
        for failover in self.admin.all("failovers/?status=HELD"):
            self.admin.call("POST", f"failovers/{failover['id']}/proceed/", {}, ANSWERS)

    def jump_forward(self):
        """Past every expiry time, and then it is set right."""
        self._set_clock(2 * LIFETIME_SECONDS)
        self._await("the jump to be noticed", lambda: self.admin.call("GET", "review/").json()["open"])
        time.sleep(TICK_SECONDS)
        self._set_clock(0)
        self._await("the review to be settled", self.reviewer.is_settled)

    def jump_back(self):
        self._set_clock(-3600)
        time.sleep(TICK_SECONDS)
        self._set_clock(0)
        time.sleep(TICK_SECONDS)
        self._await("the review to be settled", self.reviewer.is_settled)

    def restore(self):
        self._go_back("restore", "backup")

    def roll_back(self):
        """Behind Moorage's back."""
        self._go_back("put-back", "copy")

    def _go_back(self, doing, past):
        """One host is cut off meanwhile, so that the others report first."""
        late = self.random.choice(self.hosts).line
        late.loses = "everything"
        self._operate(doing, past)
        for host in self.hosts:
            host.line.reset()
        self._await("a review to open", self._is_in_doubt)
        time.sleep(TICK_SECONDS)
        late.mend()
        self._await("the review to be settled", self.reviewer.is_settled)
        self._keep_past(past)

    def _is_in_doubt(self):
        review = self.admin.call("GET", "review/").json()
        return review["open"] and review["cause"] != "clock"

    def _keep_past(self, past):
        """One guest is about to expire in it, and is extended straight afterwards."""
        running = self.admin.all("requests/?status=RUNNING")
        guest, end = running and self.random.choice(running)["id"], time.time() + SHORT_LIFE_SECONDS
        if guest:
            self.witness.order_deletion(guest, at=end)
            self.admin.call("PATCH", f"requests/{guest}/", {"expires_at": as_text(end)}, (*ANSWERS, 400))
        self._operate(past, past)
        if guest and self.admin.call("PATCH", f"requests/{guest}/", {"expires_at": None}, ANSWERS).is_success:
            self.witness.order_deletion(guest, at=float("inf"))
            self.reviewer.extended.add(guest)
        if past == "copy":
            self._show_agents_something_newer()

    def _show_agents_something_newer(self):
        """An agent can show only the loss of what it has seen."""
        project = self.admin.call("POST", "projects/", {"name": self.admin.new_id()}, (201,)).json()
        revision = self.admin.all(f"events/?prefix=project/{project['id']}")[0]["revision"]
        for host in self.hosts:
            host.line.reset()
        self._await("the agents to sync", lambda: min(map(Host.revision_seen, self.hosts)) >= revision)

    def _operate(self, doing, file):
        print(doing, self.folder / file, file=self.operator.stdin, flush=True)
        if self.operator.stdout.readline() != "done\n":
            raise Surprise(f"The {doing} failed: {self.cluster.installation.log()[-2000:]}")

    def _set_clock(self, offset):
        with open(self.cluster.installation.env["FAULTS_CLOCK_FILE"], "r+b", buffering=0) as file:
            file.write(OFFSET.pack(offset))

    def _come_to_rest(self):
        def ending():
            return judge.GuestEnding(self.admin.all("requests/"), self.admin.all("claims/"), self.witness.guests(), "")

        def is_at_rest():
            for move in self.admin.all("moves/?status=AWAITING_CONFIRM"):
                self.admin.call("POST", f"moves/{move['id']}/confirm/", {}, ANSWERS)
            self.last = ending()
            return self.reviewer.is_settled() and not list(judge.ledger_matches_hosts(self.last))

        # The judge names whatever this gives up on.
        with suppress(Surprise):
            self._await("rest", is_at_rest, SETTLE_SECONDS)
        self.last.audit = self.audit()
        return self.last
