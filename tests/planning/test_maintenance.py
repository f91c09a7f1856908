"""Rolling maintenance."""

import signal
from datetime import timedelta
from uuid import uuid4

import pytest
from django.core.management import call_command
from django.utils import timezone

from scheduler.actions.accounting import ledger, reviews
from scheduler.actions.fleet import heartbeats
from scheduler.actions.planning import plan_runs, studies
from scheduler.actors import SCHEDULER
from scheduler.models import Agent, ListeningPeriod, Provider
from scheduler.queries.accounting import invariants
from scheduler.queries.planning import plan_hosts
from tests.access.world import AGENT_CREDENTIAL, AGENT_REPORT
from tests.leases.clock import Clock, at
from tests.parts import eventually, stop
from tests.placement.clients import Placement


@pytest.fixture
def clock():
    with Clock(0) as clock:
        yield clock


def fleet(admin, names, **metadata):
    ids = {name: admin.host(name, 8)["id"] for name in names}
    admin.aggregate("all", list(names), metadata)
    return ids


class Maintenance:
    def __init__(self, admin, work, **question):
        self.admin, self.work = admin, work
        self.made = admin.post("plans/", {"kind": "maintenance", **(question or {"aggregate": "all"})})
        self.path = f"plans/{self.made['id']}/"

    def do(self, doing, expect=200, **body):
        return self.admin.post(f"{self.path}{doing}/", body, expect)

    def hosts(self):
        return {each["host"]: each["status"] for each in self.admin.all(f"{self.path}hosts/")}

    def settle(self):
        """Work and confirm moves until only the operator can take it further. Returns the plan."""
        quiet = 0
        while quiet < 3:
            revision = self.admin.get("events/")["revision"]
            self.work()
            for move in self.admin.all("moves/?status=MOVING"):
                self.admin.post(f"moves/{move['id']}/confirm/", {}, 200)
            quiet = quiet + 1 if revision == self.admin.get("events/")["revision"] else 0
        assert invariants.breaches() == []
        return self.admin.get(self.path)

    def run(self, each_round=lambda: None):
        """As the loop in the manual does. Returns the hosts of each round, and the plan at its end."""
        rounds = []
        while names := (plan := self.settle())["maintenance"]["handed_over"]:
            rounds.append("".join(names))
            each_round()
            for name in names:
                host = self.admin.get(f"hosts/{name}/")
                assert not host["enabled"] and not any(host["used"].values())
                self.do(f"hosts/{name}/done")
        return rounds, plan


@pytest.fixture
def maintain(admin, work):
    return lambda **question: Maintenance(admin, work, **question)


def disabled(admin):
    return [host["name"] for host in admin.all("hosts/") if not host["enabled"]]


@pytest.mark.both_databases
def test_each_host_is_drained_handed_over_and_returned(admin, put, maintain):
    fleet(admin, "abcd", placement_policy="pack")
    put(a=[2], b=[2, 1], c=[2, 1], d=[1, 1, 1])
    plan = maintain()
    assert (plan.made["status"], plan.made["moves"]["total"], disabled(admin)) == ("READY", 1, [])
    plan.do("hosts/a/done", 409)
    plan.do("apply")
    rounds, end = plan.run()
    assert (rounds, end["status"], end["maintenance"]["hosts"]["done"], disabled(admin)) == ([*"abcd"], "DONE", 4, [])
    later = admin.all(f"{plan.path}steps/")[1:]
    assert later and all(step["destination"] < step["source"] for step in later), "Guests go to finished hosts"
    assert plan.do("hosts/a/done")["status"] == "DONE"
    told = [
        each["data"]["host"]
        for each in admin.get("events/?after=0&limit=1000")["results"]
        if each["type"] == "handed_over"
    ]
    assert told == [*"abcd"]
    assert "marked a as returning in" in [each["verb"] for each in admin.all("audit/")]


