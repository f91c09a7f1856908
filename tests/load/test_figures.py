"""From an agent's report to REST and the pages."""

import json
from uuid import UUID, uuid4

import pytest

from scheduler import tasks
from scheduler.actions.accounting import ledger
from scheduler.actions.load import reports
from scheduler.agent.load.messages import HostUse, LoadReport, Use
from scheduler.engine.load import history
from scheduler.engine.load.history import HOUR, HOURLY, Point
from scheduler.models import GuestLoad, HostLoad, HostLoadHistory
from tests.pages.visitor import Visitor


def test_a_host_shows_its_load_only_while_the_figures_are_fresh(site, admin, monkeypatch):
    site.hosts("a")
    site.guest("web", 4, "a", busy=50)
    assert site.load("a") is None
    tag = admin.call("GET", "hosts/a/").headers["ETag"]
    with monkeypatch.context() as patched:
        patched.setattr(ledger, "write", lambda *_, **__: pytest.fail("It took the ledger's lock"))
        site.measure()
    wanted = {"cpus": 2, "total_cpus": 10, "memory_mb": 256, "level": 0.2, "hot": False, "simulated": True}
    assert site.load("a").items() >= wanted.items()
    assert admin.get("requests/web/load/")["latest"].items() >= {"cpus": 2, "memory_mb": 256}.items()
    assert admin.call("GET", "hosts/a/").headers["ETag"] == tag
    for seconds in (181, -3600):
        site.clock.jump(seconds)
        assert (site.load("a"), admin.get("requests/web/load/")["latest"]) == (None, None)
        assert admin.get("load/")["unknown_hosts"] == 1


def test_a_spike_does_not_make_a_host_hot_and_a_guest_that_leaves_cools_it_at_once(site, admin):
    site.hosts("a")
    site.guest("web", 10, "a", busy=10)
    site.measure()
    site.set_busy("web", 100)
    site.measure()
    assert (site.load("a")["cpus"], site.load("a")["hot"]) == (10, False)
    site.measure(8)
    assert site.load("a")["hot"]
    admin.delete("requests/web/", 202)
    site.fleet.settle()
    site.measure()
    assert site.load("a")["level"] == 0


@pytest.mark.both_databases
def test_history_has_means_peaks_claims_and_gaps(site, admin):
    site.hosts("a")
    site.guest("web", 4, "a", busy=25)
    site.measure()
    site.set_busy("web", 75)
    site.measure()
    site.wait(hours=2)
    for path in ("hosts/a/load/?period=24h", "requests/web/load/"):
        found = admin.get(path)
        assert (found["cpus"][-3:], found["peak_cpus"][-3:]) == ([2, None, 3], [3, None, 3])
        assert (found["claimed_cpus"][-3:], found["memory_mb"][-1], found["simulated"]) == ([4, None, 4], 256, True)
    assert [each for each in admin.get("hosts/a/load/")["cpus"] if each] == [2, 3]
    assert "24h, 7d" in admin.get("requests/web/load/?period=6h", 400)["detail"]


def test_the_end_of_an_hour_is_stored_a_few_guests_at_a_time_and_none_is_lost(site, admin, monkeypatch):
    monkeypatch.setattr(reports, "GUEST_HISTORIES_PER_FLUSH", 1)
    site.hosts("a", "b", "c")
    for host in "abc":
        site.guest(host, 1, host)
    site.measure()
    site.wait(hours=1)
    assert GuestLoad.objects.count() == 1
    assert [admin.get(f"requests/{name}/load/")["cpus"][-2:] for name in "abc"] == [[1, 1]] * 3
    site.measure()
    assert GuestLoad.objects.count() == 2
    site.wait(hours=1)
    assert 2 in {row.hours for row in GuestLoad.objects.all()} and GuestLoad.objects.count() == 3
    site.measure(2)
    assert [row.hours for row in GuestLoad.objects.all()] == [2, 2, 2]


