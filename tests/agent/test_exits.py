"""Guests that end by themselves, and the many ways of stopping that are no exit."""

from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler import tasks
from scheduler.agent.client import Unreachable
from tests.reviews.conftest import backup, past  # noqa: F401

JOB = {"extra_specs": {"simulated:exit_after": "60", "simulated:exit_code": "3"}, "on_exit": "release"}
KEPT = JOB | {"on_exit": "keep"}


class Crash(BaseException):
    """The agent's process dies."""


@pytest.fixture
def agent(fleet):
    return fleet.add("a")


@pytest.fixture
def finish(fleet):
    """Let every simulated job that is running come to its end."""

    def run():
        later = fleet.agents[0].simulation.clock() + 61
        for agent in fleet.agents:
            agent.simulation.clock = lambda: later

    return run


@pytest.fixture
def reboot_host(monkeypatch):
    def run():
        for module in ("reconcile", "guests"):
            monkeypatch.setattr(f"scheduler.agent.{module}.boot_id", lambda: "the next boot")

    return run


def crash_after(monkeypatch, agent, method, instead=None):
    work = instead or getattr(agent.driver, method)

    def crash(guest, *_):
        work(guest)
        raise Crash

    monkeypatch.setattr(agent.driver, method, crash)
    with pytest.raises(Crash):
        agent.settle()
    agent.start()


def output(api, job):
    return api.get(f"requests/{job['id']}/console/")["text"]


@pytest.mark.both_databases
def test_only_the_hosts_word_frees_the_room_and_the_record_outlasts_it(fleet, agent, admin, tenant, finish):
    job = fleet.run("job", 4, by=tenant, **JOB)
    assert (job["status"], job["exit_code"], job["exited_at"]) == ("RUNNING", None, None)
    finish()
    agent.step()
    said = "It exited with code 3, and on_exit is release."
    assert (*fleet.read(job, "status", "reason"), fleet.used("a")) == ("REQUESTED_DELETE", said, 4)
    agent.step()
    assert (fleet.read(job, "status", "reason", "exit_code"), agent.has()) == (("DELETED", said, 3), {})
    assert fleet.run("next", 4)["status"] == "RUNNING"
    assert tenant.get("requests/job/console/")["text"].endswith("[simulated] job exited with code 3\n")
    assert [
        each["data"]["exit_code"] for each in tenant.get("events/?after=0")["results"] if each["type"] == "exited"
    ] == [3]
    assert {"reported the exit of", "released"} <= {entry["verb"] for entry in admin.all("audit/")}


def test_a_kept_guest_starts_clean_and_is_released_by_a_switch(fleet, agent, admin, finish):
    job = fleet.run("job", **KEPT)
    finish()
    fleet.settle()
    assert fleet.read(job, "status", "exit_code") == ("STOPPED", 3)
    admin.post("requests/job/power/", {"action": "start"}, 202)
    assert admin.patch("requests/job/", {"on_exit": "release"})["status"] == "STOPPED"
    admin.patch("requests/job/", {"on_exit": "keep"})
    fleet.settle()
    assert fleet.read(job, "status", "exit_code", "exited_at") == ("RUNNING", None, None)
    finish()
    fleet.settle()
    assert admin.patch("requests/job/", {"on_exit": "release"})["status"] == "REQUESTED_DELETE"


def test_the_page_shows_the_output_as_text_to_members_only(fleet, agent, as_admin, account, tenant, finish):
    job = fleet.run("job", by=tenant, **JOB)
    agent.driver._change(next(iter(agent.driver.guests.all())), "printed <script>x</script>")
    finish()
    fleet.settle()
    page = as_admin.get(f"/requests/{job['id']}/").html
    assert "printed &lt;script&gt;" in page and '<dd id="exit-code">3</dd>' in page
    account("reader", projects={"shop": "reader"}).get("requests/job/console/", 403)
    account("stranger", projects={"other": "member"}).get("requests/job/console/", 404)


@pytest.mark.parametrize(("action", "status"), [("stop", "STOPPED"), ("reboot", "RUNNING")])
def test_a_power_action_is_no_exit(fleet, agent, admin, action, status):
    job = fleet.run("job", **JOB)
    admin.post("requests/job/power/", {"action": action}, 202)
    fleet.settle()
    assert fleet.read(job, "status", "exited_at") == (status, None)


def test_a_job_that_its_hosts_reboot_cut_off_starts_again(fleet, agent, reboot_host):
    job = fleet.run("job", **JOB)
    agent.driver.stop(next(iter(agent.driver.guests.all())))
    reboot_host()
    agent.start().settle()
    assert fleet.read(job, "status", "exited_at") == ("RUNNING", None)


def test_a_job_that_may_have_finished_before_a_reboot_is_neither_run_nor_removed(fleet, agent, finish, reboot_host):
    job = fleet.run("job", **JOB)
    finish()
    reboot_host()
    agent.start().settle()
    assert (fleet.read(job, "status", "exited_at"), agent.has()) == (("STOPPED", None), {"job": False})
    assert "may have finished" in fleet.read(job, "reason")


def test_an_exit_is_told_after_a_lost_reply_and_a_reboot(fleet, agent, admin, finish, reboot_host):
    job = fleet.run("job", **JOB)
    finish()
    agent.server.lose = f"guests/{job['id']}/"
    with pytest.raises(Unreachable):
        agent.step()
    reboot_host()
    agent.start().settle()
    assert (fleet.read(job, "status", "exit_code"), output(admin, job).count("started")) == (("DELETED", 3), 1)


