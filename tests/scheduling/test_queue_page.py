"""People can see the queue: its order and why, holds, expected starts, and shares against use."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from portal.demo import seed
from scheduler import tasks
from scheduler.models import ShareSample
from scheduler.queries.scheduling import outlook
from tests.leases.clock import at
from tests.pages.visitor import Visitor

pytestmark = [pytest.mark.usefixtures("clock", "holds_at_once"), pytest.mark.both_databases]


@pytest.fixture
def teams(admin, team, place):
    """Red fills the only host until 10:00. Blue waits for all of it, with a hold, and then red for a part."""
    red, blue = team("red-team"), team("blue-team")
    admin.host("the-host", 8)
    place("running", 8, by=red, max_runtime=7200)
    place("wide-job", 8, by=blue, max_runtime=3600)
    place("narrow-job", 2, by=red)
    return red, blue


def test_the_queue_is_listed_in_order_with_why_and_when(admin, teams):
    wide, narrow = admin.get("queue/")["results"]
    assert (wide["position"], wide["name"], wide["expected_start"], wide["holding"]) == (1, "wide-job", at(10), True)
    assert (narrow["position"], narrow["expected_start"], wide["why"]) == (
        2,
        at(11),
        "It has a hold, so it goes by age.",
    )
    assert [each["name"] for each in admin.all("queue/?limit=1")] == ["wide-job", "narrow-job"]
    assert [each["name"] for each in admin.all("queue/?project=red-team")] == ["narrow-job"]


def test_an_atomic_batch_is_one_line(admin, schedule):
    admin.host("h", 1)
    batch = [{"name": f"rank-{number}", "resources": {"VCPU": 1}} for number in range(3)]
    admin.post("requests/bulk/", {"requests": batch, "atomic": True})
    schedule()
    assert [(each["name"], each["count"]) for each in admin.all("queue/")] == [("rank-0", 3)]


def test_a_hold_shows_on_the_queue_the_host_the_timeline_and_the_request(admin, teams):
    hold = admin.all("queue/holds/")[0]
    assert (hold["hosts"], hold["resources"], hold["start"], hold["end"]) == (["the-host"], {"VCPU": 8}, at(10), at(11))
    [row] = admin.get("leases/timeline/?by=host")["rows"]
    assert (row["name"], row["holds"][0]["request"], row["holds"][0]["start"]) == ("the-host", "wide-job", at(10))
    pages = Visitor("admin")
    assert "wide-job blue-team 8 VCPU on the-host" in pages.get("/queue/").text
    assert "wide-job 8 VCPU From" in pages.get(f"/hosts/{admin.get('hosts/the-host/')['id']}/").text
    assert "Held for wide-job" in pages.get("/leases/timeline/").text
    assert "Kept for it 8 VCPU on the-host" in pages.get(f"/requests/{hold['request_id']}/").text


def test_a_tenant_sees_their_place_and_nothing_of_the_others(teams):
    red, _ = teams
    [own] = red.all("queue/")
    assert (own["name"], own["position"], own["expected_start"]) == ("narrow-job", 2, at(11))
    [share] = red.all("queue/shares/")
    assert (share["over_share"], share["held"], share["part_held"], share["part_due"]) == (
        True,
        {"VCPU": 8},
        None,
        None,
    )
    red.get("queue/?project=blue-team", 400)
    told = [str(red.get(path)) for path in ("queue/", "queue/holds/", "queue/shares/", "leases/timeline/")]
    told += [Visitor("red-team").get(path).html for path in ("/queue/", "/leases/timeline/", f"/requests/{own['id']}/")]
    assert not [word for word in ("blue-team", "wide-job", "the-host") for text in told if word in text]


def test_shares_are_set_against_use_over_time(admin, teams, go_to, finish):
    admin.patch("projects/blue-team/", {"share": 3})
    assert [(each["project"], each["part_held"], each["part_due"]) for each in admin.all("queue/shares/")] == [
        ("red-team", 1, 0.25),
        ("blue-team", 0, 0.75),
    ]
    go_to(8.5)
    tasks.sample_shares()
    finish("running")
    go_to(8.55)
    tasks.sample_shares()
    blue, red = admin.get("queue/shares/history/")["projects"]
    assert (blue["part_held"][-4:], blue["part_due"][-4:]) == ([0, None, None, 1], [0.75, None, None, None])
    assert red["part_held"][-4:] == [1, None, None, 0]


def test_samples_are_thinned_to_what_some_period_shows(admin, go_to):
    go_to(9)
    tasks.sample_shares()
    now = ShareSample.objects.get().minute + 1
    ShareSample.objects.bulk_create([ShareSample(minute, {}) for minute in range(now - 11_000, now - 1)])
    go_to(9 + 1 / 60 + 1e-6)
    tasks.sample_shares()
    shown = {
        time // 60
        for each in ("1h", "24h", "7d")
        for time in admin.get(f"queue/shares/history/?period={each}")["times"]
    }
    assert set(ShareSample.objects.values_list("minute", flat=True)) == shown


def test_an_admin_sets_a_projects_standing_on_its_form(admin, teams):
    form = f"/projects/{admin.get('projects/red-team/')['id']}/edit/"
    page = Visitor("admin").get(form).submit(share="2.5", max_priority="", queue_over_quota="on")
    assert "is 2.5, and its highest priority is 0. Requests past its quota wait." in page.text


def test_a_victim_reads_when_it_is_preempted(admin, tenant, place):
    admin.host("h", 1)
    victim = place("spot", by=tenant, preemptible=True, requeue=True)
    place("urgent", priority=5)
    text = Visitor("tenant").get(f"/requests/{victim['id']}/").text
    assert "A request of higher priority needs its room" in text and "Warned of preemption" in text
    assert "urgent" not in text


def test_the_demo_has_a_hold_a_preemption_and_something_in_each_list(admin, settings):
    settings.HOLD_AFTER_SECONDS = 12 * 3600
    seed()
    first = [(each["name"], each["holding"], bool(each["expected_start"])) for each in admin.all("queue/")[:2]]
    assert first == [("urgent-eval", True, True), ("fine-tune", True, True)]
    assert len([each for each in admin.all("requests/") if each["preempt_at"]]) == 1
    assert {each["kind"] for each in admin.all("moves/")} == {"migrate", "resize"}
    assert len(admin.all("studies/")) == 1
    assert [each["enabled"] for each in admin.all("webhooks/")] == [False]


def test_expected_starts_keep_the_order_where_room_comes_before_a_hold(admin, team, place):
    red, blue = team("red-team"), team("blue-team")
    for host, hours in (("a", 1), ("b", 5)):
        admin.host(host, 8)
        place(f"on-{host}", 8, by=red, max_runtime=hours * 3600)
    for name, by in (("first", blue), ("second", red), ("third", red)):
        place(name, 8, by=by, max_runtime=3600)
    assert [each["expected_start"] for each in admin.all("queue/")] == [at(9), at(10), at(11)]


def test_the_first_page_of_an_older_order_is_of_those_that_still_wait(admin, place, finish, monkeypatch):
    admin.host("h", 1)
    for name in ("running", "first", "second"):
        place(name)
    older = outlook.current()
    monkeypatch.setattr(outlook, "current", lambda: older)
    finish("running")
    assert [each["name"] for each in admin.get("queue/?limit=1")["results"]] == ["second"]


def test_the_dry_run_of_a_batch_tells_when_all_of_it_would_start(admin, place):
    admin.host("h", 4)
    place("running", 2, max_runtime=3600)
    batch = {"requests": [{"resources": {"VCPU": 2}}] * 2, "atomic": True}
    explanation = admin.post("requests/bulk/?dry_run=true", batch)["explanation"]
    assert (explanation["fits"], explanation["expected_start"]) == (False, at(9))


def test_a_priority_that_is_too_high_is_refused_in_the_form(admin, tenant):
    admin.patch("projects/shop/", {"max_priority": -5})
    form = Visitor("tenant").get("/requests/new/")
    refused = form.submit(name="typed", resources={"VCPU": "1"}, priority=3)
    assert ("at most -5" in refused.error("priority"), refused.values["name"]) == (True, ["typed"])
    form.submit(name="left-alone", resources={"VCPU": "1"})
    assert [(each["name"], each["priority"]) for each in tenant.all("requests/")] == [("left-alone", -5)]
    file = SimpleUploadedFile("jobs.csv", b"name,vcpus,priority\njob,1,3\n")
    assert "at most -5" in Visitor("tenant").post("/import/", {"kind": "requests", "file": file}).text
