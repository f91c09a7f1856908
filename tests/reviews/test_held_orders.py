"""After the ledger has gone back in time, no old order is carried out until an admin has looked at it."""

from uuid import UUID

import pytest

from scheduler import tasks
from scheduler.actions.accounting import retention
from scheduler.models import AuditEntry
from tests.pages.visitor import Visitor
from tests.reviews.calls import decide, finish, held, later, migrate, unknown
from tests.reviews.conftest import DatabaseCopy


@pytest.mark.both_databases
def test_a_guest_whose_extension_was_lost_is_not_deleted(fleet, admin, clock, past):
    agent = fleet.add("a")
    vm, doomed = (fleet.run(name, expires_at=later(60)) for name in ("vm", "doomed"))
    past.take()
    admin.patch("requests/vm/", {"expires_at": later(30 * 86400)})
    fleet.settle()
    clock.jump(120)
    past.restore()
    agent.settle()
    clock.run(20, heard=[agent])
    fleet.settle()
    assert agent.has() == {"vm": True, "doomed": True}
    assert sorted(held(admin)) == [("expiry", "doomed"), ("expiry", "vm")]
    assert "review" in [concern["kind"] for concern in admin.get("overview/")["attention"]]

    decide(admin, "expiry", vm, "drop")
    finish(admin)
    clock.run(10, heard=[agent])
    fleet.settle()
    assert (agent.has(), fleet.read(doomed, "status"), admin.get("review/")["open"]) == ({"vm": True}, "DELETED", False)


def test_a_delete_that_the_clock_orders_before_a_rollback_is_noticed_can_be_taken_back(fleet, admin, clock):
    agent, copy = fleet.add("a"), DatabaseCopy()
    admin.post("leases/", {"name": "lab", "resources": {"VCPU": 1}, "end": later(60)})
    guests = fleet.run("vm", expires_at=later(60)), fleet.run("leased", lease="lab")
    copy.take()
    admin.patch("requests/vm/", {"expires_at": None})
    admin.patch("leases/lab/", {"end": later(86400)})
    fleet.settle()
    clock.jump(120)
    copy.restore()
    tasks.keep_time(), tasks.schedule_pending()
    assert [fleet.read(guest, "status") for guest in guests] == ["REQUESTED_DELETE"] * 2
    agent.start().settle()
    assert admin.get("review/")["cause"] == "rollback"
    for guest in guests:
        decide(admin, "delete", guest, "drop")
    finish(admin)
    clock.run(10, heard=[agent])
    fleet.settle()
    assert agent.has() == {"vm": True, "leased": True}
    assert [fleet.read(guest, "status", "expires_at", "lease") for guest in guests] == [("RUNNING", None, None)] * 2
    assert admin.get("projects/admin/")["used"]["VCPU"] == 2


def test_a_request_that_is_kept_goes_back_into_error_if_its_guest_is_gone(fleet, admin, backup):
    agent = fleet.add("a")
    vm = fleet.run("vm")
    agent.driver.delete(UUID(vm["id"]))
    fleet.settle()
    admin.delete("requests/vm/", 202)
    backup.take(), backup.restore()
    fleet.settle()
    decide(admin, "delete", vm, "drop")
    finish(admin)
    fleet.settle()
    assert fleet.read(vm, "status") == "ERROR"


def test_a_rollback_is_noticed_once_even_after_the_ledger_has_passed_its_old_revision(fleet, admin):
    (a, b), copy = (fleet.add("a"), fleet.add("b")), DatabaseCopy()
    copy.take()
    admin.host("lost")
    fleet.settle()
    copy.restore()
    for number in range(5):
        admin.host(f"new-{number}")
    cursor = admin.get("events/")["revision"]
    a.settle()
    finish(admin, without_unheard_hosts=True)
    b.settle()
    assert not admin.get("review/")["open"]
    assert AuditEntry.objects.filter(noun="review", verb="opened").count() == 1
    assert admin.get(f"events/?after={cursor}", 410)["code"] == "relist"


@pytest.mark.both_databases
def test_a_lease_does_not_end_and_can_be_extended_after_its_end(fleet, admin, clock, backup, settings):
    agent = fleet.add("a")
    for name in ("kept", "over"):
        admin.post("leases/", {"name": name, "resources": {"VCPU": 2}, "end": later(60)})
        fleet.run(f"in-{name}", 2, lease=name)
    admin.post("leases/", {"name": "next", "resources": {"VCPU": 2}, "start": later(60), "end": later(9000)})
    backup.take(), backup.restore()
    clock.jump(120 + settings.OVERDUE_SECONDS)
    fleet.settle()
    assert agent.has() == {"in-kept": True, "in-over": True}
    assert [admin.get("leases/next/")[field] for field in ("status", "degraded")] == ["ACTIVE", True]
    decide(admin, "lease_end", admin.get("leases/over/"), "proceed")
    fleet.settle()
    edited = Visitor("admin").get(f"/leases/{admin.get('leases/kept/')['id']}/edit/").submit(end=later(3600)[:19])
    assert edited.saved
    finish(admin)
    fleet.settle()
    assert (agent.has(), admin.get("leases/next/")["degraded"]) == ({"in-kept": True}, False)


