"""Guests that hosts have, and that a ledger which went back in time does not have there."""

from io import StringIO
from uuid import UUID, uuid4

import pytest
from django.core.management import CommandError, call_command

from scheduler.actions.workloads import guests
from scheduler.agent.client import Refused
from scheduler.models import Request
from tests.moves.calls import cpus
from tests.reviews.calls import adopt, decide, finish, held, later, migrate, unknown
from tests.reviews.conftest import DatabaseCopy


def test_a_guest_that_migrated_since_keeps_its_room_and_is_reattached(fleet, admin, past, pair):
    a, b = pair
    vm = fleet.run("vm", 3, on="a")
    past.take()
    migrate(fleet, vm, host="b")
    past.restore()
    fleet.settle(b, a)
    [guest] = admin.all("hosts/b/unknown-guests/")
    assert (guest["id"], guest["request"], guest["request_host"]) == (vm["id"], "vm", "a")
    assert (fleet.read(vm, "status"), cpus(admin)) == ("RUNNING", {"a": 3, "b": 3})
    assert fleet.run("rival", 2)["status"] == "WAITING"
    assert admin.post("requests/vm/power/", {"action": "reboot"}, 409)["code"] == "power_refused"

    assert adopt(admin, "b", vm, project="admin", name="vm")["host"] == "b"
    fleet.settle()
    assert (a.has(), b.has(), unknown(admin), cpus(admin)) == ({"rival": True}, {"vm": True}, [], {"a": 2, "b": 3})
    assert admin.get("review/")["missing_guests"] == []
    finish(admin)
    admin.delete("requests/rival/", 202)
    fleet.settle()
    migrate(fleet, vm, host="a")
    assert (a.has(), b.guests.records.all(), unknown(admin)) == ({"vm": True}, {}, [])
    assert not admin.get("review/")["open"]


@pytest.mark.parametrize(("steps_before_backup", "finished_early"), [(0, False), (1, True), (2, False)])
def test_no_leg_of_an_old_move_is_repeated(fleet, admin, backup, pair, steps_before_backup, finished_early):
    a, b = pair
    vm = fleet.run("vm", on="a")
    admin.post("requests/vm/move/", {"host": "b", "auto_confirm": True})
    for agent in [b, a, b][:steps_before_backup]:
        agent.step()
    backup.take()
    fleet.settle()
    backup.restore()
    if finished_early:
        finish(admin, without_unheard_hosts=True)
    fleet.settle()
    assert (a.has(), b.has()) == ({}, {"vm": True})
    admin.post("review/reattach/", expect=200)
    finish(admin)
    fleet.settle()
    assert (fleet.read(vm, "status", "host", "move"), cpus(admin)) == (("RUNNING", "b", None), {"b": 1})
    assert "moved to another host" in b.driver.console(UUID(vm["id"])).decode()


def test_an_old_move_that_never_went_on_is_called_off_and_its_half_copy_can_be_removed(fleet, admin, backup):
    a, b = fleet.add("a"), fleet.add("b")
    vm = fleet.run("vm", on="a")
    admin.post("requests/vm/move/", {"host": "b"})
    b.step()
    backup.take(), backup.restore()
    fleet.settle()
    assert (held(admin), adopt(admin, "b", vm, 409)["code"]) == ([("move", "vm")], "guest_incomplete")
    finish(admin)
    assert admin.delete(f"hosts/b/unknown-guests/{vm['id']}/", 202)["removing"]
    fleet.settle()
    assert (a.has(), b.guests.records.all(), cpus(admin), fleet.read(vm, "move")) == ({"vm": True}, {}, {"a": 1}, None)


