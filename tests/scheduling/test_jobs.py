"""Requests with a longest run, and projects that queue over their quota."""

import pytest

from tests.leases.clock import at

pytestmark = [pytest.mark.usefixtures("clock"), pytest.mark.both_databases]


def test_the_longest_run_counts_from_placement(admin, place, tick):
    place("job", max_runtime=3600)
    tick(12)
    admin.host("h")
    tick(12)
    assert [claim["ends_at"] for claim in admin.all("claims/")] == [at(13)]
    admin.patch("requests/job/", {"expires_at": at(20)})
    admin.patch("requests/job/", {"max_runtime": 7200}, 409)
    tick(12.99)
    assert admin.get("requests/job/")["status"] == "SCHEDULED_DEPLOY"
    tick(13)
    assert admin.get("requests/job/")["status"] == "REQUESTED_DELETE"


def test_a_failed_deploy_starts_the_time_again_and_a_move_does_not(admin, place, tick):
    admin.host("a")
    admin.host("b")
    place("job", max_runtime=3600)
    tick(8.5)
    admin.report("job", "ERROR")
    tick(8.5)
    tick(9)
    move = admin.post("requests/job/move/", {})
    admin.post(f"moves/{move['id']}/confirm/", {}, 200)
    assert [claim["ends_at"] for claim in admin.all("claims/")] == [at(9.5)]


def test_a_short_job_uses_the_gap_before_a_lease(admin, place, book):
    admin.host("h", 4)
    book("l", 10, 12, 4)
    assert (place("long", max_runtime=7201)["host"], place("short", max_runtime=7200)["host"]) == (None, "h")
    [fix] = admin.get("requests/long/fixes/")["results"]
    assert fix["change"]["max_runtime"] <= 7200


def test_a_thousand_jobs_queue_against_a_quota_of_eight(admin, tenant, schedule, finish, placed):
    admin.patch("projects/shop/", {"quota": {"PGPU": 8}, "queue_over_quota": True})
    admin.host("h", inventory={"PGPU": 64})
    jobs = [{"name": f"job-{number}", "resources": {"PGPU": 1}} for number in range(1000)]
    tenant.post("requests/bulk/", {"requests": jobs})
    schedule()
    assert (placed(), tenant.get("projects/shop/")["used"]["PGPU"]) == ({f"job-{number}" for number in range(8)}, 8)
    last = tenant.get("requests/job-999/")
    assert (last["reason"], last["queue"]["position"]) == ("It waits for its project's quota of PGPU.", 992)
    finish("job-0", "job-1")
    assert placed() == {f"job-{number}" for number in range(2, 10)}
    assert admin.patch("projects/shop/", {"queue_over_quota": False}, 409)["code"] == "quota_exceeded"
    admin.patch("projects/shop/", {"quota": {"PGPU": 9}})
    schedule()
    assert len(placed()) == 9


def test_a_projects_small_jobs_do_not_keep_its_large_one_from_the_quota(
    admin, tenant, place, finish, placed, holds_at_once
):
    admin.patch("projects/shop/", {"quota": {"VCPU": 4}, "queue_over_quota": True})
    admin.host("h", 64)
    for name in "ab":
        place(name, 2, by=tenant)
    assert not place("never", 5, by=tenant)["queue"]["holding"]
    assert place("large", 4, by=tenant)["queue"]["holding"]
    finish("a")
    assert (place("small", 2, by=tenant)["host"], place("others", 60)["host"]) == (None, "h")
    finish("b")
    assert placed() == {"large", "others"}


def test_the_reason_tells_the_ways_of_lacking_quota_apart(admin, tenant, place, holds_at_once):
    admin.patch("projects/shop/", {"quota": {"VCPU": 4}, "queue_over_quota": True})
    admin.host("h", 64)
    place("running", 3, by=tenant)
    assert "more than its project's whole quota of VCPU" in place("never", 5, by=tenant)["reason"]
    assert place("next", 3, by=tenant)["reason"] == "It waits for its project's quota of VCPU."
    assert "What is left goes to requests ahead of it" in place("behind", 1, by=tenant)["reason"]
    impatient = place("impatient", 2, by=tenant, wait=False)
    assert (impatient["status"], "waits" in impatient["reason"]) == ("ERROR", False)