def test_a_job_runs_once_if_its_agent_dies_just_after_starting_it(fleet, agent, admin, place, finish, monkeypatch):
    job = place("job", **JOB)
    crash_after(monkeypatch, agent, "start")
    finish()
    agent.settle()
    assert fleet.read(job, "status", "exit_code") == ("DELETED", 3)


def test_a_resize_that_is_cut_short_with_the_guest_off_is_no_exit(fleet, agent, admin, finish, monkeypatch):
    job = fleet.run("job", **JOB)
    admin.post("requests/job/move/", {"resources": {"VCPU": 2}, "auto_confirm": True})
    # To libvirt, a guest that obeys the resize's shutdown has powered itself off.
    crash_after(monkeypatch, agent, "resize", instead=lambda _: finish())
    fleet.settle()
    assert (fleet.read(job, "status", "exited_at"), agent.has()) == (("STOPPED", None), {"job": False})


@pytest.mark.parametrize("steps_before_exit", range(4))
def test_a_job_that_ends_at_any_point_of_a_move_frees_both_ends(fleet, agent, admin, finish, steps_before_exit):
    job, other = fleet.run("job", **JOB), fleet.add("b")
    admin.post("requests/job/move/", {})
    for each in (other, agent, other)[:steps_before_exit]:
        each.step()
    assert fleet.read(job, "status") == "RUNNING"
    finish()
    fleet.settle()
    assert fleet.read(job, "status", "exit_code") == ("DELETED", 3)
    assert (admin.all("claims/"), agent.has(), other.has()) == ([], {}, {})


def test_many_jobs_drain_through_a_small_quota(fleet, agent, admin, tenant, finish):
    admin.patch("projects/shop/", {"quota": {"VCPU": 3}, "queue_over_quota": True})
    tenant.post("requests/bulk/", {"requests": [{"name": f"j{n}", "resources": {"VCPU": 1}, **JOB} for n in range(12)]})
    for first in range(0, 12, 3):
        fleet.settle()
        assert agent.has() == {f"j{n}": True for n in range(first, first + 3)}
        finish()
    fleet.settle()
    assert [each["exit_code"] for each in tenant.all("requests/?status=DELETED&on_exit=release")] == [3] * 12


def test_the_members_of_a_batch_end_apart_and_leave_their_group(fleet, agent, admin, finish):
    fleet.add("b")
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    member = {"resources": {"VCPU": 1}, "group": "apart", "on_exit": "release"}
    admin.post("requests/bulk/", {"atomic": True, "requests": [member | JOB | {"name": "x"}, member | {"name": "y"}]})
    fleet.settle()
    assert fleet.run("z", group="apart")["status"] == "WAITING"
    finish()
    fleet.settle()
    assert {each["name"]: each["status"] for each in admin.all("requests/")} == {"y": "RUNNING", "z": "RUNNING"}


def test_jobs_take_turns_in_a_lease(fleet, agent, admin, finish):
    tomorrow = (timezone.now() + timedelta(days=1)).isoformat()
    admin.post("leases/", {"name": "l", "end": tomorrow, "resources": {"VCPU": 4}, "count": 1})
    tasks.keep_time()
    first, second = (fleet.run(name, 4, lease="l", **JOB) for name in "xy")
    assert (first["status"], second["status"]) == ("RUNNING", "WAITING")
    finish()
    fleet.settle()
    assert (fleet.read(first, "status"), fleet.read(second, "status")) == ("DELETED", "RUNNING")


@pytest.mark.parametrize("finished", [False, True])
def test_a_victim_keeps_its_output_and_is_requeued_unless_it_had_finished(
    fleet, agent, admin, finish, settings, finished
):
    settings.PREEMPTION_GRACE_SECONDS = 0
    job = fleet.run("job", 4, preemptible=True, requeue=True, **KEPT)
    if finished:
        finish()
    fleet.run("urgent", 4, priority=5)
    tasks.keep_time()
    fleet.settle()
    assert (fleet.read(job, "status"), "job started" in output(admin, job)) == ("DELETED", True)
    again = [(each["exit_code"], output(admin, each)) for each in admin.all("requests/?name=job")]
    assert again == ([] if finished else [(None, "")])


@pytest.mark.parametrize(("answer", "status"), [("drop", "STOPPED"), ("proceed", "DELETED")])
def test_a_restored_on_exit_removes_nothing_until_it_is_reviewed(fleet, agent, admin, finish, past, answer, status):  # noqa: F811
    job = fleet.run("job", **JOB)
    past.take()
    admin.patch("requests/job/", {"on_exit": "keep"})
    finish()
    fleet.settle()
    past.restore()
    fleet.settle()
    assert (fleet.read(job, "status"), agent.has()) == ("REQUESTED_DELETE", {"job": False})
    admin.post(f"review/orders/delete/{job['id']}/{answer}/", {}, 200)
    admin.post("review/finish/", {}, 200)
    fleet.settle()
    assert fleet.read(job, "status", "exit_code") == (status, 3)


def test_automation_reports_exits_and_a_plain_stop_is_none(admin, place):
    admin.host("h")
    place("job", on_exit="release")
    admin.report("job", "RUNNING")
    admin.post("requests/job/report/", {"status": "ERROR", "attempt": 1, "exit_code": 1}, 400)
    assert admin.report("job", "STOPPED")["status"] == "STOPPED"
    for _ in range(2):
        ended = admin.post("requests/job/report/", {"status": "STOPPED", "attempt": 1, "exit_code": 0}, 200)
        assert (ended["status"], ended["exit_code"]) == ("REQUESTED_DELETE", 0)


def test_a_simulated_time_that_is_no_number_is_named(fleet, agent):
    job = fleet.run("job", extra_specs={"simulated:exit_after": "soon"})
    assert job["status"] == "ERROR" and "simulated:exit_after" in job["reason"]
