"""The ledger's state machine with moves, agents, dead hosts, timeouts, and reports that come late or twice.

Beside the ledger's invariants it checks the simulated guests: none runs twice, or beyond what is claimed for it.
"""

import random
from collections import Counter
from contextlib import suppress

from django.db.models import Q, Sum
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from scheduler.actions.scheduling import worker
from scheduler.agent.client import Refused, Unreachable
from scheduler.agent.drivers.base import DriverError
from scheduler.models import Claim, Move, Request
from scheduler.models.moves import OPEN
from scheduler.queries.accounting import snapshots
from tests.accounting.machine import INVENTORIES, LedgerMachine, run
from tests.agent.stepped import Clock, Fleet

MANAGED = ["m0", "m1", "m2"]
TROUBLES = [*[None] * 8, "expect", "send", "send", "resize", "create"]
NETWORKS = ["good", "good", "good", "loses the reply", "delays the report"]
EVENTS = {
    "move": 5,
    "decide_on_a_move": 5,
    "agent_works": 14,
    "agent_reads_its_work_and_acts_later": 2,
    "reports_come_late_or_again": 2,
    "automation_reports": 1,
    "time_passes": 0.4,
    "a_migration_is_ignored": 1.2,
    "host_dies": 0.5,
    "hosts_return_and_everything_settles": 0.7,
    "delete_a_moving_request": 0.2,
}
TIMEOUT_SECONDS = 70


class Network:
    """Stands between an agent and the server, and keeps each report on a move so that it can come again."""

    def __init__(self, server, kept):
        self.call_through, self.kept, self.mood = server.call, kept, "good"
        server.call = self.call

    def call(self, method, path, *rest):
        if not path.startswith("moves/"):
            return self.call_through(method, path, *rest)
        mood, self.mood = self.mood, "good"
        report = {"send": lambda: self.call_through(method, path, *rest), "delivered": mood != "delays the report"}
        self.kept.append(report)
        reply = report["send"]() if report["delivered"] else None
        if mood != "good":
            raise Unreachable(mood)
        return reply


