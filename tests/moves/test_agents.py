"""Moves carried out by the agent's own logic, on the simulated driver, one step at a time."""

from contextlib import suppress

import pytest

from scheduler.agent.client import Refused, Unreachable
from scheduler.agent.drivers.simulated import SimulatedDriver, Simulation
from scheduler.agent.protocol import Ability, HostReport
from scheduler.agent.simulation import BackgroundAgents, simulated_hosts
from tests.agent import stepped
from tests.leases.clock import Clock, at
from tests.moves.calls import cpus, read, report, start, step
from tests.parts import eventually


@pytest.fixture
def pair(fleet, clock):
    """Hosts a and b, with a guest of 2 VCPU on a."""
    agents = fleet.add("a"), fleet.add("b")
    fleet.run("vm", 2, on="a")
    return agents


def size(agent):
    [guest] = agent.driver.guests.all().values()
    return guest.resources


def test_a_guest_goes_over_and_comes_back_with_its_data(admin, fleet, pair):
    a, b = pair
    move = start(admin, "vm")
    assert step(admin, move, "confirm", 409)["detail"] == "The guest has not arrived yet."
    assert "moving" in admin.post("requests/vm/power/", {"action": "stop"}, 409)["detail"]
    fleet.settle()
    assert (read(admin, move), a.has(), b.has()) == ("AWAITING_CONFIRM", {}, {"vm": True})
    assert (admin.get("requests/vm/")["host"], cpus(admin)) == ("b", {"a": 2, "b": 2})

    assert step(admin, move, "revert") == step(admin, move, "revert")
    assert (read(admin, move), cpus(admin)) == ("MOVING", {"a": 2, "b": 2})
    fleet.settle()
    assert (read(admin, move), a.has(), b.has(), cpus(admin)) == ("REVERTED", {"vm": True}, {}, {"a": 2})
    [guest] = a.driver.guests.all().values()
    assert (guest.console.count("moved"), b.guests.records.all()) == (2, {})


def test_a_guest_that_changed_pool_while_stopped_must_be_stopped_to_go_back(admin, fleet, pair):
    def switch(action):
        assert admin.call("POST", "requests/vm/power/", {"action": action}).status_code < 300
        fleet.settle()

    admin.aggregate("new", ["b"], {"migration_pool": "new"})
    switch("stop")
    move = start(admin, "vm")
    fleet.settle()
    assert pair[1].has() == {"vm": False}
    switch("start")
    assert "Stop the guest first" in step(admin, move, "revert", 409)["detail"]
    switch("stop")
    step(admin, move, "revert")


def test_a_disk_that_the_driver_cannot_shrink_is_not_promised(admin, fleet, monkeypatch):
    plain = HostReport(abilities={"vm": Ability(driver="plain", actions=["resize"])})
    monkeypatch.setattr(SimulatedDriver, "describe", lambda driver: plain)
    for name, size in {"a": 2, "b": 8}.items():
        fleet.add(name)
        admin.patch(f"hosts/{name}/", {"inventory": {"VCPU": size, "DISK_GB": 100}})
    fleet.run("vm", on="a", resources={"VCPU": 1, "DISK_GB": 10})
    assert "cannot shrink a disk" in start(admin, "vm", 409, resources={"DISK_GB": 5})["detail"]
    assert "needs another host" in start(admin, "vm", 409, resources={"VCPU": 4})["detail"]
    assert start(admin, "vm", resources={"VCPU": 2})["destination"] == "a"


def test_each_change_wakes_both_ends(admin, fleet, pair):
    def woken(change):
        revision = admin.get("requests/vm/")["revision"]
        change()
        return [bool(agent.api.all(f"events/?after={revision}")) for agent in pair]

    a, b = pair
    changes = [
        lambda: start(admin, "vm"),
        b.step,
        a.step,
        b.step,
        lambda: step(admin, admin.all("moves/")[0], "revert"),
    ]
    assert list(map(woken, changes)) == [[True, True]] * 5


def test_a_disk_grows_only_at_the_confirm(admin, fleet, clock):
    a = fleet.add("a")
    admin.patch("hosts/a/", {"inventory": {"VCPU": 4, "DISK_GB": 100}})
    fleet.run("vm", resources={"VCPU": 1, "DISK_GB": 10})
    for ending, result in [("revert", {"VCPU": 1, "DISK_GB": 10}), ("confirm", {"VCPU": 3, "DISK_GB": 80})]:
        move = start(admin, "vm", resources={"VCPU": 3, "DISK_GB": 80})
        fleet.settle()
        assert size(a) == {"VCPU": 3, "DISK_GB": 10}
        step(admin, move, ending)
        fleet.settle()
        assert size(a) == admin.get("requests/vm/")["resources"] == result


def test_a_guest_shrinks_before_it_travels(admin, fleet, pair):
    a, b = pair
    move = start(admin, "vm", host="b", resources={"VCPU": 1}, auto_confirm=True)
    b.step(), a.step()
    assert size(b) == {"VCPU": 1}
    fleet.settle()
    assert (read(admin, move), cpus(admin)) == ("CONFIRMED", {"b": 1})