def test_old_orders_wait_and_fresh_ones_work_at_once(fleet, admin, clock, backup, pair):
    a, _ = pair
    deleted, repeated, stopped, other = (
        fleet.run(name, on="a") for name in ("deleted", "repeated", "stopped", "other")
    )
    for name in ("deleted", "repeated"):
        admin.delete(f"requests/{name}/", 202)
    admin.post("requests/stopped/power/", {"action": "stop"}, 202)
    backup.take(), backup.restore()
    fleet.settle()
    assert list(a.has().values()) == [True] * 4
    assert held(admin) == [("delete", "deleted"), ("delete", "repeated"), ("power", "stopped")]

    admin.delete("requests/repeated/", 202)
    admin.post("requests/other/power/", {"action": "stop"}, 202)
    fresh = fleet.run("fresh", on="a", expires_at=later(5))
    assert a.has() == {"deleted": True, "stopped": True, "other": False, "fresh": True}
    clock.run(10, heard=pair)
    migrate(fleet, other)
    assert (fleet.read(fresh, "status"), fleet.read(other, "host"), unknown(admin)) == ("DELETED", "b", [])

    decide(admin, "power", stopped, "drop")
    finish(admin)
    fleet.settle()
    assert a.has() == {"stopped": True}
    assert [fleet.read(each, "status") for each in (deleted, repeated)] == ["DELETED"] * 2


def test_a_fresh_power_order_is_not_mistaken_for_one_that_the_host_did_since_the_backup(fleet, admin, past):
    agent = fleet.add("a")
    fleet.run("vm")
    past.take()
    admin.post("requests/vm/power/", {"action": "reboot"}, 202)
    fleet.settle()
    past.restore()
    fleet.settle()
    admin.post("requests/vm/power/", {"action": "stop"}, 202)
    fleet.settle()
    assert agent.has() == {"vm": False}


def test_an_old_deploy_neither_starts_nor_times_out_until_every_host_has_reported(fleet, admin, clock, backup, place):
    a, b = fleet.add("a"), fleet.add("b")
    vm = place("vm", candidate_hosts=["a"])
    backup.take(), backup.restore()
    a.settle()
    clock.run(900, heard=[a, b])
    assert (a.has(), fleet.read(vm, "status", "attempt")) == ({}, ("SCHEDULED_DEPLOY", 1))
    assert "until an admin has reviewed it" in fleet.read(vm, "notice")
    assert finish(admin, 409)["code"] == "hosts_unheard"
    b.settle()
    finish(admin)
    clock.run(10, heard=[a, b])
    fleet.settle()
    assert (a.has(), fleet.read(vm, "attempt")) == ({"vm": True}, 1)


def test_a_guest_that_was_evacuated_since_does_not_start_again_with_its_old_host(
    fleet, admin, clock, backup, pair, monkeypatch
):
    a, b = pair
    vm = fleet.run("vm", on="a")
    admin.patch("requests/vm/", {"name": "vm"})
    backup.take()
    a.driver.stop(UUID(vm["id"]))
    clock.run(120, heard=[b])
    admin.post("requests/vm/move/", {"evacuate": True, "host": "b", "auto_confirm": True})
    fleet.settle(b)
    backup.restore()
    monkeypatch.setattr("scheduler.agent.reconcile.boot_id", lambda: "the next boot")
    a.start().settle()
    b.settle()
    finish(admin)
    a.settle()
    assert (a.has(), b.has(), unknown(admin)) == ({"vm": False}, {"vm": True}, [("b", "vm")])


def test_an_applying_plan_waits(fleet, admin, backup):
    a, b = fleet.add("a"), fleet.add("b")
    fleet.run("vm", on="a")
    admin.patch("hosts/a/", {"enabled": True})
    plan = admin.post("plans/", {"kind": "drain", "hosts": ["a"]})
    admin.post(f"plans/{plan['id']}/apply/", {}, 200)
    backup.take(), backup.restore()
    tasks.advance_plans()
    assert (admin.all("moves/"), [kind for kind, _ in held(admin)]) == ([], ["plan"])
    decide(admin, "plan", plan, "drop")
    admin.post(f"plans/{plan['id']}/resume/", {}, 200)
    tasks.advance_plans()
    fleet.settle()
    assert (a.has(), b.has()) == ({}, {"vm": True})


def test_a_wipe_is_not_offered_to_the_provisioning_tool_until_it_is_let_through(admin, backup):
    for name in ("dirty", "given-out", "asked-again"):
        admin.post("hosts/", {"name": name, "kind": "baremetal", "inventory": {"CUSTOM_GOLD": 1}})
        admin.post(f"machines/{name}/clean/", expect=200)
    backup.take(), backup.restore()
    assert admin.all("machines/?state=cleaning") == []
    admin.post("machines/asked-again/clean/", expect=200)
    assert [each["name"] for each in admin.all("machines/?state=cleaning")] == ["asked-again"]
    decide(admin, "wipe", admin.get("machines/given-out/"), "drop")
    admin.post("machines/given-out/adopt/", {})
    finish(admin)
    assert [each["name"] for each in admin.all("machines/?state=cleaning")] == ["asked-again", "dirty"]
    assert admin.all("events/?prefix=host/")[-1]["type"] == "cleaning"


def test_a_review_that_has_started_again_is_not_finished_unread_and_forgets_what_was_let_through(fleet, admin, backup):
    fleet.add("a")
    vm = fleet.run("vm", expires_at=later(60))
    backup.take(), backup.restore()
    first = decide(admin, "expiry", vm, "proceed")
    backup.take(), backup.restore()
    assert (first["held"], held(admin)) == ([], [("expiry", "vm")])
    assert finish(admin, 409, id=first["id"])["code"] == "review_changed"
    decide(admin, "delete", vm, "drop", 404), decide(admin, "nonsense", vm, "drop", 404)


def test_nothing_is_pruned_by_age_during_a_review(admin, clock, backup):
    admin.host("a")
    backup.take(), backup.restore()
    clock.jump(1000 * 86400)
    retention.prune()
    assert AuditEntry.objects.filter(noun="host").exists()
    finish(admin)
    retention.prune()
    assert not AuditEntry.objects.filter(noun="host").exists()
