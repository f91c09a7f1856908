import signal
from uuid import uuid4

import pytest

from portal.api.planning import plans as routes
from scheduler.actions.accounting import claims, ledger
from scheduler.actors import SCHEDULER
from scheduler.models import Consumer
from tests.leases.clock import Clock, at
from tests.parts import eventually, stop


@pytest.fixture
def hosts(admin):
    return {name: admin.host(name, 8)["id"] for name in "abc"}


def drain(admin, *names):
    return admin.post("plans/", {"hosts": names})


def do(admin, plan, doing, expect=200, **body):
    return admin.post(f"plans/{plan['id']}/{doing}/", body, expect)


def steps(admin, plan):
    return [(step["request"], step["destination"], step["status"]) for step in admin.all(f"plans/{plan['id']}/steps/")]


@pytest.mark.both_databases
def test_a_drain_shows_its_moves_first_and_then_makes_them(admin, hosts, put, where, carry_on):
    put(a=[4, 2, 2], b=[4])
    plan = drain(admin, "a")
    planned = {name: host for name, host, _ in steps(admin, plan)}
    assert (plan["status"], len(planned), admin.get("hosts/a/")["enabled"]) == ("READY", 3, True)
    done = carry_on(do(admin, plan, "apply", max_concurrent=2))
    assert (done["status"], done["moves"]["done"], done["replans"]) == ("DONE", 3, 0)
    assert where() == planned | {"b0": "b"}
    assert admin.get("hosts/a/")["enabled"] is False


def test_a_drain_goes_on_after_the_server_is_killed(embedded):
    server, api = embedded.serve(), embedded.api
    for name in "ab":
        api.host(name, 8)
    api.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 2}, "candidate_hosts": ["a"]}] * 2})
    eventually(lambda: len(api.all("requests/?host=a")) == 2)
    plan = do(api, drain(api, "a"), "apply")
    first = eventually(lambda: api.all("moves/?status=MOVING"))
    stop(server, signal.SIGKILL)
    embedded.serve()
    assert api.all("moves/") == first
    for _ in range(2):
        [move] = eventually(lambda: api.all("moves/?status=MOVING"))
        api.post(f"moves/{move['id']}/confirm/", {}, 200)
    eventually(lambda: api.get(f"plans/{plan['id']}/")["status"] == "DONE")
    assert len(api.all("requests/?host=b")) == len(api.all("moves/")) == 2


def test_an_impossible_drain_changes_nothing_unless_told_to_go_in_part(admin, hosts, put, where, carry_on):
    put(a=[5, 1], b=[6], c=[6])
    outsider = Consumer(id=uuid4(), kind="external", project="nova", user="nova")
    with ledger.write(SCHEDULER) as tx:
        claims.replace(tx, hold=[claims.Holding(outsider, {hosts["a"]: {"VCPU": 1}})])
    plan = drain(admin, "a")
    assert {each["name"]: each["kind"] for each in plan["blockers"]} == {str(outsider.id): "external", "a0": "request"}
    assert do(admin, plan, "apply", 409)["code"] == "plan_blocked"
    assert admin.get("hosts/a/")["enabled"] and admin.all("moves/") == []
    assert carry_on(do(admin, plan, "apply", partial=True))["status"] == "INCOMPLETE"
    assert (where()["a0"], admin.get("hosts/a/")["used"]["VCPU"]) == ("a", 6)


@pytest.mark.parametrize("crowded", ["a", "b"])
def test_a_stale_plan_says_so_and_can_be_made_again(admin, hosts, put, place, work, crowded):
    put(a=[4], c=[2])
    plan = drain(admin, "a")
    place("late", 5 if crowded == "b" else 1, candidate_hosts=[crowded])
    assert do(admin, plan, "apply", 409)["code"] == "plan_stale"
    assert admin.get("hosts/a/")["enabled"] and admin.all("moves/") == []
    do(admin, plan, "replan")
    work()
    assert do(admin, plan, "apply")["status"] == "APPLYING"


def test_it_pauses_and_plans_again_when_the_fleet_has_changed(admin, hosts, put, where, work, carry_on):
    put(a=[2, 2, 2])
    plan = do(admin, drain(admin, "a"), "apply")
    work()
    do(admin, plan, "pause")
    admin.post(f"moves/{admin.all('moves/')[0]['id']}/confirm/", {}, 200)
    work()
    assert [status for *_, status in steps(admin, plan)] == ["DONE", "PENDING", "PENDING"]
    admin.patch("hosts/c/", {"enabled": False})
    done = carry_on(do(admin, plan, "resume"))
    assert (done["status"], done["replans"], set(where().values())) == ("DONE", 1, {"b"})


def test_a_drain_that_becomes_impossible_pauses(admin, hosts, put, carry_on):
    put(a=[2])
    plan = do(admin, drain(admin, "a"), "apply")
    put(b=[8], c=[8])
    assert "a0 cannot be moved" in carry_on(plan)["reason"]
    admin.delete("requests/c0/?force=true", 202)
    assert carry_on(do(admin, plan, "resume"))["status"] == "DONE"


