"""Devices and cores with moves, drains, leases, the queue and restores."""

import pytest
from django.db import transaction

from scheduler import tasks
from scheduler.models import Claim
from scheduler.queries.accounting import invariants
from tests.hardware.calls import DEDICATED, HUGE, TWO_NODES, addresses, claims, given
from tests.reviews.calls import adopt, finish, later, unknown

EVERYTHING = DEDICATED | TWO_NODES | HUGE | {"hw:emulator_threads_policy": "isolate", "hw:cpu_sockets": "2"}


def power(fleet, name, action):
    fleet.admin.post(f"requests/{name}/power/", {"action": action}, 202)
    fleet.settle()


def test_a_guest_with_a_device_moves_only_when_stopped_and_holds_both_ends(add, run, fleet, admin):
    a, b = add("a", gpus=1), add("b", gpus=2)
    run("neighbour", gpus=1, on="b")
    vm = run("vm", gpus=1, on="a")
    assert "Stop the guest" in admin.post("requests/vm/move/", {}, 409)["detail"]
    plan = admin.post("plans/", {"kind": "drain", "hosts": ["a"]})
    [blocker] = admin.get(f"plans/{plan['id']}/")["blockers"]
    assert (blocker["name"], "has a device" in blocker["reason"]) == ("vm", True)

    power(fleet, "vm", "stop")
    move = admin.post("requests/vm/move/", {"host": "b"})
    assert run("third", gpus=1)["status"] == "WAITING"
    assert (list(given(b, vm).devices), b.has()["vm"], a.has()) == (["pgpu1"], False, {})
    power(fleet, "vm", "start")
    admin.post(f"moves/{move['id']}/revert/", {}, 200)
    b.step(), a.step(), b.step()
    assert "shut down" in a.driver.console(next(iter(a.driver.guests.all()))).decode().splitlines()[-2]
    fleet.settle()
    assert (a.has(), list(given(a, vm).devices), fleet.read(vm, "status")) == ({"vm": True}, ["pgpu0"], "RUNNING")
    assert addresses(admin.get("requests/third/")) == ["pgpu1"]


def test_a_pinned_guest_moves_live_but_a_change_of_its_nodes_is_cold(add, run, fleet, admin):
    a, b = add("a", cores=4), add("b", cores=8)
    run("neighbour", 4, specs=DEDICATED, on="b")
    vm = run("vm", specs=DEDICATED, on="a")
    admin.post("requests/vm/move/", {"host": "b", "auto_confirm": True})
    fleet.settle()
    assert (given(b, vm).cells[0].node, "shut down" in admin.get("requests/vm/console/")["text"]) == ("numa1", False)

    b.simulation.failing.add("send")
    move = admin.post("requests/vm/move/", {"host": "a", "resources": {"VCPU": 1}})
    a.step(), b.step()
    assert b.has()["vm"] is False
    fleet.settle()
    assert (admin.get(f"moves/{move['id']}/")["status"], b.has()["vm"], given(b, vm).cpus) == ("FAILED", True, 2)
    b.simulation.failing.clear()
    admin.post("requests/vm/move/", {"host": "a", "resources": {"VCPU": 1}})
    fleet.settle()
    assert (a.has(), given(a, vm).pinned, fleet.read(vm, "status")) == ({"vm": True}, [0], "RUNNING")


def test_a_resize_keeps_the_guests_device_and_holds_what_it_gives_up_until_confirmed(add, run, fleet, admin):
    agent = add("a", gpus=3)
    run("first", gpus=1)
    vm = run("vm", gpus=2)
    admin.delete("requests/first/", 202)
    fleet.settle()
    move = admin.post("requests/vm/move/", {"resources": {"PGPU": 1}})
    assert run("two", gpus=2)["status"] == "WAITING"
    assert list(given(agent, vm).devices) == addresses(admin.get("requests/vm/")) == ["pgpu1"]
    admin.post(f"moves/{move['id']}/confirm/", {}, 200)
    fleet.settle()
    assert addresses(admin.get("requests/two/")) == ["pgpu0", "pgpu2"]


