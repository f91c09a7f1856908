"""An `ha` guest that goes off unasked on a healthy host."""

from datetime import datetime
from uuid import UUID

import pytest

from scheduler import tasks
from tests.reviews.calls import finish


@pytest.fixture
def one(site):
    site.add("a", fenced=False)
    return site


def crash(site, request):
    site.hosts["a"].driver.stop(UUID(request["id"]))
    site.settle()


def pause(site):
    due = site.admin.get("requests/web/power/")["restart_at"]
    return due and (datetime.fromisoformat(due) - site.clock.now).total_seconds()


def tick(site, seconds):
    site.clock.jump(seconds), tasks.recover(), site.settle()
    return site.where("web")[1]


def test_the_pause_doubles_up_to_a_limit_and_is_forgiven(one, admin, tenant):
    web, pauses = one.run("web", project="shop"), []
    for _ in range(8):
        crash(one, web)
        pauses.append(pause(one))
        assert (tick(one, pauses[-1] - 1), tick(one, 1), pause(one)) == ("STOPPED", "RUNNING", None)
    assert pauses == [5, 10, 20, 40, 80, 160, 300, 300]
    assert [event["data"]["restarts"] for event in tenant.all("events/") if event["type"] == "crashed"] == [*range(8)]
    tick(one, 601), crash(one, web)
    assert pause(one) == 5


@pytest.mark.parametrize(("code", "status"), [(1, "RUNNING"), (0, "STOPPED")])
def test_only_an_exit_with_an_error_is_a_crash(one, code, status):
    one.hosts["a"].simulation.clock = lambda: one.clock.now.timestamp()
    one.run("web", extra_specs={"simulated:exit_after": 100, "simulated:exit_code": code})
    assert (tick(one, 100), tick(one, 5)) == ("STOPPED", status)


@pytest.mark.parametrize("how", ["stopped", "stopped after the crash", "no ha", "ha taken off"])
def test_a_guest_that_its_owner_wants_off_stays_off(one, admin, how):
    web = one.run("web", ha=how != "no ha")
    if how != "stopped":
        crash(one, web)
    if how.startswith("stopped"):
        admin.post("requests/web/power/", {"action": "stop"}, 202), one.settle()
    if how == "ha taken off":
        admin.patch("requests/web/", {"ha": False})
    assert (tick(one, 400), pause(one)) == ("STOPPED", None)


def test_a_start_that_fails_is_tried_again(one):
    crash(one, one.run("web"))
    one.hosts["a"].simulation.failing.add("start")
    assert (tick(one, 5), pause(one)) == ("STOPPED", 10)
    one.hosts["a"].simulation.failing.clear()
    assert tick(one, 10) == "RUNNING"


def test_the_review_of_a_restore_holds_the_restart(one, admin, backup):
    crash(one, one.run("web"))
    backup.take(), backup.restore()
    assert tick(one, 10) == "STOPPED"
    finish(admin)
    assert tick(one, 1) == "RUNNING"


def test_a_crashed_guest_whose_host_then_fails_is_started_elsewhere(trio):
    crash(trio, trio.run("web"))
    trio.lose("a")
    trio.wait(10), trio.wait(300)
    assert trio.where("web")[0] != "a" and trio.where("web")[1] == "RUNNING"