@pytest.mark.parametrize(
    ("host", "failing", "body"),
    [
        (1, "expect", {}),
        (0, "send", {}),
        (0, "send", {"host": "b", "resources": {"VCPU": 1}}),
        (0, "resize", {"resources": {"VCPU": 3}}),
        (1, "resize", {"host": "b", "resources": {"VCPU": 3}}),
    ],
)
def test_after_a_failure_the_guest_runs_as_before(admin, fleet, pair, host, failing, body):
    a, b = pair
    pair[host].simulation.failing = {failing}
    move = start(admin, "vm", **body)
    fleet.settle()
    assert (read(admin, move), f"failure to {failing}" in read(admin, move, "reason")) == ("FAILED", True)
    assert (a.has(), size(a), b.guests.records.all(), cpus(admin)) == ({"vm": True}, {"VCPU": 2}, {}, {"a": 2})


def test_a_failed_revert_can_be_tried_again_and_its_late_reports_do_nothing(admin, fleet, pair):
    a, b = pair
    move = start(admin, "vm")
    fleet.settle()
    b.simulation.failing = {"send"}
    step(admin, move, "revert")
    fleet.settle()
    assert (read(admin, move), b.has()) == ("AWAITING_CONFIRM", {"vm": True})
    b.simulation.failing = set()
    before = step(admin, move, "revert")
    report(b.api, move, "failed", 2)
    report(b.api, move, "arrived", 1)
    report(a.api, move, "arrived", 2, expect=409)
    assert (admin.get(f"moves/{move['id']}/"), before["leg"]) == (before, 3)
    fleet.settle()
    assert (read(admin, move), a.has()) == ("REVERTED", {"vm": True})


def test_only_the_host_whose_part_it_is_can_report_it(admin, fleet, pair):
    (a, b), move = pair, start(admin, "vm")
    report(fleet.add("c").api, move, "failed", expect=404)
    report(b.api, move, "prepared", expect=400)
    for api, name in [(a.api, "arrived"), (a.api, "sent"), (b.api, "arrived"), (b.api, "cleared"), (admin, "failed")]:
        report(api, move, name, expect=409)
    b.step()
    report(b.api, move, "failed", expect=409)
    step(b.api, move, "confirm", 403)
    a.step()
    report(a.api, move, "failed", expect=409)
    assert read(admin, move) == "MOVING"


@pytest.mark.parametrize("cut", range(3))
def test_a_lost_reply_and_a_restart_at_any_step_lose_nothing(admin, fleet, pair, cut):
    (a, b), move = pair, start(admin, "vm", auto_confirm=True)
    for index, agent in enumerate([b, a, b]):
        agent.server.lose = "/report/" if index == cut else None
        with suppress(Unreachable):
            agent.step()
        agent.start()
    fleet.settle()
    assert (read(admin, move), a.has(), b.has(), cpus(admin)) == ("CONFIRMED", {}, {"vm": True}, {"b": 2})


@pytest.mark.parametrize("body", [{}, {"resources": {"VCPU": 3}}])
def test_a_failure_that_is_reported_late_is_still_true(admin, fleet, pair, monkeypatch, body):
    (a, b), move = pair, start(admin, "vm", **body)
    b.step()
    a.simulation.failing = {"send", "resize"}
    with monkeypatch.context() as patch:
        patch.setattr(a.client, "report_leg", lambda *report: None)
        a.step()
    a.simulation.failing = set()
    [next_step] = a.start().steps()
    report(a.api, move, "failed")
    next_step()
    assert (read(admin, move), a.has(), size(a), b.has()) == ("FAILED", {"vm": True}, {"VCPU": 2}, {})


@pytest.mark.parametrize(("ending", "status"), [("time", "FAILED"), ("revert", "REVERTED"), ("delete", "FAILED")])
def test_before_the_handover_a_move_can_be_called_off(admin, fleet, clock, pair, ending, status):
    (_, b), move = pair, start(admin, "vm")
    [prepare] = b.steps()
    {
        "time": lambda: clock.run(310, heard=pair),
        "revert": lambda: step(admin, move, "revert"),
        "delete": lambda: admin.delete("requests/vm/", 202),
    }[ending]()
    assert (read(admin, move), cpus(admin)) == (status, {"a": 2})
    with pytest.raises(Refused, match=f"The move is {status}"):
        prepare()
    fleet.settle()
    assert b.guests.records.all() == {}


def test_after_the_handover_nothing_but_the_hosts_ends_it(admin, fleet, clock, pair):
    (a, b), move = pair, start(admin, "vm")
    b.step()
    clock.run(310, heard=pair)
    step(admin, move, "revert", 409)
    step(admin, move, "abandon", 409)
    deleted = admin.delete("requests/vm/", 202)
    assert (read(admin, move), cpus(admin)) == ("MOVING", {"a": 2, "b": 2})
    fleet.settle()
    assert (fleet.read(deleted, "status"), a.has(), b.has(), cpus(admin)) == ("DELETED", {}, {}, {})


