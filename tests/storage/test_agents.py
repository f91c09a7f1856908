"""The agent's logic and the server together. Guests and pools are simulated."""

from uuid import UUID

import pytest

from scheduler.agent import pools
from scheduler.agent.drivers.base import DriverError
from scheduler.agent.protocol import Listing
from tests.reviews.calls import adopt, decide, finish, held, migrate
from tests.storage.calls import attach, claims, plugged, pooled, state, used_gb, volume


@pytest.fixture
def removed(agents, monkeypatch):
    """The ids of the disks that any host removes from the pool."""
    ids, kind = [], type(agents[0].driver.storage)
    remove = kind.remove
    monkeypatch.setattr(
        kind, "remove", lambda *given: (remove(*given), ids.append(str(given[2].root_of or given[2].id)))
    )
    return ids


def test_a_host_gets_pooled_guests_only_while_it_has_the_pool_mounted(admin, tenant, fleet, agents, removed):
    a, b = agents
    for agent in agents:
        agent.simulation.failing.add("mount")
    fleet.settle()
    vm = fleet.run("vm", by=tenant, **pooled())
    assert "2 hosts: pool nfs is not mounted" in vm["reason"]
    assert [each["state"] for each in admin.get("pools/nfs/hosts/")["results"]] == ["not_mounted"] * 2
    assert [each["kind"] for each in admin.get("overview/")["attention"]] == ["pool_not_mounted"]
    b.simulation.failing.clear()
    fleet.settle()
    assert fleet.read(vm, "status", "host") == ("RUNNING", "b")
    assert "pool nfs is not mounted" in admin.post("requests/vm/move/", {}, 409)["detail"]

    b.simulation.failing.add("mount")
    fleet.settle()
    volume(tenant)
    assert attach(tenant, "data", "vm", 409)["detail"] == "The host of vm does not have pool nfs mounted."
    assert "does not have pool nfs mounted" in tenant.get("requests/vm/")["notice"]
    tenant.delete("volumes/data/")
    tenant.delete("requests/vm/", 202)
    with pytest.raises(DriverError, match="Pool nfs is not mounted"):
        fleet.settle()
    assert "No host that is up has pool nfs mounted" in tenant.get("volumes/data/")["reason"]
    assert (removed, used_gb(admin)) == ([], 20)
    b.simulation.failing.clear()
    fleet.settle()
    assert (len(removed), used_gb(admin), fleet.read(vm, "status"), a.has(), b.has()) == (2, 0, "DELETED", {}, {})


def test_a_volume_waits_for_its_host_at_each_step_and_says_why(admin, tenant, fleet, agents, monkeypatch):
    a, _ = agents
    admin.patch("hosts/b/", {"enabled": False})
    for name in ("vm", "other"):
        fleet.run(name, by=tenant)
    volume(tenant, request="vm")
    a.simulation.failing.add("attach")
    fleet.settle()
    assert state(admin, "data", "reason") == ("ATTACHING", "vm", "Simulated failure to attach the guest.")
    assert "Simulated" not in tenant.get("volumes/data/")["reason"]
    a.simulation.failing.clear()
    monkeypatch.setattr(pools.time, "monotonic", lambda now=pools.time.monotonic: now() + pools.RETRY_SECONDS)
    assert a.guests.pools.have_news()
    fleet.settle()
    assert state(admin, "data", "reason") == ("ATTACHED", "vm", None)

    assert tenant.patch("volumes/data/", {"size_gb": 20})["status"] == "GROWING"
    fleet.settle()
    assert (state(admin), plugged(a)) == (("ATTACHED", "vm"), {"vm": 1, "other": 0})
    assert attach(tenant, "data", None)["status"] == "DETACHING"
    attach(tenant, "data", "other", 409)
    fleet.settle()
    attach(tenant, "data", "other")
    fleet.settle()
    assert plugged(a) == {"vm": 0, "other": 1}