class MovesMachine(LedgerMachine):
    folders = monkeypatch = None

    @initialize(inventories=st.lists(INVENTORIES, min_size=3, max_size=3))
    def set_up(self, inventories):
        super().set_up(inventories)
        self.admin.request("by-hand", candidate_hosts=["h0"])
        self.chance, self.clock = random.Random(), Clock(self.monkeypatch)
        self.fleet = Fleet(self.admin, worker.schedule_pending, self.folders.mktemp("agents"))
        self.agents = {name: self.fleet.add(name, 8) for name in MANAGED}
        self.reports, self.dead, self.planned = [], set(), {}
        self.networks = {name: Network(agent.server, self.reports) for name, agent in self.agents.items()}
        for name in MANAGED:
            self.admin.request(f"on-{name}", resources={"VCPU": 2, "MEMORY_MB": 1024}, candidate_hosts=[name])
        self.fleet.settle()
        for seed in (0, 1):
            self.many_things_happen(seed)

    def some_request(self, pick, **filters):
        """For the inherited rules, in which an admin reports or forces at random: only where no agent knows better."""
        known = Request.objects.filter(Q(host__name__in=MANAGED) | Q(moves__destination__name__in=MANAGED))
        return super().some_request(pick, id__in=Request.objects.exclude(id__in=known.values("id")), **filters)

    def some_move(self):
        found = list(Move.objects.filter(status__in=OPEN).order_by("sequence") or Move.objects.order_by("sequence"))
        return self.chance.choice(found) if found else None

    def alive(self):
        return [agent for name, agent in self.agents.items() if name not in self.dead]

    @rule(seed=st.integers(0, 2**32))
    def many_things_happen(self, seed):
        """A move takes a dozen events to run its course, which rules drawn one by one seldom add up to."""
        self.chance.seed(f"{seed} {self.seen.total()}")
        for event in self.chance.choices(list(EVENTS), list(EVENTS.values()), k=40):
            note(event)
            getattr(self, event)()
            self.guests_stay_within_their_claims()

    def move(self):
        chance = self.chance
        if request := super().some_request(chance.randrange(60), host__isnull=False, move_id=None):
            size = {"resources": {"VCPU": chance.randint(1, 4), "MEMORY_MB": chance.choice([512, 2048])}}
            wish = chance.choice([{}, size, {**size, "host": chance.choice(MANAGED)}])
            self.attempt("POST", f"requests/{request.id}/move/", {**wish, "auto_confirm": chance.random() < 0.2})

    def decide_on_a_move(self):
        if move := self.some_move():
            step = self.chance.choice(["confirm", "revert", "abandon" if self.dead else "confirm"])
            self.attempt("POST", f"moves/{move.id}/{step}/")
            assert move.status in OPEN or Move.objects.get(id=move.id).status == move.status

    def automation_reports(self):
        if move := self.some_move():
            report = {"number": 1, "step": self.chance.choice(["arrived", "failed"])}
            self.attempt("POST", f"moves/{move.id}/report/", report)

    def delete_a_moving_request(self):
        if move := self.some_move():
            self.attempt("DELETE", f"requests/{move.request_id}/")

    def agent_works(self):
        self.work(self.chance.choice(MANAGED), self.chance.choice(TROUBLES), self.chance.choice(NETWORKS))

    def work(self, name, trouble, network):
        if name not in self.dead:
            self.agents[name].simulation.failing, self.networks[name].mood = {trouble}, network
            for step in self.planned.pop(name, None) or self.agents[name].steps():
                with suppress(Refused, Unreachable, DriverError):
                    step()
            self.networks[name].mood = "good"

    def agent_reads_its_work_and_acts_later(self):
        if (name := self.chance.choice(MANAGED)) not in self.dead:
            self.planned[name] = self.agents[name].steps()

    def reports_come_late_or_again(self):
        for report in self.chance.sample(self.reports[-6:], len(self.reports[-6:]) // 2):
            revision = snapshots.head().revision
            with suppress(Refused):
                report["send"]()
            assert not report["delivered"] or snapshots.head().revision == revision
            self.seen["repeated report" if report["delivered"] else "late report"] += 1
            report["delivered"] = True

    def time_passes(self):
        self.clock.run(TIMEOUT_SECONDS + 10, heard=self.alive())

    def a_migration_is_ignored(self):
        if request := super().some_request(self.chance.randrange(60), host__state="up", move_id=None):
            self.attempt("POST", f"requests/{request.id}/move/", {})
            self.time_passes()

    def host_dies(self):
        name = self.chance.choice(MANAGED)
        driver = self.agents[name].driver
        self.dead.add(name)
        self.planned.pop(name, None)
        self.fleet.peers.pop(str(driver.owner), None)
        for guest, found in driver.guests.all().items():
            driver.guests.put(guest, found.model_copy(update={"running": False}))
        self.time_passes()
        if self.chance.random() < 0.7:
            self.attempt("POST", f"hosts/{name}/evacuate/", {"is_off": True})

    def hosts_return_and_everything_settles(self):
        for name in self.dead:
            self.agents[name].start()
        self.dead = set()
        self.clock.run(10, heard=self.alive())
        for name in MANAGED:
            self.work(name, None, "good")
        self.fleet.settle()
        assert not Move.objects.filter(status="MOVING", by_agents=True).exists()
        for request in Request.objects.filter(host__name__in=MANAGED, move_id=None):
            guest = self.agents[request.host.name].driver.guests.get(request.id)
            if request.status == "ERROR":
                # Only an admin's word can put a request where its guest is not.
                assert request.moves.filter(Q(kind="evacuate") | Q(reason__contains="gave up")).exists()
            else:
                assert (guest.running, guest.resources) == (request.status == "RUNNING", request.resources)
                assert sum(request.id in agent.guests.records.all() for agent in self.alive()) == 1

    @invariant()
    def guests_stay_within_their_claims(self):
        copies = Counter()
        for name, agent in self.agents.items():
            for id, guest in agent.driver.guests.all().items():
                if guest.running:
                    copies[id] += 1
                    owners = [id, Request.objects.get(id=id).move_id]
                    claims = Claim.objects.filter(consumer_id__in=owners, provider__name=name)
                    held = Counter(dict(claims.values_list("resource_class").annotate(Sum("amount"))))
                    assert Counter(guest.resources) <= held, f"{guest.name} on {name}"
        assert max(copies.values(), default=0) <= 1

    def teardown(self):
        try:
            self.seen.update(word for move in Move.objects.all() for word in (move.kind, move.status))
            self.seen["timeout"] += Move.objects.filter(reason__contains="not ready within").count()
        finally:
            super().teardown()


def test_random_moves_keep_the_invariants(admin, tenant, tmp_path_factory, monkeypatch, settings):
    settings.DEPLOY_TIMEOUT_SECONDS = TIMEOUT_SECONDS
    MovesMachine.folders, MovesMachine.monkeypatch = tmp_path_factory, monkeypatch
    seen = +run(MovesMachine, admin, tenant, examples=3, steps=8)
    assert {"migrate", "resize", "CONFIRMED", "REVERTED", "FAILED", "timeout", "repeated report"} <= set(seen)