def test_a_reverted_move_is_tried_again_elsewhere(admin, hosts, put, work, carry_on):
    put(a=[2])
    plan = do(admin, drain(admin, "a"), "apply")
    work()
    admin.post(f"moves/{admin.all('moves/')[0]['id']}/revert/", {}, 200)
    assert carry_on(plan)["status"] == "DONE"
    assert steps(admin, plan) == [("a0", "b", "FAILED"), ("a0", "c", "DONE")]


def test_it_waits_for_a_guest_that_is_being_deleted(admin, hosts, put, work, carry_on):
    put(a=[2])
    admin.delete("requests/a0/", 202)
    plan = do(admin, drain(admin, "a"), "apply")
    for _ in range(4):
        work()
    assert admin.get(f"plans/{plan['id']}/")["replans"] <= 1
    admin.report("a0", "DELETED")
    assert carry_on(plan)["status"] == "DONE"


def test_cancelling_enables_only_the_hosts_that_it_disabled(admin, hosts, put):
    put(a=[2], b=[2])
    admin.patch("hosts/b/", {"enabled": False})
    plan = do(admin, drain(admin, "a", "b"), "apply")
    assert do(admin, drain(admin, "a"), "apply", 409)["code"] == "plan_overlap"
    assert do(admin, plan, "cancel")["moves"]["skipped"] == 2
    assert [host["enabled"] for host in admin.all("hosts/")] == [True, False, True]
    assert do(admin, plan, "resume", 409)["code"] == "plan_status"


def test_an_affinity_group_leaves_as_one(admin, hosts, put, where, carry_on):
    admin.post("groups/", {"name": "pair", "policy": "affinity"})
    put({"group": "pair"}, a=[3, 3])
    admin.patch("hosts/b/", {"inventory": {"VCPU": 4, "MEMORY_MB": 999_999}})
    assert carry_on(do(admin, drain(admin, "a"), "apply", max_concurrent=2))["status"] == "DONE"
    assert where() == {"a0": "c", "a1": "c"}


def test_a_tight_drain_is_packed(admin, hosts, put):
    put(a=[3, 2, 2], b=[4], c=[5])
    assert drain(admin, "a")["status"] == "READY"


def test_a_long_plan_is_left_to_the_worker(admin, hosts, put, work, monkeypatch):
    put(a=[2])
    monkeypatch.setattr(routes, "PLANNING_SECONDS", 0)
    plan = drain(admin, "a")
    assert (plan["status"], plan["planning"]) == ("PLANNING", 0)
    work()
    assert steps(admin, plan) == [("a0", "b", "PENDING")]


def test_evening_out_shows_gains_that_add_up(admin, hosts, put, where, carry_on):
    put(a=[2, 2, 2])
    assert admin.post("plans/", {"kind": "rebalance", "budget": 1})["moves"]["total"] == 1
    plan = admin.post("plans/", {"kind": "rebalance"})
    gains = [step["gain"] for step in admin.all(f"plans/{plan['id']}/steps/")]
    assert (len(gains), plan["gain"]["after"]) == (2, 0)
    assert sum(gains) == pytest.approx(plan["gain"]["before"], abs=0.001)
    carry_on(do(admin, plan, "apply"))
    assert sorted(where().values()) == ["a", "b", "c"]


def test_emptying_hosts_spends_moves_only_where_it_frees_one(admin, hosts, put, where, carry_on):
    put(a=[1, 1], b=[3], c=[1, 1, 1])
    plan = admin.post("plans/", {"kind": "rebalance", "goal": "empty", "budget": 2})
    assert (plan["moves"]["total"], plan["gain"]) == (1, {"measure": "hosts_in_use", "before": 3, "after": 2})
    carry_on(do(admin, plan, "apply"))
    assert set(where().values()) == {"a", "c"}


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "hosts"),
        ({"hosts": ["nowhere"]}, "hosts"),
        ({"hosts": ["a"], "budget": 3}, "budget"),
        ({"kind": "rebalance", "budget": 0}, "budget"),
        ({"kind": "rebalance", "zone": "mars"}, "zone"),
        ({"kind": "make_room"}, "request"),
    ],
)
def test_a_bad_plan_names_its_field(admin, hosts, body, field):
    assert list(admin.post("plans/", body, 400)["errors"]) == [field]


def test_a_rebalance_leaves_guests_on_the_whole_hosts_of_their_lease(admin, put):
    admin.host("a", 8)
    with Clock():
        admin.post("leases/", {"name": "all-of-a", "start": at(8), "end": at(20), "whole_hosts": True})
        put({"lease": "all-of-a"}, a=[3, 3])
        admin.host("b", 8)
        assert admin.get("hosts/a/")["used"]["VCPU"] == 6
        assert admin.post("plans/", {"kind": "rebalance"})["moves"]["total"] == 0