def test_a_guest_that_went_back_to_a_host_that_it_had_left_is_not_taken_for_a_leftover(fleet, admin, backup, pair):
    a, b = pair
    vm = fleet.run("vm", on="a")
    move = admin.post("requests/vm/move/", {"host": "b"})
    fleet.settle()
    backup.take()
    admin.post(f"moves/{move['id']}/revert/", expect=200)
    fleet.settle()
    backup.restore()
    admin.post(f"moves/{move['id']}/confirm/", expect=200)
    fleet.settle()
    assert (a.has(), b.has(), unknown(admin)) == ({"vm": True}, {}, [("a", "vm")])
    assert adopt(admin, "a", vm)["host"] == "a"


@pytest.mark.parametrize("placed", [False, True])
def test_a_deploy_that_happened_elsewhere_since_starts_no_second_copy(fleet, admin, clock, backup, pair, placed):
    a, b = pair
    admin.patch("hosts/b/", {"enabled": False})
    vm = admin.request("vm", 2)
    if placed:
        fleet.schedule()
    backup.take()
    admin.patch("hosts/b/", {"enabled": True})
    a.simulation.failing.add("create")
    fleet.settle()
    a.simulation.failing.clear()
    backup.restore()
    fleet.settle()
    finish(admin)
    clock.run(900, heard=pair)
    fleet.settle()
    assert (a.has(), b.has()) == ({}, {"vm": True})
    adopt(admin, "b", vm)
    fleet.settle()
    assert (a.has(), b.has(), cpus(admin), unknown(admin)) == ({}, {"vm": True}, {"b": 2}, [])


def test_a_guest_that_was_resized_since_keeps_its_size(fleet, admin, past):
    agent = fleet.add("a")
    admin.post("flavors/", {"name": "one", "resources": {"VCPU": 1}})
    vm = fleet.run("vm", flavor="one")
    past.take()
    migrate(fleet, vm, resources={"VCPU": 3})
    past.restore()
    fleet.settle()
    finish(admin)
    fleet.settle()
    assert cpus(admin) == {"a": 3}
    assert admin.delete(f"hosts/a/unknown-guests/{vm['id']}/", 409)["code"] == "guest_in_use"
    assert adopt(admin, "a", vm)["resources"] == {"VCPU": 3}
    fleet.settle()
    assert [guest.resources for guest in agent.driver.guests.all().values()] == [{"VCPU": 3}]


@pytest.mark.both_databases
def test_a_guest_made_since_holds_its_room_past_capacity_and_degrades_a_lease(fleet, admin, tenant, past):
    agent = fleet.add("a")
    fleet.run("old", 2)
    admin.post("leases/", {"name": "soon", "resources": {"VCPU": 2}, "start": later(600), "end": later(900)})
    past.take()
    admin.delete("requests/old/", 202), admin.delete("leases/soon/")
    fleet.settle()
    new = fleet.run("new", 4, by=tenant)
    past.restore()
    fleet.settle()
    assert (cpus(admin), admin.get("leases/soon/")["degraded"]) == ({"a": 6}, True)
    assert {"over_capacity", "unknown_guest"} <= {each["kind"] for each in admin.get("overview/")["attention"]}
    assert [each["name"] for each in admin.get("review/")["missing_guests"]] == ["old"]

    admin.patch("projects/shop/", {"quota": {"VCPU": 3}})
    assert adopt(admin, "a", new, 409)["code"] == "quota_exceeded"
    assert adopt(admin, "a", new, 409, project="admin", name="old")["code"] == "name_taken"
    admin.patch("projects/shop/", {"quota": {"VCPU": 4}})
    adopt(admin, "a", new)
    adopt(admin, "a", new, 404)
    admin.delete("requests/old/", 202)
    fleet.settle()
    assert (tenant.get("requests/new/")["status"], cpus(admin)) == ("RUNNING", {"a": 4})
    tenant.delete("requests/new/", 202)
    fleet.settle()
    assert (agent.has(), admin.get("leases/soon/")["degraded"]) == ({}, False)