def test_it_takes_as_many_at_once_as_a_group_allows(admin, put, maintain):
    fleet(admin, "abcde")
    assert (plan := maintain(aggregate="all", at_once=2)).do("apply") and plan.run()[0] == ["ab", "cd", "e"]
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    put({"group": "apart"}, a=[1], b=[1], c=[1], d=[1])
    (plan := maintain(aggregate="all", at_once=3)).do("apply")

    def still_apart():
        assert len({each["host"] for each in admin.all("requests/")}) == 4

    rounds, end = plan.run(still_apart)
    assert (sorted(rounds), end["status"]) == ([*"abcde"], "DONE")


def test_a_soft_group_is_kept_apart_where_going_slower_allows_it(admin, put, maintain, where):
    fleet(admin, "abc")
    admin.post("groups/", {"name": "apart", "policy": "soft-anti-affinity"})
    put({"group": "apart"}, a=[1], b=[1])
    (plan := maintain(aggregate="all", at_once=2)).do("apply")
    spread = []
    assert plan.run(lambda: spread.append(len(set(where().values()))))[1]["status"] == "DONE"
    assert spread == [2, 2, 2]


def test_the_room_for_failures_is_never_short(admin, put, maintain):
    fleet(admin, "abcd")
    put(a=[6], b=[6])
    admin.patch("aggregates/all/", {"metadata": {"failover_reserve": "1"}})
    (plan := maintain(aggregate="all", at_once=2)).do("apply")
    lacking = []
    rounds, end = plan.run(lambda: lacking.append(admin.get("reserves/")["results"][0]["short"]))
    assert (len(rounds), end["status"], lacking) == (4, "DONE", [{}] * 4)
    admin.patch("hosts/d/", {"inventory": {"VCPU": 3, "MEMORY_MB": 16384}})
    blocked = maintain(hosts=["a", "b", "c"])
    assert blocked.made["status"] == "BLOCKED"
    assert blocked.do("apply", 409)["code"] == "plan_blocked"


def test_a_host_is_not_handed_over_if_another_has_failed_meanwhile(admin, put, maintain, work):
    fleet(admin, "abcd")
    put(a=[6], b=[6])
    admin.patch("aggregates/all/", {"metadata": {"failover_reserve": "1"}})
    (plan := maintain(hosts=["d"])).do("apply")
    work()
    assert plan.hosts() == {"d": "DRAINING"}
    admin.patch("hosts/c/", {"enabled": False})
    paused = plan.settle()
    assert (paused["status"], disabled(admin)) == ("PAUSED", ["c"])
    assert "would lack 4 VCPU for the loss of any one host" in paused["reason"]
    admin.patch("hosts/c/", {"enabled": True})
    plan.do("resume")
    assert plan.run()[0] == ["d"]


def test_what_cannot_be_emptied_is_named_beforehand_and_can_be_skipped(admin, account, put, maintain, clock):
    ids = fleet(admin, "abcd")
    Placement.in_process(account("nova", "service").token).claim(uuid4(), {ids["b"]: {"VCPU": 1}})
    admin.patch("hosts/c/", {"inventory": {"VCPU": 8, "PGPU": 1}})
    admin.post("leases/", {"name": "gpu", "start": at(1), "end": at(2), "resources": {"PGPU": 1}})
    admin.post("leases/", {"name": "cpu", "start": at(1), "end": at(2), "resources": {"VCPU": 8}})
    admin.patch("hosts/d/", {"enabled": False, "disabled_reason": "Fan"})
    admin.host("spare", 8)
    plan = maintain()
    reasons = {each["host"]: each["reason"] for each in admin.all(f"{plan.path}hosts/")}
    assert (plan.made["status"], reasons["a"], reasons["c"]) == ("BLOCKED", None, "Lease gpu would be degraded.")
    assert "another service" in reasons["b"]
    plan.do("apply", partial=True)
    rounds, end = plan.run()
    assert (rounds, end["status"], end["reason"]) == (["a", "d"], "INCOMPLETE", "It skipped 2 of its 4 hosts.")
    assert disabled(admin) == ["d"] and not any(lease["degraded"] for lease in admin.all("leases/"))


def test_the_preview_puts_no_lease_on_a_host_that_goes_out_in_the_same_round(admin, maintain, clock):
    fleet(admin, "abc")
    admin.post("leases/", {"name": "cpu", "start": at(1), "end": at(2), "resources": {"VCPU": 8}})
    [lease] = maintain(hosts=["a", "b"], at_once=2).made["leases"]
    assert lease["hosts"] == ["c"]


