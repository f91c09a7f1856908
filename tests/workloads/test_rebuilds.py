"""Rebuilding a guest in place, with agents that are moved one step at a time."""

import pytest

from scheduler.agent.client import Unreachable
from scheduler.agent.protocol import Ability
from scheduler.agent.state import boot_id
from tests.agent.conftest import clock, fleet
from tests.clients import PUBLIC_KEY
from tests.reviews.calls import adopt, decide, finish, held, later, unknown
from tests.reviews.conftest import backup

__all__ = ["backup", "clock", "fleet"]


@pytest.fixture
def agent(fleet, admin):
    for name in ("old", "new"):
        admin.post("images/", {"name": name})
    return fleet.add("a")


@pytest.fixture
def vm(fleet, agent):
    made = fleet.run("vm", image="old", resources={"VCPU": 4, "MEMORY_MB": 512})
    mark(agent)
    return made


def mark(agent):
    """Writes something that only the present guest has."""
    [guest] = agent.driver.guests.all()
    agent.driver._change(guest, "wrote its data")


def has_its_data(agent):
    return any("wrote its data" in guest.console for guest in agent.driver.guests.all().values())


def rebuild(api, image="new", expect=202, name="vm"):
    return api.post(f"requests/{name}/rebuild/", {"image": image}, expect)


def test_it_keeps_its_claim_and_name_on_a_full_host_with_a_full_quota(fleet, admin, agent, vm):
    admin.patch("projects/admin/", {"quota": {"VCPU": 4}})
    admin.patch("hosts/a/", {"enabled": False})
    assert admin.post("requests/vm/rebuild/?dry_run=true", {"image": "new"}, 202)["image"] == "new"
    assert fleet.read(vm, "status", "image") == ("RUNNING", "old")
    asked = rebuild(admin)
    assert (asked["status"], asked["rebuilding"], rebuild(admin)["attempt"]) == ("DEPLOYING", True, 2)
    assert "already" in rebuild(admin, "old", 409)["detail"]
    assert admin.delete("images/old/", 409)["code"] == "image_in_use"
    admin.post("requests/vm/power/", {"action": "stop"}, 409)
    admin.post("requests/vm/move/", {}, 409)
    admin.report("vm", "RUNNING", attempt=1, expect=409)
    fleet.settle()
    assert fleet.read(vm, "status", "image", "rebuilding", "claims") == ("RUNNING", "new", False, vm["claims"])
    assert (agent.has(), has_its_data(agent)) == ({"vm": True}, False)
    types = [event["type"] for event in admin.get(f"events/?prefix=request/{vm['id']}&after=0")["results"]]
    assert (types.count("rebuild"), types.count("rebuilt")) == (1, 1)
    [entry] = [each for each in admin.all("audit/") if each["verb"] == "began to rebuild"]
    assert (entry["before"]["image"], entry["after"]["image"]) == ("old", "new")


def test_a_stopped_guest_stays_off_and_a_lost_one_comes_back(fleet, admin, agent, vm):
    admin.post("requests/vm/power/", {"action": "stop"}, 202)
    assert "waiting to stop" in rebuild(admin, expect=409)["detail"]
    fleet.settle()
    rebuild(admin)
    fleet.settle()
    assert (fleet.read(vm, "status"), agent.has(), has_its_data(agent)) == ("STOPPED", {"vm": False}, False)
    agent.driver.delete(*agent.driver.guests.all())
    fleet.settle()
    assert fleet.read(vm, "status") == "ERROR"
    rebuild(admin)
    fleet.settle()
    assert (fleet.read(vm, "status"), agent.has()) == ("RUNNING", {"vm": True})


def test_new_keys_come_with_the_new_guest_and_not_with_a_rebuild_that_is_called_off(fleet, admin, agent, vm):
    for failing, keys in (({"fetch"}, []), (set(), [PUBLIC_KEY])):
        agent.simulation.failing = failing
        admin.post("requests/vm/rebuild/", {"image": fleet.read(vm, "image"), "ssh_keys": [PUBLIC_KEY]}, 202)
        fleet.settle()
        assert (fleet.read(vm, "status"), fleet.read(vm, "ssh_keys")) == ("RUNNING", keys)


def test_an_image_that_cannot_be_fetched_leaves_the_guest_even_if_the_reply_is_lost(fleet, admin, agent, vm):
    agent.simulation.failing = {"fetch"}
    rebuild(admin)
    [step] = agent.steps()
    agent.server.lose = "report/"
    with pytest.raises(Unreachable):
        step()
    agent.simulation.failing = set()
    step()
    fleet.settle()
    assert fleet.read(vm, "status", "image") == ("RUNNING", "old")
    assert "as it was" in fleet.read(vm, "reason") and has_its_data(agent) and agent.has() == {"vm": True}
    rebuild(admin)
    fleet.settle()
    assert fleet.read(vm, "status", "image", "reason") == ("RUNNING", "new", None)