def test_history_is_bounded_and_is_pruned_once_nothing_reports(site):
    stored = []
    for hour in range(200):
        stored = history.appended(stored, Point(hour * HOUR, 1, 0, 0, 0, None, None), HOURLY)
    assert (len(stored), stored[0][0]) == (168, 32 * HOUR)
    site.hosts("a")
    site.guest("web", 1, "a")
    site.measure()
    site.wait(hours=1)
    tables = (HostLoad, HostLoadHistory, GuestLoad)
    tasks.prune()
    assert [each.objects.count() for each in tables] == [1, 1, 1]
    for each in tables:
        each.objects.update(measured_at=site.clock.now.replace(year=2020, day=1))
    tasks.prune()
    assert [each.objects.count() for each in tables] == [0, 0, 0]


def test_a_host_is_believed_only_about_its_own_guests(site, admin):
    site.hosts("a", "b")
    web = site.guest("web", 1, "a")
    guests = {id: Use(cpus=99, memory_mb=1) for id in (web["id"], str(uuid4()))}
    for _ in range(2):
        site.fleet.agents[1].client.report_load(LoadReport(host=HostUse(cpus=1, memory_mb=1), guests=guests))
        reports.flush()
        found = admin.get("requests/web/load/")
        assert (found["latest"], set(found["cpus"]), GuestLoad.objects.count()) == (None, {None}, 0)
        site.clock.jump(HOUR)
    assert admin.get("hosts/b/load/?period=24h")["cpus"][-3:] == [1, 1, None]


@pytest.mark.parametrize(
    "frame",
    ["[", '{"type": "other"}', '{"host": {"cpus": NaN, "memory_mb": 1}}', '{"host": {"cpus": -1, "memory_mb": 1}}'],
)
def test_a_bad_frame_or_a_deleted_host_spoils_no_other_report(site, admin, frame):
    site.hosts("a", "b")
    good = json.dumps({"host": {"cpus": 5, "memory_mb": 1}})
    a, b = (UUID(admin.get(f"hosts/{name}/")["id"]) for name in "ab")
    for host, text in ((a, frame), (b, good), (uuid4(), good)):
        reports.heard(host, text)
    reports.flush()
    assert (site.load("a"), site.load("b")["level"], HostLoad.objects.count()) == (None, 0.5, 1)


@pytest.mark.both_databases
def test_idle_and_oversized_guests_are_listed_after_a_day_and_a_tenant_sees_only_its_own(site, admin, tenant):
    site.hosts("secret-host", cpus=32)
    site.guest("idle", 2, None, busy=1, by=tenant)
    site.guest("large", 8, None, busy=20, memory_mb=4096)
    site.guest("right", 2, None, busy=70, memory_mb=256)
    site.measure()
    for _ in range(23):
        site.wait(hours=1)
    assert admin.all("load/findings/") == []
    site.wait(hours=1)
    found = {each["name"]: each for each in admin.all("load/findings/?limit=1")}
    assert {name: each["finding"] for name, each in found.items()} == {"idle": "idle", "large": "oversized"}
    assert [found["large"][key] for key in ("enough_cpus", "enough_memory_mb", "host")] == [2, 1280, "secret-host"]
    assert [(each["name"], each["host"]) for each in tenant.all("load/findings/")] == [("idle", None)]
    tenant.get(f"requests/{found['large']['id']}/load/", 404)

    as_admin, as_tenant = Visitor("admin"), Visitor("tenant")
    assert as_admin.get("/load/").names == ["large", "idle"]
    assert as_admin.get("/load/?finding=oversized&q=lar&sort=name").names == ["large"]
    assert "oversized" in as_admin.get("/load/?export=csv").html
    host = as_admin.get(f"/hosts/{admin.get('hosts/secret-host/')['id']}/?period=7d")
    assert "These figures are simulated" in host.text and "3.02 of 32 busy now" in host.text
    own = [as_tenant.get(path) for path in ("/load/", "/load/?export=csv", f"/requests/{found['idle']['id']}/")]
    assert (own[0].names, "0.02 busy now" in own[2].text) == (["idle"], True)
    assert not any("secret-host" in page.html or "Busiest" in page.html for page in own)

    admin.post("requests/large/move/", {"resources": {"VCPU": 2, "MEMORY_MB": 1280}, "auto_confirm": True})
    tenant.post("requests/idle/power/", {"action": "stop"}, 202)
    site.fleet.settle()
    assert admin.all("load/findings/") == []