def test_guests_keep_their_lease_device_volume_and_address_at_a_full_quota(admin, place, maintain, clock):
    for name in "abc":
        admin.host(name, 8, inventory={"PGPU": 1})
    admin.aggregate("all", [*"abc"], {})
    admin.post("pools/", {"name": "nfs", "capacity_gb": 100, "aggregate": "all"})
    admin.post("networks/", {"name": "net", "project": "admin", "kind": "overlay", "cidr": "10.0.0.0/24"})
    admin.post("volumes/", {"name": "data", "size_gb": 5})
    admin.post("leases/", {"name": "mine", "end": at(2), "resources": {"VCPU": 4}})
    place("leased", 4, lease="mine")
    before = place(
        "rich", resources={"VCPU": 2, "PGPU": 1, "DISK_GB": 5}, root_pool="nfs", volumes=["data"], networks=["net"]
    )
    admin.patch("projects/admin/", {"quota": {"VCPU": 6}})
    (plan := maintain()).do("apply")
    assert plan.run()[1]["status"] == "DONE"
    after = admin.get("requests/rich/")
    assert after["interfaces"] == before["interfaces"] and after["volumes"] == before["volumes"]
    assert {move["request"] for move in admin.all("moves/")} == {"leased", "rich"}
    assert not admin.get("leases/mine/")["degraded"]


def test_cancelling_leaves_out_only_the_hosts_that_are_handed_over(admin, put, maintain, work):
    fleet(admin, "abc")
    put(b=[1])
    (plan := maintain(hosts=[*"abc"], at_once=2)).do("apply")
    work(), work()
    assert plan.hosts() == {"a": "HANDED_OVER", "b": "DRAINING", "c": "PENDING"}
    assert admin.post(f"plans/{admin.post('plans/', {'hosts': ['c']})['id']}/apply/", {}, 409)["code"] == "plan_overlap"
    plan.do("cancel")
    assert (disabled(admin), [row.host.name for row in plan_hosts.away()]) == (["a"], ["a"])
    assert maintain(hosts=["a"]).do("apply", 409)["code"] == "plan_overlap"
    plan.do("hosts/a/done")
    assert (plan.settle()["status"], disabled(admin), list(plan_hosts.away())) == ("CANCELLED", [], [])


def test_a_review_after_a_restore_holds_it(admin, maintain):
    fleet(admin, "ab")
    (plan := maintain()).do("apply")
    assert plan.settle()["maintenance"]["handed_over"] == ["a"]
    with ledger.write(SCHEDULER) as tx:
        reviews.open_review(tx, "restore", "The ledger was restored.")
    assert plan.settle()["maintenance"]["handed_over"] == []
    plan.do("hosts/a/done")
    plan.settle()
    assert plan.hosts() == {"a": "RETURNING", "b": "PENDING"}
    admin.post("review/finish/", {}, 200)
    assert plan.run()[0] == ["b"]