def test_disks_stay_through_a_migration_an_evacuation_its_revert_and_a_rebuild(admin, fleet, agents, clock, removed):
    a, b = agents
    admin.post("images/", {"name": "new"})
    for name in ("data", "leaving"):
        volume(admin, name)
    vm = fleet.run("vm", on="b", **pooled(80, volumes=["data", "leaving"]))
    migrate(fleet, vm)
    assert (plugged(a), plugged(b)) == ({"vm": 2}, {})

    clock.run(90, heard=[b])
    attach(admin, "leaving", None)
    assert "is down, and may still be writing" in admin.get("volumes/leaving/")["reason"]
    [move] = admin.post("hosts/a/evacuate/", {"is_off": True}, 200)["moves"]
    fleet.settle(b)
    assert (plugged(b), state(admin, "leaving")) == ({"vm": 1}, ("DETACHING", "vm"))
    a.client.heartbeat()
    clock.run(10, heard=agents)
    fleet.settle()
    admin.post(f"moves/{move['id']}/revert/", {}, 200)
    fleet.settle()
    assert (plugged(a), plugged(b), state(admin, "leaving")) == ({"vm": 1}, {}, ("AVAILABLE", None))

    admin.post("requests/vm/rebuild/", {"image": "new"}, 202)
    fleet.settle()
    assert (plugged(a), state(admin), removed, used_gb(admin)) == ({"vm": 1}, ("ATTACHED", "vm"), [], 100)


def test_a_root_disk_that_an_evacuation_rebuilt_is_not_replaced_again_by_its_revert(admin, fleet, agents, clock):
    a, b = agents
    admin.post("images/", {"name": "new"})
    vm = fleet.run("vm", on="a", **pooled())
    admin.post("requests/vm/rebuild/", {"image": "new"}, 202)
    clock.run(90, heard=[b])
    move = admin.post("requests/vm/move/", {"evacuate": True})
    assert b.client.sync(b.guests.holdings()).assignments[0].root_disk.replace
    fleet.settle(b)
    clock.run(10, heard=agents)
    admin.post(f"moves/{move['id']}/revert/", {}, 200)
    fleet.settle(b)
    assert fleet.read(vm, "host", "rebuilding", "image") == ("a", False, "new")
    fleet.settle()
    assert (fleet.read(vm, "status"), a.has(), b.has()) == ("RUNNING", {"vm": True}, {})


def test_the_root_disk_of_a_forced_delete_keeps_its_room_until_another_host_removes_it(admin, fleet, agents, removed):
    vm = fleet.run("vm", on="a", **pooled(volumes=[volume(admin)["id"]]))
    admin.delete("requests/vm/?force=true", 202)
    fleet.schedule()
    assert (used_gb(admin), state(admin)) == (20, ("AVAILABLE", None))
    assert admin.get("projects/admin/")["used"]["DISK_GB"] == 10
    fleet.settle(agents[1])
    assert (used_gb(admin), removed) == (10, [vm["id"]])


def test_an_agent_of_the_release_is_given_no_pooled_disk(admin, fleet, agents):
    for agent in agents:
        report = agent.guests.describe()
        report.abilities["vm"].features.clear()
        agent.client.report_host(report)
    assert "unable to use storage pools" in fleet.run("vm", **pooled())["reason"]


def test_after_a_restore_no_disk_is_removed_or_unplugged_and_the_ledger_learns_what_is_there(
    admin, fleet, agents, past, removed, monkeypatch
):
    a, _ = agents
    fleet.run("vm", on="a", volumes=[volume(admin, "back")["id"]])
    old, doomed = volume(admin, "old"), volume(admin, "doomed")
    attach(admin, "back", None)
    admin.delete("volumes/doomed/")
    past.take()
    attach(admin, "back", "vm")
    attach(admin, "old", "vm")
    new, loose = volume(admin, "new", 5, request="vm"), volume(admin, "loose", 7)
    late = fleet.run("late", on="a", **pooled(20))
    files = Listing(volumes={old["id"]: 12, new["id"]: 5, loose["id"]: 7}, roots={late["id"]: 20})
    monkeypatch.setattr(type(a.driver.storage), "listing", lambda *_: files)
    removed.clear()

    past.restore()
    fleet.settle()
    for agent in agents:
        agent.start()
    fleet.settle()
    assert (removed, plugged(a)) == ([], {"vm": 3, "late": 0})
    assert "The ledger was restored" in admin.get("volumes/back/")["reason"]
    assert state(admin, "old", "size_gb") == ("ATTACHED", "vm", 12)
    assert state(admin, new["id"], "project") == ("ATTACHED", "vm", "admin")
    assert state(admin, loose["id"], "project") == ("UNKNOWN", None, None)
    assert used_gb(admin) == 10 + 12 + 10 + 5 + 7 + 20
    admin.delete(f"volumes/root-{late['id']}/", 409)

    assert claims(adopt(admin, "a", late)) == {("a", "VCPU"): 1, ("nfs", "DISK_GB"): 20}
    assert admin.patch(f"volumes/{loose['id']}/", {"project": "admin", "name": "loose"})["status"] == "AVAILABLE"
    attach(admin, "back", "vm")
    finish(admin)
    fleet.settle()
    assert (removed, plugged(a), used_gb(admin)) == ([doomed["id"]], {"vm": 3, "late": 0}, 54)