@pytest.mark.parametrize(("sent", "status", "host"), [(False, "FAILED", "a"), (True, "AWAITING_CONFIRM", "b")])
def test_an_admin_abandons_a_leg_whose_host_died(admin, fleet, clock, pair, sent, status, host):
    (a, b), move = pair, start(admin, "vm")
    b.step()
    if sent:
        a.step()
    clock.run(80, heard=[a])
    assert (step(admin, move, "abandon")["status"], admin.get("requests/vm/")["host"]) == (status, host)
    fleet.settle()
    assert [agent.has() for agent in pair] == [{"vm": True} if name == host else {} for name in "ab"]


def test_a_guest_that_left_unreported_survives_an_abandon(admin, fleet, clock, pair):
    (a, b), move = pair, start(admin, "vm")
    b.step()
    a.client.report_leg = lambda *report: None
    a.step()
    clock.run(80, heard=[a])
    step(admin, move, "abandon")
    fleet.settle()
    assert (admin.get("requests/vm/")["status"], list(b.has())) == ("ERROR", ["vm"])


@pytest.mark.parametrize(("ending", "keeper"), [("confirm", "b"), ("revert", "a")])
def test_a_host_that_returns_never_runs_an_evacuated_guest_too(admin, fleet, clock, pair, ending, keeper):
    a, b = pair
    assert "run twice" in start(admin, "vm", 409, evacuate=True)["detail"]
    clock.run(80, heard=[b])
    assert "host is down" in start(admin, "vm", 409)["detail"]
    move = start(admin, "vm", evacuate=True)
    fleet.settle(b)
    clock.run(10, heard=pair)
    fleet.settle()
    assert (read(admin, move), a.has(), b.has()) == ("AWAITING_CONFIRM", {"vm": False}, {"vm": True})
    step(admin, move, ending)
    fleet.settle()
    assert [agent.has() for agent in pair] == [{"vm": True} if name == keeper else {} for name in "ab"]
    assert cpus(admin) == {keeper: 2}


def test_a_deploy_cut_short_by_a_dead_host_is_evacuated_and_does_not_time_out(admin, fleet, clock, place):
    fleet.add("a")
    place("vm")
    b = fleet.add("b")
    clock.run(80, heard=[b])
    move = start(admin, "vm", evacuate=True, auto_confirm=True)
    clock.run(310, heard=[b])
    fleet.settle(b)
    vm = admin.get("requests/vm/")
    assert (read(admin, move), vm["status"], vm["attempt"], b.has()) == ("CONFIRMED", "RUNNING", 1, {"vm": True})


def test_what_the_hosts_cannot_do_is_refused_up_front(admin, fleet, clock, running):
    fleet.add("a")
    fleet.run("vm")
    fleet.run("box", kind="container", image="docker.io/library/nginx:1.27")
    admin.host("by-hand")
    running("theirs", on="by-hand")
    assert "agent with the same driver" in start(admin, "vm", 409)["detail"]
    assert "run by an agent" in start(admin, "theirs", 409)["detail"]
    for body in ({}, {"resources": {"VCPU": 2}}):
        assert start(admin, "box", 409, **body)["code"] == "move_refused"


def test_a_real_server_and_its_sockets_carry_a_move_through(embedded, tmp_path):
    embedded.serve()
    api = embedded.api
    plans = simulated_hosts(dict.fromkeys("ab", stepped.report()), tmp_path / "agents", Simulation())
    with BackgroundAgents(embedded.url, embedded.token, plans):
        eventually(lambda: len(api.all("hosts/")) == 2)
        api.request("vm", candidate_hosts=["a"])
        eventually(lambda: api.get("requests/vm/")["status"] == "RUNNING")
        move = start(api, "vm", host="b", resources={"VCPU": 3})
        eventually(lambda: read(api, move) == "AWAITING_CONFIRM")
        step(api, move, "revert")
        eventually(lambda: read(api, move) == "REVERTED")
        eventually(lambda: api.get("requests/vm/console/")["text"].count("moved to another host") == 2)
    assert cpus(api) == {"a": 1}


@pytest.mark.parametrize("auto_confirm", [True, False])
def test_a_guest_whose_lease_ends_on_the_way_can_arrive_although_another_lease_follows(fleet, admin, auto_confirm):
    agents = fleet.add("a"), fleet.add("b")
    with Clock() as clock:
        every_cpu = {"resources": {"VCPU": 4}, "count": 2}
        admin.post("leases/", {"name": "first", "start": at(8), "end": at(9), **every_cpu})
        admin.post("leases/", {"name": "second", "start": at(9.01), "end": at(10), **every_cpu})
        vm = fleet.run("vm", 4, lease="first")
        admin.post("requests/vm/move/", {"auto_confirm": auto_confirm})
        sender, receiver = agents if vm["host"] == "a" else agents[::-1]
        receiver.step(), sender.step()
        clock.hours = 9
        fleet.schedule()
        fleet.settle()
        assert (fleet.read(vm, "status"), sender.has(), receiver.has()) == ("DELETED", {}, {})
