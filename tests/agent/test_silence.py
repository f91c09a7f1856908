"""Dead hosts, outages of the server, and deadlines."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduler import tasks
from scheduler.agent.client import Refused

pytestmark = pytest.mark.both_databases


def test_a_silent_host_goes_down_gets_no_work_and_keeps_its_claims(fleet, clock, place):
    silent, alive = fleet.add("silent", 64), fleet.add("alive", 1)
    vm = fleet.run("vm", 2)
    clock.run(50, [alive])
    assert fleet.states() == {"silent": "up", "alive": "up"}
    clock.run(20, [alive])
    assert fleet.states() == {"silent": "down", "alive": "up"}
    waiting = place("waiting", 2)
    assert (waiting["status"], fleet.read(vm, "status"), fleet.used("silent")) == ("WAITING", "RUNNING", 2)
    assert "down" in waiting["reason"]

    clock.run(10, [alive, silent])
    fleet.settle()
    assert fleet.read(waiting, "status", "host") == ("RUNNING", "silent")


def test_an_outage_of_the_server_downs_no_host_and_times_out_no_deploy(fleet, clock, place):
    returning, _ = fleet.add("returning"), fleet.add("dead")
    clock.run(30, fleet.agents)
    vm = place("vm")
    clock.jump(3600)
    tasks.keep_time()
    clock.run(50)
    assert (set(fleet.states().values()), fleet.read(vm, "status")) == ({"up"}, "SCHEDULED_DEPLOY")
    clock.run(20, [returning])
    assert fleet.states() == {"returning": "up", "dead": "down"}


def test_heartbeats_and_idle_sweeps_leave_the_ledger_alone(fleet, clock):
    agent = fleet.add("a")
    with CaptureQueriesContext(connection) as queries:
        clock.run(70, [agent])
    statements = [query["sql"] for query in queries]
    assert any(sql.startswith('UPDATE "scheduler_agent"') for sql in statements)
    assert not [sql for sql in statements if "scheduler_ledger" in sql]


def test_a_deploy_not_taken_up_goes_elsewhere_and_the_late_agent_builds_nothing(fleet, clock, place):
    slow, quick = fleet.add("slow", 64), fleet.add("quick")
    vm = place("vm")
    (late_deploy,) = slow.steps()
    clock.run(290, fleet.agents)
    assert fleet.read(vm, "status", "host") == ("SCHEDULED_DEPLOY", "slow")
    clock.run(20, fleet.agents)
    assert "did not take it up within 300 seconds" in fleet.read(vm, "reason")
    fleet.settle(quick)
    with pytest.raises(Refused) as refusal:
        late_deploy()
    assert (refusal.value.status, slow.has(), fleet.used("slow")) == (409, {}, 0)
    assert fleet.read(vm, "status", "host", "attempt") == ("RUNNING", "quick", 2)


def test_the_clock_frees_no_claim_that_a_guest_may_be_using(fleet, admin, clock, place):
    agent = fleet.add("managed")
    admin.host("by-hand")
    deploying, unmanaged = place("one", candidate_hosts=["managed"]), place("two", candidate_hosts=["by-hand"])
    agent.api.report(deploying["id"], "DEPLOYING")
    clock.run(400)
    assert (fleet.read(deploying, "status"), fleet.read(unmanaged, "status")) == ("DEPLOYING", "SCHEDULED_DEPLOY")
    assert fleet.states() == {"managed": "down", "by-hand": "unmanaged"}


def test_requests_are_deleted_when_they_expire(fleet, admin, clock):
    agent = fleet.add("a")
    soon = (clock.now + timedelta(seconds=30)).isoformat()
    running, waiting, extended = (fleet.run(*each, expires_at=soon) for each in (("a", 1), ("b", 99), ("c", 1)))
    admin.patch("requests/c/", {"expires_at": None})
    clock.run(20)
    assert fleet.read(running, "status") == "RUNNING"
    clock.run(10)
    assert [fleet.read(each, "status") for each in (running, waiting, extended)] == [
        "REQUESTED_DELETE",
        "DELETED",
        "RUNNING",
    ]
    agent.settle()
    assert (agent.has(), fleet.read(running, "reason")) == ({"c": True}, "It reached its expiry time.")


def test_a_dead_host_that_returns_removes_what_was_deleted_meanwhile(fleet, admin, clock):
    agent = fleet.add("a")
    fleet.run("asked"), fleet.run("forced")
    clock.run(70)
    admin.delete("requests/asked/", 202)
    admin.delete("requests/forced/?force=true", 202)
    assert (fleet.states(), fleet.used("a")) == ({"a": "down"}, 1)
    agent.start().settle()
    assert (fleet.states(), fleet.used("a"), agent.has()) == ({"a": "up"}, 0, {})


@pytest.fixture
def dead(fleet, clock):
    """A host that died with two VMs, beside one that lives."""
    dead, alive = fleet.add("dead"), fleet.add("alive")
    fleet.run("one", on="dead"), fleet.run("two", on="dead")
    clock.run(70, [alive])
    return dead


def evacuate(fleet, name):
    move = fleet.admin.post(f"requests/{name}/move/", {"evacuate": True})
    fleet.settle(fleet.agents[1])
    return move["id"]


def test_a_dead_host_can_be_deleted_once_its_vms_are_evacuated(fleet, admin, dead):
    moves = [evacuate(fleet, name) for name in ("one", "two")]
    admin.delete("hosts/dead/", 409)
    for move in moves:
        admin.post(f"moves/{move}/confirm/", {}, 200)
    admin.delete("hosts/dead/")
    assert (fleet.agents[1].has(), fleet.used("alive")) == ({"one": True, "two": True}, 2)
    assert admin.get("projects/admin/")["used"]["VCPU"] == 2
    dead.api.post("agent/sync/", {}, 401)


def test_a_dead_host_rejoins_empty_after_one_vm_was_evacuated_and_one_deleted(fleet, admin, dead):
    move = evacuate(fleet, "one")
    admin.delete("requests/two/", 202)
    dead.start().settle()
    assert (dead.has(), fleet.agents[1].has()) == ({"one": False}, {"one": True})
    admin.post(f"moves/{move}/confirm/", {}, 200)
    fleet.settle()
    assert (dead.has(), fleet.used("dead"), fleet.used("alive"), fleet.states()["dead"]) == ({}, 0, 1, "up")