def test_a_guest_that_cannot_be_built_keeps_its_claim_for_another_try(fleet, admin, agent, vm):
    fleet.add("b")
    agent.simulation.failing = {"create"}
    rebuild(admin)
    fleet.settle()
    assert fleet.read(vm, "status", "host") == ("ERROR", "a") and "is gone" in fleet.read(vm, "reason")
    agent.simulation.failing = set()
    rebuild(admin, "old")
    fleet.settle()
    assert (fleet.read(vm, "status"), agent.has()) == ("RUNNING", {"vm": True})


@pytest.mark.parametrize("method", ["fetch", "stop", "delete", "create", "start"])
def test_it_is_done_once_wherever_the_agent_is_killed(fleet, admin, agent, vm, method):
    real = getattr(agent.driver, method)

    def then_die(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    setattr(agent.driver, method, then_die)
    rebuild(admin)
    with pytest.raises(KeyboardInterrupt):
        agent.step()
    agent.start()
    fleet.settle()
    [guest], [record] = agent.driver.guests.all().values(), agent.guests.records.all().values()
    assert (fleet.read(vm, "status"), guest.console.count("started"), has_its_data(agent)) == ("RUNNING", 1, False)
    assert (record.attempt, record.running_in) == (2, boot_id())


def test_a_delete_overtakes_it(fleet, admin, agent, vm):
    rebuild(admin)
    admin.delete("requests/vm/", 202)
    fleet.settle()
    assert (fleet.read(vm, "status", "rebuilding"), agent.has()) == (("DELETED", False), {})


def test_it_stays_in_its_lease_and_group(fleet, admin, agent):
    admin.post("leases/", {"name": "week", "resources": {"VCPU": 4}, "end": later(3600)})
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    vm = fleet.run("vm", 4, lease="week", group="apart")
    rebuild(admin)
    fleet.settle()
    assert fleet.read(vm, "status", "lease", "group", "image") == ("RUNNING", "week", "apart", "new")


def test_it_does_not_lengthen_a_limited_run(fleet, admin, agent, clock):
    vm = fleet.run("vm", max_runtime=600)
    clock.run(20, heard=[agent])
    rebuild(admin)
    fleet.settle()
    assert fleet.read(vm, "status", "runs_until") == ("RUNNING", vm["runs_until"])


def test_it_saves_no_guest_from_preemption_and_a_requeued_one_has_the_new_image(fleet, admin, agent, clock):
    vm = fleet.run("vm", 4, image="old", preemptible=True, requeue=True)
    rebuild(admin)
    urgent = fleet.run("urgent", 4, priority=1)
    assert "preempted" in rebuild(admin, "old", 409)["detail"]
    clock.run(130, heard=[agent])
    fleet.settle()
    again = admin.get("requests/vm/")
    assert (fleet.read(vm, "status"), fleet.read(urgent, "status")) == ("DELETED", "RUNNING")
    assert (again["status"], again["image"], again["rebuilding"], again["attempt"]) == ("WAITING", "new", False, 1)


def test_a_guest_whose_host_dies_meanwhile_is_evacuated_with_the_new_image(fleet, admin, agent, vm, clock):
    other = fleet.add("b")
    rebuild(admin)
    clock.run(90, heard=[other])
    admin.post("requests/vm/move/", {"evacuate": True, "auto_confirm": True})
    fleet.settle(other)
    assert fleet.read(vm, "status", "host", "image", "rebuilding") == ("RUNNING", "b", "new", False)
    fleet.settle()
    assert agent.has() == {}


@pytest.mark.parametrize("was_built", [False, True])
def test_it_goes_on_when_an_evacuation_is_reverted(fleet, admin, agent, vm, clock, was_built):
    other = fleet.add("b")
    rebuild(admin)
    if was_built:
        agent.guests.build(*agent.client.sync(agent.guests.holdings()).assignments)
        mark(agent)
    clock.run(90, heard=[other])
    move = admin.post("requests/vm/move/", {"evacuate": True})
    fleet.settle(other)
    clock.run(10, heard=[agent, other])
    admin.post(f"moves/{move['id']}/revert/", {}, 200)
    fleet.settle()
    assert fleet.read(vm, "status", "host", "image", "rebuilding") == ("RUNNING", "a", "new", False)
    assert (agent.has(), has_its_data(agent), other.has()) == ({"vm": True}, was_built, {})


@pytest.mark.parametrize(
    ("properties", "metadata", "status", "words"),
    [
        ({"trait:HW_CPU_X86_AVX2": "required"}, {}, 409, "no trait HW_CPU_X86_AVX2"),
        ({"os_distro": "windows"}, {"os_distro": "debian"}, 409, "os_distro=windows"),
        ({}, {"isolated_images": "old"}, 409, "kept for other images"),
        ({"min_ram": "1024"}, {}, 400, "min_ram=1024"),
    ],
)
def test_the_present_host_and_size_must_suit_the_image(fleet, admin, vm, properties, metadata, status, words):
    admin.patch("images/new/", {"properties": properties})
    admin.aggregate("rack", ["a"], metadata)
    assert words in rebuild(admin, expect=status)["detail"]
    assert fleet.read(vm, "status", "image", "attempt") == ("RUNNING", "old", 1)


def test_an_images_minimums_hold_for_a_new_request_too(admin):
    admin.post("images/", {"name": "large", "properties": {"min_disk": "20"}})
    assert admin.request("vm", image="large", resources={"DISK_GB": 19}, expect=400)["code"] == "below_image_minimum"
    admin.request("vm", image="large", resources={"DISK_GB": 20})


def test_a_container_takes_any_reference_and_keeps_its_command(fleet, admin, agent):
    web = fleet.run("vm", kind="container", image="nginx:1", command=["serve"])
    rebuild(admin, "dir:/etc", 400)
    agent.simulation.failing = {"fetch"}
    rebuild(admin, "nginx:2")
    fleet.settle()
    assert fleet.read(web, "image") == "nginx:1"
    agent.simulation.failing = set()
    rebuild(admin, "nginx:2")
    fleet.settle()
    assert fleet.read(web, "status", "image", "command") == ("RUNNING", "nginx:2", ["serve"])


def test_what_cannot_be_rebuilt_says_why(fleet, admin, agent, vm):
    report = agent.guests.describe()
    report.abilities["vm"] = Ability(driver="libvirt", actions=["start", "stop"])
    agent.client.report_host(report)
    admin.host("plain")
    admin.post("hosts/", {"name": "metal", "kind": "baremetal", "inventory": {"CUSTOM_GOLD": 1}})
    admin.report(fleet.run("unmanaged", on="plain")["id"], "RUNNING")
    fleet.run("machine", kind="baremetal", resources={"CUSTOM_GOLD": 1})
    fleet.run("waiting", 100)
    for name, words in {"vm": "upgrade", "unmanaged": "no agent", "machine": "whole", "waiting": "WAITING"}.items():
        assert words in rebuild(admin, expect=409, name=name)["detail"]


@pytest.mark.parametrize(("step", "image", "kept"), [("proceed", "new", False), ("drop", "old", True)])
def test_a_restore_holds_it(fleet, admin, agent, vm, backup, step, image, kept):
    rebuild(admin)
    backup.take()
    backup.restore()
    decide(admin, "rebuild", vm, "drop", 409)
    fleet.settle()
    assert (held(admin), has_its_data(agent)) == ([("rebuild", "vm")], True)
    decide(admin, "rebuild", vm, step)
    fleet.settle()
    assert (fleet.read(vm, "status", "image"), has_its_data(agent)) == (("RUNNING", image), kept)


def test_one_that_was_done_since_the_backup_is_not_done_again(fleet, admin, agent, vm, backup):
    rebuild(admin)
    backup.take()
    fleet.settle()
    mark(agent)
    backup.restore()
    fleet.settle()
    finish(admin)
    fleet.settle()
    assert (fleet.read(vm, "status", "image"), has_its_data(agent)) == (("RUNNING", "new"), True)


def test_one_that_the_backup_lacks_shows_in_the_review_and_a_fresh_one_is_not_held(fleet, admin, agent, vm, backup):
    backup.take()
    rebuild(admin)
    fleet.settle()
    mark(agent)
    backup.restore()
    assert "has not said" in rebuild(admin, expect=409)["detail"]
    fleet.settle()
    assert unknown(admin) == [("a", "vm")]
    adopt(admin, "a", vm)
    rebuild(admin)
    fleet.settle()
    assert (fleet.read(vm, "status", "attempt"), has_its_data(agent)) == (("RUNNING", 3), False)


def test_a_tenant_rebuilds_a_guest_that_an_admin_sized_past_its_flavor(fleet, admin, tenant, agent):
    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1, "MEMORY_MB": 512}})
    fleet.run("vm", project="shop", flavor="small", image="old", resources={"VCPU": 2})
    assert rebuild(tenant)["resources"]["VCPU"] == 2
    fleet.settle()
    assert tenant.post("requests/vm/move/", {"resources": {"VCPU": 3}}, 400)["code"] == "flavor_fixed"