def test_a_review_lists_the_orders_on_volumes_and_each_can_be_dropped_or_let_through(
    admin, fleet, agents, past, removed
):
    made = {name: volume(admin, name) for name in ("kept", "doomed", "plugged", "never")}
    fleet.run("vm", on="a", volumes=["plugged"])
    admin.patch("requests/vm/", {"volumes": ["never"]})
    for name in ("kept", "doomed"):
        admin.delete(f"volumes/{name}/")
    past.take()
    volume(admin, "lost")
    agents[0].steps()  # It sees a change that the restore undoes.
    past.restore()
    fleet.settle()
    assert sorted(held(admin)) == [("volume", name) for name in sorted(made)]
    for name, row in made.items():
        decide(admin, "volume", row, "proceed" if name == "doomed" else "drop")
    fleet.settle()
    assert [state(admin, name)[0] for name in ("kept", "plugged", "never")] == ["AVAILABLE", "ATTACHED", "AVAILABLE"]
    assert (held(admin), removed, plugged(agents[0])) == ([], [made["doomed"]["id"]], {"vm": 1})


def test_an_evacuation_grows_a_pooled_disk_only_once_it_is_confirmed_and_never_shrinks_it(admin, fleet, agents, clock):
    _, b = agents
    fleet.run("vm", on="a", **pooled(20))
    clock.run(90, heard=[b])
    smaller = admin.post("requests/vm/move/", {"evacuate": True, "resources": {"DISK_GB": 19}}, 409)
    assert "cannot shrink" in smaller["detail"]
    move = admin.post("requests/vm/move/", {"evacuate": True, "resources": {"DISK_GB": 30}})

    def size():
        fleet.settle(b)
        return [guest.resources["DISK_GB"] for guest in b.driver.guests.all().values()], used_gb(admin)

    assert size() == ([20], 30)
    admin.post(f"moves/{move['id']}/confirm/", {}, 200)
    assert size() == ([30], 30)


def test_a_guest_waits_for_its_pool_after_a_reboot_and_a_start_says_why_it_fails(admin, fleet, agents):
    a, _ = agents
    vm = fleet.run("vm", on="a", **pooled())
    a.driver.stop(UUID(vm["id"]))
    a.guests.note(UUID(vm["id"]), running_in="an earlier boot")
    a.simulation.failing.add("mount")
    with pytest.raises(DriverError, match="Pool nfs is not mounted"):
        fleet.settle()
    a.simulation.failing.clear()
    fleet.settle()
    assert a.has() == {"vm": True}

    admin.post("requests/vm/power/", {"action": "reboot"}, 202)
    a.simulation.failing.add("mount")
    fleet.settle()
    assert "Pool nfs is not mounted" in str(admin.get("requests/vm/power/"))
    assert a.has() == {"vm": True}


def test_the_first_agent_of_a_pool_that_is_in_use_marks_it_before_it_deploys(admin, fleet, pool, place):
    vm = place("vm", **pooled(candidate_hosts=["a"]))
    agent = fleet.add("a", token=fleet.token(host="a"))

    def may_mark():
        return agent.client.sync(agent.guests.holdings()).pools[0].may_mark

    assert may_mark()
    for step in reversed(agent.steps()):
        step()
    fleet.settle()
    assert fleet.read(vm, "status", "attempt") == ("RUNNING", 1)
    admin.post("pools/nfs/recheck/", {}, 200)
    assert not may_mark()