class TestHealthCheck:
    @pytest.fixture
    def plan(self, admin, maintain, clock):
        admin.post("agent/enrol/", {"name": "a", "credential": AGENT_CREDENTIAL, "report": AGENT_REPORT}, 200)
        admin.host("b")
        (plan := maintain(hosts=["a", "b"], return_timeout=600)).do("apply")
        assert plan.settle()["maintenance"]["handed_over"] == ["a"]
        return plan

    def passes(self, clock, minutes, *, heard):
        clock.hours += minutes / 60
        now = timezone.now()
        ListeningPeriod(1, now - timedelta(hours=1), now).save()
        if heard:
            Agent.objects.update(heard_at=now)
        heartbeats.update_states()

    def test_it_pauses_for_a_host_that_stays_silent_after_done(self, admin, plan, clock):
        plan.do("hosts/a/done")
        self.passes(clock, 9, heard=False)
        assert (plan.settle()["status"], plan.hosts()) == ("APPLYING", {"a": "RETURNING", "b": "PENDING"})
        self.passes(clock, 2, heard=False)
        assert plan.settle()["reason"].startswith("a has not come back. Its agent has not been heard from")
        plan.do("resume")
        assert plan.settle()["status"] == "APPLYING"
        self.passes(clock, 1, heard=True)
        assert (plan.run()[0], disabled(admin)) == (["b"], [])

    def test_long_work_is_no_failure_but_long_silence_is(self, admin, plan, clock):
        self.passes(clock, 120, heard=True)
        self.passes(clock, 5, heard=False)
        assert (plan.settle()["status"], Provider.objects.get(name="a").state) == ("APPLYING", "down")
        self.passes(clock, 6, heard=False)
        assert "nobody has reported it as done" in plan.settle()["reason"]
        plan.do("hosts/a/skip"), plan.do("resume")
        rounds, end = plan.run()
        assert (rounds, end["status"], disabled(admin)) == (["b"], "INCOMPLETE", ["a"])

    def test_a_host_that_comes_back_smaller_waits_for_an_admin(self, admin, plan, clock):
        admin.patch("hosts/a/", {"inventory": {"VCPU": 1}})
        plan.do("hosts/a/done")
        self.passes(clock, 11, heard=True)
        assert "It has " in plan.settle()["reason"]
        admin.patch("hosts/a/", {"enabled": True})
        plan.do("resume")
        assert plan.run()[1]["status"] == "DONE"


def test_a_round_that_was_worked_out_for_a_skipped_host_is_dropped(admin, put, maintain, monkeypatch):
    fleet(admin, "abc")
    put(a=[1])
    (plan := maintain(hosts=[*"ab"])).do("apply")
    plan_runs.advance()
    monkeypatch.setattr(studies, "SLICE_SECONDS", 0)
    [run] = studies.take_up()
    assert studies.go_on(run)
    plan.do("hosts/a/skip")
    while studies.go_on(run):
        pass
    assert (plan.run()[0], admin.all("moves/")) == (["b"], [])


@pytest.mark.parametrize(
    "question", [{"at_once": 0}, {"at_once": 51}, {"budget": 3}, {"hosts": []}, {"kind": "drain", "at_once": 2}]
)
def test_bad_questions_are_refused(admin, question):
    admin.host("a")
    admin.post("plans/", {"kind": "maintenance", "hosts": ["a"], **question}, 400)


def test_the_command_shows_the_hosts_and_can_apply_the_plan(admin, capsys, monkeypatch):
    monkeypatch.setattr("portal.management.base.MoorageCommand.prepare_database", lambda self: None)
    fleet(admin, ["first", "second"])
    call_command("maintain", "--aggregate", "all", "--at-once", "2", "--apply")
    [plan] = admin.all("plans/")
    assert (plan["status"], plan["maintenance"]["at_once"], "second" in capsys.readouterr().out) == (
        "APPLYING",
        2,
        True,
    )


def test_it_goes_on_after_the_server_is_killed(embedded):
    server, api = embedded.serve(), embedded.api
    fleet(api, "ab")
    (plan := Maintenance(api, None)).do("apply")
    eventually(lambda: plan.hosts()["a"] == "HANDED_OVER")
    plan.do("hosts/a/done")
    stop(server, signal.SIGKILL)
    embedded.serve()
    eventually(lambda: plan.hosts() == {"a": "DONE", "b": "HANDED_OVER"})
    plan.do("hosts/b/done")
    eventually(lambda: api.get(plan.path)["status"] == "DONE")


def test_a_guest_whose_moves_fail_pauses_it_with_the_cause_and_the_way_on(admin, put, maintain, work):
    fleet(admin, "ab"), put(a=[2])
    plan = maintain(hosts=["a"])
    plan.do("apply")
    for _ in range(20):
        work()
        for move in admin.all("moves/?status=MOVING"):
            admin.post(f"moves/{move['id']}/report/", {"number": 1, "step": "failed", "reason": "No route"}, 200)
    paused = admin.get(plan.path)
    assert paused["status"] == "PAUSED" and "No route" in paused["reason"] and "move it yourself" in paused["reason"]
    admin.post(f"moves/{admin.post('requests/a0/move/', {})['id']}/confirm/", {}, 200)
    plan.do("resume")
    assert plan.run()[0] == ["a"]
