"""When a failover stops and asks, and when a host is quarantined."""

import pytest

from scheduler import tasks
from scheduler.actions.accounting import clock_jumps
from scheduler.models import ClockReading
from tests.pages.visitor import Visitor
from tests.recovery.conftest import DOWN_AND_GRACE
from tests.reviews.calls import finish


@pytest.mark.parametrize(
    ("hosts", "lost", "is_held"),
    [("ab", "a", False), ("abcde", "ab", False), ("abcd", "ab", True), ("abcdefg", "abc", True), ("a", "a", True)],
)
def test_many_silent_hosts_are_not_fenced(site, hosts, lost, is_held):
    site.add(hosts)
    site.run("web")
    site.lose(*lost)
    assert (site.status(), site.switched_off()) == (("HELD", []) if is_held else ("RECOVERED", ["a"]))


def test_an_admin_decides_on_a_held_failover(trio, admin, account):
    trio.run("one"), trio.run("two", on="b")
    trio.lose("a", "b")
    assert trio.alarms()["failover_held"] == ["a", "b"] and "2 hosts went silent" in trio.reason()
    account("olga", "operator").post("failovers/a/proceed/", expect=403)
    admin.post("failovers/a/proceed/?dry_run=true", expect=200)
    trio.wait(40)
    assert trio.switched_off() == []
    for _ in range(2):
        admin.post("failovers/a/proceed/", expect=200), admin.post("failovers/b/dismiss/", expect=200)
    trio.wait(40)
    assert (trio.where("one")[0], trio.where("two")[0], trio.switched_off()) == ("c", "b", ["a"])
    assert trio.story().count("approved") == 1 and "failover_held" not in trio.alarms()


def test_hosts_that_were_emptied_for_maintenance_do_not_count_as_many(site, admin):
    site.add("abcd")
    site.run("web")
    for name in "cd":
        admin.patch(f"hosts/{name}/", {"enabled": False})
    site.lose("a", "c", "d")
    assert site.switched_off() == ["a"] and site.status("c") == "NOT_NEEDED"


@pytest.mark.parametrize("silent_for", [10, 90])
def test_a_host_that_was_not_heard_since_the_server_was_away_is_not_fenced(trio, silent_for):
    trio.run("web")
    trio.silent.add("a")
    trio.wait(silent_for)
    trio.clock.jump(40)
    trio.lose("a")
    assert (trio.status(), trio.switched_off()) == ("HELD", []) and "itself away" in trio.reason()


def test_a_worker_does_not_fence_while_no_web_process_listens(trio):
    trio.run("web")
    trio.silent.add("a")
    trio.wait(90)
    trio.clock.jump(60)
    tasks.recover()
    assert (trio.status(), trio.switched_off()) == ("HELD", [])


def test_a_revoked_credential_is_no_failure(trio, admin):
    trio.run("web")
    admin.delete("hosts/a/agent/")
    trio.lose("a")
    assert (trio.status(), trio.switched_off()) == ("HELD", []) and "revoked" in trio.reason()


def test_a_jump_of_the_clock_does_not_end_the_grace_time(trio, admin, monkeypatch):
    trio.run("web")
    trio.silent.add("a")
    trio.wait(80)
    true = clock_jumps.read_clock()
    monkeypatch.setattr(clock_jumps, "read_clock", lambda: ClockReading(true.boot, true.time + 3600, true.uptime))
    trio.clock.jump(3600)
    trio.wait(20)
    assert (trio.status(), trio.switched_off()) == ("HELD", []) and "jumped forward" in trio.reason()
    admin.post("failovers/a/proceed/", expect=200)
    trio.wait(10)
    assert trio.where("web")[0] != "a"


def test_a_clock_that_is_set_back_does_not_stall_a_failover(site):
    site.add("a"), site.add("bc", 1)
    site.run("small"), site.run("big", 3)
    site.lose("a")
    site.clock.jump(-86400)
    site.add("d")
    site.wait(10)
    assert site.where("big") == ("d", "RUNNING")


@pytest.mark.parametrize("under_way", [False, True])
def test_after_a_restore_no_host_is_fenced_without_an_admin(trio, admin, backup, under_way):
    trio.run("web")
    trio.silent.add("a")
    trio.wait(100 if under_way else 10)
    backup.take(), backup.restore()
    trio.settle()
    if under_way:
        finish(admin, without_unheard_hosts=True)
    trio.lose("a")
    assert (trio.status(), trio.switched_off()) == ("HELD", []) and "restored" in trio.reason()
    admin.post("failovers/a/proceed/", expect=200)
    trio.wait(10)
    assert trio.where("web")[0] != "a"
    trio.bring_back("a")
    assert trio.hosts["a"].has() == {}


def flap(site, *names):
    site.silent.update(names)
    site.wait(80, agents_work=False)
    site.silent.clear()
    site.wait(10, agents_work=False)


def test_a_host_that_flaps_is_quarantined_until_it_is_enabled(trio, admin):
    flap(trio, "a"), flap(trio, "a")
    assert "quarantined" not in trio.alarms()
    flap(trio, "a")
    assert trio.alarms()["quarantined"] == ["a"] and trio.story()[-1] == "quarantined"
    assert [host["enabled"] for host in admin.all("hosts/?quarantined=true")] == [False]
    admin.patch("hosts/a/", {"enabled": True})
    flap(trio, "a")
    assert "quarantined" not in trio.alarms()


def test_a_network_that_flaps_quarantines_no_host(trio):
    for _ in range(3):
        flap(trio, "a", "b")
    assert len(trio.admin.all("failovers/")) == 6 and "quarantined" not in trio.alarms()


def test_a_restore_does_not_fail_the_method_of_a_host_that_was_fenced_since(site, admin, backup):
    site.add("ab")
    site.wait(60)
    backup.take()
    site.cut_power("a")
    backup.restore()
    site.wait(20)
    assert (admin.get("hosts/a/")["state"], admin.get("hosts/a/fencing/")["test"]) == ("up", "passed")


def test_a_running_guest_is_not_reattached_to_a_copy_that_a_lost_host_may_have(site, admin, backup):
    site.add("ab")
    vms = [site.run(name, ha_rebuild=True) for name in ("vm", "other")]
    backup.take()
    site.lose("a")
    site.wait(20)
    backup.restore()
    site.settle()
    as_admin = Visitor("admin")
    assert "Unknown guests" in (page := as_admin.get("/review/").html) and "Re-attach all" not in page
    site.wait(DOWN_AND_GRACE)
    admin.post(f"hosts/b/unknown-guests/{vms[0]['id']}/adopt/", {})
    refusal = admin.post(f"hosts/a/unknown-guests/{vms[0]['id']}/adopt/", {}, 409)["detail"]
    assert "a is down" in refusal and refusal in as_admin.get("/review/").html
    assert site.where("vm") == ("b", "RUNNING")
