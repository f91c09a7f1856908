"""Priority, fair share and ageing."""

from collections import Counter

import pytest

from scheduler.engine.queue.order import Policy
from scheduler.queries.scheduling import standing
from tests.leases.clock import at

pytestmark = pytest.mark.usefixtures("clock")


def positions(reader):
    waiting = sorted(reader.all("requests/?status=WAITING"), key=lambda request: request["queue"]["position"])
    return [request["name"] for request in waiting]


def test_priority_goes_first_and_then_the_oldest(admin, place, finish, placed):
    admin.host("h", 4)
    place("running", 4)
    for name, cpus, priority in (("old", 4, 0), ("low", 1, -5), ("newer", 3, 0), ("urgent", 4, 10)):
        place(name, cpus, priority=priority)
    assert positions(admin) == ["urgent", "old", "newer", "low"]
    for leaving, following in (("running", {"urgent"}), ("urgent", {"old"}), ("old", {"newer", "low"})):
        finish(leaving)
        assert placed() == following


def test_a_tenant_keeps_to_the_projects_highest_priority(admin, tenant):
    assert tenant.request("r", priority=1, expect=403)["errors"].keys() == {"priority"}
    tenant.request("r", priority=-1)
    tenant.patch("requests/r/", {"priority": 1}, 403)
    tenant.post("import/requests/", b"name,vcpus,priority\nx,1,5\n", 403)
    admin.patch("projects/shop/", {"max_priority": 5})
    tenant.post("import/requests/", b"name,vcpus,priority\nx,1,5\nr,1,-7\n", 200)
    assert [each["priority"] for each in tenant.all("requests/")] == [-7, 5]
    assert admin.patch("requests/r/", {"priority": 1000})["priority"] == 1000
    assert tenant.patch("requests/r/", {"name": "still-mine", "priority": 1000})["priority"] == 1000
    admin.request("y", priority=1001, expect=400)


def test_an_atomic_batch_has_one_priority_and_one_position(admin, schedule):
    members = [{"name": name, "resources": {"VCPU": 1}} for name in "ab"]
    admin.post("requests/bulk/", {"requests": [members[0], members[1] | {"priority": 1}], "atomic": True}, 400)
    admin.post("requests/bulk/", {"requests": members, "atomic": True})
    admin.request("c")
    schedule()
    assert [request["queue"]["position"] for request in admin.all("requests/")] == [1, 1, 2]
    admin.patch("requests/b/", {"priority": 1}, 400)


@pytest.mark.parametrize(
    ("hold_after", "hours_a_round", "runs"),
    [(None, 0.001, {}), (0, 0.001, {}), (43200, 1, {"big": 86400, "small": 7200}), (43200, 30, {})],
    ids=["quick", "holds at once", "unequal limits", "all overdue"],
)
def test_shares_of_three_and_one_get_three_quarters_and_a_quarter(
    admin, team, settings, go_to, finish, hold_after, hours_a_round, runs
):
    settings.HOLD_AFTER_SECONDS = hold_after
    for name, share in (("small", 1), ("big", 3)):
        each = {"resources": {"VCPU": 1}, "max_runtime": runs.get(name)}
        team(name).post("requests/bulk/", {"requests": [each] * 90})
        admin.patch(f"projects/{name}/", {"share": share})
    for name in "ab":
        admin.host(name, 10)
    had = Counter()
    for number in range(20):
        go_to(8 + number * hours_a_round)
        running = sorted(admin.all("requests/?status=SCHEDULED_DEPLOY"), key=lambda request: request["revision"])
        had.update(request["project"] for request in running)
        finish(*(request["id"] for request in running[:4]))
    assert had.total() == 400
    assert 0.70 <= had["big"] / had.total() <= 0.80


def test_recent_use_counts_and_fades(admin, team, place, go_to, finish):
    early, late = team("early"), team("late")
    admin.host("h", 4)
    place("long", 4, by=early)
    go_to(18)
    finish("long")
    place("blocker", 4)
    place("e1", 4, by=early)
    place("l1", 4, by=late)
    assert positions(admin) == ["l1", "e1"]
    finish("e1", "l1", "blocker")
    go_to(18 + 24 * 35)
    place("short", 4, by=late)
    go_to(19 + 24 * 35)
    finish("short")
    place("blocker", 4)
    place("l2", 4, by=late)
    place("e2", 4, by=early)
    assert positions(admin) == ["e2", "l2"]


def test_shares_go_by_the_dominant_resource(admin, team, place):
    admin.host("h", 100, inventory={"PGPU": 2})
    cpus, gpus = team("cpus"), team("gpus")
    place("many", 40, by=cpus)
    place("one", by=gpus, resources={"VCPU": 1, "PGPU": 1})
    place("g", 99, by=gpus)
    place("c", 99, by=cpus)
    assert positions(admin) == ["c", "g"]


def test_age_in_the_end_beats_an_endless_stream_of_higher_priority(admin, tenant, place, go_to, finish, placed):
    admin.host("h", 4)
    place("urgent-0", 4, priority=1000)
    place("patient", 4, by=tenant, priority=-1000)
    for number, hours in enumerate((20, 50, 57), 1):
        go_to(hours)
        place(f"urgent-{number}", 4, priority=1000)
        finish(f"urgent-{number - 1}")
        assert placed() == {"patient" if hours > 8 + 48 else f"urgent-{number}"}


def test_a_tenant_sees_a_position_and_a_start_and_nothing_of_others(admin, tenant, place):
    admin.host("h", 4)
    place("secret-running", 4, max_runtime=3600)
    place("secret-waiting", 4, max_runtime=7200, priority=1)
    place("mine", 4, by=tenant, max_runtime=60)
    mine = tenant.get("requests/mine/")
    assert mine["queue"] == {"position": 2, "expected_start": at(11), "holding": False}
    assert "secret" not in str([mine, tenant.get("requests/mine/fixes/"), tenant.all("events/")])
    assert admin.get("requests/secret-running/")["queue"] is None
    asked = tenant.post("explain/", {"resources": {"VCPU": 4}, "max_runtime": 600}, 200)
    assert asked["expected_start"] == at(11 + 1 / 60)


def test_a_change_of_position_does_not_make_an_edit_stale(admin, place, finish):
    place("first")
    place("second")
    tag = admin.call("GET", "requests/second/")["ETag"]
    finish("first")
    assert admin.patch("requests/second/", {"name": "new"}, headers={"If-Match": tag})["queue"]["position"] == 1


def test_the_replay_of_a_log_has_the_default_settings():
    assert standing.policy() == Policy()