def test_an_old_agent_shows_a_rollback_by_a_guest_whose_size_the_admin_must_give(fleet, admin):
    agent, copy = fleet.add("a"), DatabaseCopy()
    agent.is_old = True
    copy.take()
    vm = fleet.run("vm", 2)
    copy.restore()
    fleet.settle()
    assert (admin.get("review/")["cause"], admin.all("hosts/a/unknown-guests/")[0]["resources"]) == ("rollback", {})
    assert "resources" in adopt(admin, "a", vm, 400, project="admin", name="vm")["errors"]
    agent.is_old = False
    fleet.settle()
    assert cpus(admin) == {"a": 2}


def test_a_leased_member_of_a_group_is_reattached_with_both(fleet, admin, backup):
    for name in "abc":
        fleet.add(name)
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    admin.post("leases/", {"name": "lab", "resources": {"VCPU": 2}, "end": later(3600)})
    vm = fleet.run("vm", 2, lease="lab", group="apart")
    backup.take()
    migrate(fleet, vm)
    moved_to = fleet.read(vm, "host")
    backup.restore()
    fleet.settle()
    adopted = adopt(admin, moved_to, vm)
    assert (adopted["lease"], adopted["group"], admin.get("leases/lab/")["hosts"]) == ("lab", "apart", [moved_to])
    assert admin.get("projects/admin/")["used"]["VCPU"] == 2
    assert fleet.run("twin", group="apart", on=moved_to)["status"] == "WAITING"


def test_the_host_that_a_request_leaves_keeps_a_copy_that_it_may_have(fleet, admin, clock, backup):
    a, b = fleet.add("a"), fleet.add("b")
    vm = fleet.run("vm", on="a")
    backup.take()
    clock.run(120, heard=[b])
    admin.post("requests/vm/move/", {"evacuate": True, "host": "b", "auto_confirm": True})
    fleet.settle(b)
    backup.restore()
    b.settle()
    admin.post("review/reattach/", expect=200)
    assert unknown(admin) == [("b", "vm")]
    adopt(admin, "b", vm)
    assert (unknown(admin), cpus(admin)) == ([("a", "vm")], {"a": 1, "b": 1})
    fleet.settle()
    assert a.has() == b.has() == {"vm": True}

    admin.delete(f"hosts/a/unknown-guests/{vm['id']}/", 202)
    backup.take(), backup.restore()
    fleet.settle()
    assert a.has() == {"vm": True}, "An order to remove it is an old order too"
    admin.delete(f"hosts/a/unknown-guests/{vm['id']}/", 202)
    fleet.settle()
    assert (a.has(), b.has(), cpus(admin)) == ({}, {"vm": True}, {"b": 1})


def test_a_guest_whose_request_was_deleted_unplaced_becomes_a_new_request(fleet, admin, backup):
    agent = fleet.add("a")
    vm = admin.request("vm")
    backup.take()
    fleet.settle()
    backup.restore()
    admin.delete("requests/vm/", 202)
    fleet.settle()
    admin.delete(f"hosts/a/unknown-guests/{vm['id']}/?force=true", 202)
    assert cpus(admin) == {}
    fleet.settle()
    assert adopt(admin, "a", vm, name="saved")["status"] == "RUNNING"
    fleet.settle()
    assert (agent.has(), cpus(admin)) == ({"vm": True}, {"a": 1})


def test_an_order_to_remove_a_half_copy_is_void_once_the_guest_has_arrived(fleet, admin, backup):
    a, b = fleet.add("a"), fleet.add("b")
    vm = fleet.run("vm", on="a")
    admin.post("requests/vm/move/", {"host": "b"})
    b.step()
    [send] = a.steps()
    backup.take(), backup.restore()
    b.settle()
    admin.delete(f"hosts/b/unknown-guests/{vm['id']}/", 202)
    with pytest.raises(Refused, match="waits for an admin's review"):
        send()
    fleet.settle()
    assert (b.has(), admin.all("hosts/b/unknown-guests/")[0]["removing"]) == ({"vm": True}, False)