@pytest.mark.both_databases
def test_after_a_restore_an_unknown_guest_holds_its_very_parts_and_is_adopted_as_it_is(add, run, fleet, admin, past):
    agent = add("a", gpus=2, cores=8, huge_mb=4096)
    past.take()
    run("first", gpus=1)
    vm = run("vm", 4, gpus=1, specs=EVERYTHING)
    admin.delete("requests/first/", 202)
    fleet.settle()
    before = given(agent, vm)
    past.restore()
    fleet.settle()
    assert unknown(admin) == [("a", "vm")]
    finish(admin)
    assert (addresses(run("new", gpus=1)), run("late", gpus=1)["status"]) == (["pgpu0"], "WAITING")
    assert claims(adopt(admin, "a", vm)) == claims(vm)
    assert (agent.step(), given(agent, vm)) == (0, before)
    assert agent.client.sync(agent.guests.holdings()).assignments
    fleet.settle()


def test_a_restored_ledger_does_not_take_a_guests_device_for_another(add, run, fleet, admin, past):
    agent = add("a", gpus=2)
    vm = run("vm", gpus=1)
    past.take()
    admin.post("requests/vm/move/", {"resources": {"PGPU": 0}, "auto_confirm": True})
    fleet.settle()
    run("other", gpus=1)
    admin.post("requests/vm/move/", {"resources": {"PGPU": 1}, "auto_confirm": True})
    fleet.settle()
    past.restore()
    fleet.settle()
    assert (sorted(unknown(admin)), list(given(agent, vm).devices)) == ([("a", "other"), ("a", "vm")], ["pgpu1"])
    assert run("new", gpus=1)["status"] == "WAITING"
    assert addresses(adopt(admin, "a", vm)) == ["pgpu1"]
    fleet.settle()


@pytest.mark.parametrize("whole", [False, True])
def test_a_lease_reserves_parts_for_its_own_guests(add, run, fleet, admin, whole):
    add("a", gpus=4, cores=12, huge_mb=4096)
    size = {"resources": {"VCPU": 4, "MEMORY_MB": 2048, "PGPU": 2}, "extra_specs": EVERYTHING}
    admin.post("leases/", {"name": "course", "end": later(3600), "count": 2 - whole, "whole_hosts": whole} | size)
    assert run("outsider", gpus=1)["status"] == "WAITING"
    inside = [admin.post("requests/", {"lease": "course"} | (size if whole else {})) for _ in range(3)]
    fleet.settle()
    assert [fleet.read(each, "status") for each in inside] == ["RUNNING", "RUNNING", "WAITING"]


def test_preemption_and_holds_free_the_parts_that_a_request_needs(add, run, fleet, admin, settings):
    settings.PREEMPTION_GRACE_SECONDS, settings.HOLD_AFTER_SECONDS = 0, 0
    add("a", gpus=2, cores=8)
    for name in ("one", "two"):
        run(name, 3, gpus=1, specs=DEDICATED, preemptible=True)
    wide = run("wide", 4, gpus=2, specs=DEDICATED | TWO_NODES)
    assert wide["queue"]["holding"]
    admin.delete("requests/one/", 202)
    assert run("sneaky", gpus=1)["status"] == "WAITING"
    admin.patch("requests/wide/", {"priority": 5})
    for _ in range(2):
        fleet.settle(), tasks.keep_time()
    fleet.settle()
    assert addresses(admin.get("requests/wide/")) == ["pgpu0", "pgpu1"]


def test_an_atomic_batch_gets_a_node_for_each_member(add, admin, schedule):
    add("a", gpus=2, cores=8), add("b", gpus=1, cores=4)
    sizes = [{"VCPU": cpus, "MEMORY_MB": 512, "PGPU": 1} for cpus in (2, 4, 4)]
    admin.post(
        "requests/bulk/", {"atomic": True, "requests": [{"resources": s, "extra_specs": DEDICATED} for s in sizes]}
    )
    schedule()
    assert sorted(each["host"] for each in admin.all("requests/")) == ["a", "a", "b"]


@pytest.mark.both_databases
def test_the_audit_finds_a_device_given_twice_and_a_cell_without_its_claim(add, run):
    add("a", gpus=2)
    run("one", gpus=1), run("two", gpus=1, specs=TWO_NODES)
    with transaction.atomic():
        first = Claim.objects.get(provider__name="a_pgpu0").provider
        Claim.objects.filter(provider__name="a_pgpu1").update(provider=first)
        Claim.objects.filter(provider__name="a_numa1").delete()
        assert invariants.breaches()[-2:] == [
            "The device a_pgpu0 is given 2 times.",
            "Request two has claims on NUMA nodes that do not add up to its own nodes.",
        ]
        transaction.set_rollback(True)