def test_a_guest_whose_agent_lost_its_record_is_listed_and_goes_only_by_order(fleet, admin):
    agent = fleet.add("a")
    vm = fleet.run("vm", 2)
    agent.guests.records.remove(UUID(vm["id"]))
    admin.delete("requests/vm/?force=true", 202)
    fleet.settle()
    assert (agent.has(), cpus(admin), admin.get("review/")["open"]) == ({"vm": True}, {"a": 2}, False)
    admin.delete(f"hosts/a/unknown-guests/{vm['id']}/", 202)
    fleet.settle()
    assert (agent.has(), cpus(admin)) == ({}, {})


def test_a_guest_that_is_deployed_during_the_review_is_not_missing(fleet, admin, backup, place):
    fleet.add("a")
    vm = place("vm")
    backup.take(), backup.restore()
    fleet.settle()
    decide(admin, "start", vm, "proceed")
    fleet.settle()
    assert (fleet.read(vm, "status"), admin.get("review/")["missing_guests"]) == ("RUNNING", [])


@pytest.fixture
def restored(fleet, admin, backup):
    """With a guest that has moved, one that is new, and an old delete."""
    fleet.add("a"), fleet.add("b")
    moved, deleted = fleet.run("moved", on="a"), fleet.run("deleted", on="a")
    admin.delete("requests/deleted/", 202)
    backup.take()
    migrate(fleet, moved, host="b")
    new = fleet.run("new")
    backup.restore()
    fleet.settle()
    return moved, new, deleted


def test_the_page_lists_it_all_and_reattaches_with_one_click(restored, as_admin, admin, fleet):
    moved, new, _ = restored
    page = as_admin.get("/review/")
    assert "The ledger has its request on a." in page.text and "The guest is deleted, with its disk." in page.text
    assert "moorage_review_open 1.0\n" in admin.call("GET", "/metrics").text
    assert "1 review open" in as_admin.get("/").text
    b, key = admin.get("hosts/b/")["id"], page.html.split('name="submission" value="')[1].split('"')[0]
    for _ in range(2):
        clicked = as_admin.post(f"/hosts/{b}/unknown-guests/{moved['id']}/adopt/", {"submission": key})
        assert "Re-attached moved on b." in clicked.text
    [row] = admin.get("review/")["unknown_guests"]
    assert "Adopted new on" in as_admin.get(f"/hosts/{row['host_id']}/unknown-guests/{new['id']}/adopt/").submit().text
    question = as_admin.get("/review/finish/")
    assert "deleted: The guest is deleted" in question.text
    assert "No review is open" in question.submit().text


@pytest.mark.both_databases
def test_the_command_lists_it_all_and_settles_it(restored, admin, monkeypatch):
    monkeypatch.setattr("portal.management.base.MoorageCommand.prepare_database", lambda command: None)

    def review(*arguments):
        call_command("review", *arguments, stdout=(said := StringIO()))
        return said.getvalue()

    _, new, deleted = restored
    assert "The ledger has its request on a." in review() and deleted["id"] in review()
    with pytest.raises(CommandError, match="moorage review adopt HOST ID"):
        review("adopt", new["id"])
    review("reattach"), review("proceed", "delete", deleted["id"]), review("adopt", new["host"], new["id"])
    call_command("review", "reattach", stdout=StringIO(), stderr=(warned := StringIO()))
    assert "none was re-attached" in warned.getvalue()
    assert review("finish").strip() == "No review is open."


def test_console_output_for_a_request_that_a_restore_takes_away_is_refused_as_stale(
    transactional_db, fleet, monkeypatch
):
    agent = fleet.add("a")
    vm = fleet.run("vm")
    monkeypatch.setattr(guests, "_reported_on", lambda *_: Request(id=uuid4()))
    assert (
        agent.api.post(f"agent/guests/{vm['id']}/", {"attempt": 1, "console": "hello"}, 409)["code"] == "stale_report"
    )
