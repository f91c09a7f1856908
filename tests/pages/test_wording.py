"""Pages say what is so, in a person's words."""

import re
from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from portal import cli
from portal.pages.kit import badges
from scheduler.actions.planning import studies
from scheduler.engine import metadata
from scheduler.models import AuditEntry, Provider, Request
from tests.pages.visitor import Visitor
from tests.placement.clients import Placement


def in_hours(hours):
    return (timezone.now() + timedelta(hours=hours)).replace(microsecond=0)


def work():
    for each in studies.take_up():
        while studies.go_on(each):
            pass


def attention(admin):
    return {each["kind"]: each["examples"] for each in admin.get("overview/")["attention"]}


def test_a_reactivated_user_must_log_in_again(admin, as_tenant):
    admin.patch("users/tenant/", {"active": True, "role": "tenant"})
    assert as_tenant.get("/").url == "/"
    admin.patch("users/tenant/", {"active": False})
    admin.patch("users/tenant/", {"active": True})
    assert as_tenant.get("/").url.startswith("/login/")
    assert Visitor("tenant").get("/").url == "/"


def test_a_guest_on_a_host_that_is_down_says_so_without_naming_it(admin, tenant, as_tenant, place):
    admin.host("secret")
    vm = place("vm", by=tenant)
    admin.report(vm["id"], "RUNNING")
    assert (tenant.get("requests/vm/")["host_down"], tenant.get("requests/vm/")["notice"]) == (False, None)
    Provider.objects.update(state="down")
    seen = tenant.get("requests/vm/")
    assert (seen["status"], seen["host_down"], "host is down" in seen["notice"]) == ("RUNNING", True, True)
    for url in ("/", "/requests/", f"/requests/{vm['id']}/"):
        text = as_tenant.get(url).text
        assert ("Running Host down" in text, "secret" in text) == (True, False), url


def test_a_delete_that_no_agent_will_carry_out_is_explained(admin, tenant, as_admin, as_tenant, place):
    admin.host("h")
    vm = place("vm", by=tenant)
    page = as_tenant.get(f"/requests/{vm['id']}/delete/").submit()
    assert "has no agent" in page.text
    assert "Asked the host" not in page.text
    assert attention(admin) == {"stalled_delete": ["vm"]}
    assert "1 request whose delete waits for the host" in as_admin.get("/").text

    Provider.objects.update(state="up")
    assert attention(admin) == {}
    Request.objects.update(status_at=in_hours(-1))
    assert attention(admin) == {"stalled_delete": ["vm"]}


def test_a_budget_of_no_moves_is_refused(admin, as_admin):
    assert "greater than or equal to 1" in as_admin.get("/plans/rebalance/").submit(budget="0").error("budget")
    assert "budget" in admin.post("plans/", {"kind": "rebalance", "budget": 0}, 400)["errors"]
    assert admin.all("plans/") == []


@pytest.mark.both_databases
def test_a_leased_machine_is_not_available(admin, as_admin, schedule):
    for name in ("m1", "m2", "m3"):
        admin.post("hosts/", {"name": name, "kind": "baremetal", "inventory": {f"CUSTOM_{name.upper()}": 1}})
    for name, size, start in [("now", "CUSTOM_M1", {}), ("later", "CUSTOM_M2", {"start": in_hours(1).isoformat()})]:
        lease = {"name": name, "kind": "baremetal", "resources": {size: 1}, "end": in_hours(2).isoformat()}
        admin.post("leases/", lease | start)
    schedule()
    states = [(each["state"], each["lease"]) for each in admin.all("machines/")]
    assert states == [("leased", "now"), ("available", "later"), ("available", None)]
    assert as_admin.get("/machines/?state=available").names == ["m2", "m3"]
    assert "Lease later from" in as_admin.get("/machines/").text
    admin.call("DELETE", "leases/now/")
    assert admin.get("machines/m1/")["state"] == "available"


def test_the_audit_log_offers_choices_and_dates(admin, as_admin):
    admin.host("old")
    AuditEntry.objects.update(time="2020-03-01T21:00:00Z")
    admin.host("new")
    admin.patch("hosts/new/", {"enabled": False})
    html = as_admin.get("/audit/").html
    assert all(f'<option value="{word}">' in html for word in ("admin", "command line", "updated", "host"))

    def names(query):
        return [row[4] for row in as_admin.get(f"/audit/?noun=host&verb=created&{query}").rows]

    assert (names("before=2020-03-02"), names("since=2020-03-02")) == (["old"], ["new"])
    as_admin.client.cookies["zone"] = "Asia/Dubai"
    assert names("since=2020-03-02") == ["new", "old"]
    assert [each["object_name"] for each in admin.all("audit/?noun=host&before=2020-03-01T21:00:01Z")] == ["old"]


@pytest.mark.both_databases
def test_the_audit_log_links_only_to_what_exists(admin, as_admin):
    kept, gone = admin.host("kept"), admin.host("gone")
    admin.post("projects/", {"name": "p"})
    with_its_project = admin.post("groups/", {"name": "g", "project": "p", "policy": "affinity"})
    admin.delete("hosts/gone/")
    admin.delete("projects/p/")
    html = as_admin.get("/audit/").html
    assert [f'{each["id"]}/"' in html for each in (kept, gone, with_its_project)] == [True, False, False]


@pytest.mark.parametrize(
    ("used", "capacity", "said"),
    [
        (8 * 1024, 2.4 * 1024**2, "8 GB / 2.4 TB <1%"),
        (0, 2.4 * 1024**2, "0 / 2.4 TB 0%"),
        (2048, 8192, "2 / 8 GB 25%"),
        (1020, 1023, "1,020 / 1,023 MB >99%"),
    ],
)
def test_use_is_never_rounded_away(used, capacity, said):
    assert strip_tags(badges.usage(used, capacity, "MEMORY_MB")).replace("&lt;", "<").replace("&gt;", ">") == said


@pytest.mark.both_databases
def test_names_sort_as_people_count(admin, as_admin):
    names = ["a", "B", "node-02", "node-2", "Node-3", "node-10", "node-10-9", "node-10-11", f"node-{10**25}", "é1"]
    for name in reversed(names):
        admin.host(name)
    assert as_admin.get("/hosts/").names == names
    assert as_admin.get("/hosts/?sort=-name").names == names[::-1]
    assert re.findall('value="([^"]+)', as_admin.get("/suggest/host/?q=").html) == names
    seen, url = [], "hosts/?limit=3"
    while url:
        page = admin.get(url)
        seen, url = seen + [host["name"] for host in page["results"]], page["next"]
    assert seen == names


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("zÜRICH", "Zürich (1)"),
        ("ü\u0072ich (", "Zürich (1)"),
        ("ZU\u0308R", "Zürich (1)"),
        ("мОСК", "Москва"),
        ("ü.", None),
    ],
)
def test_search_ignores_case_in_any_alphabet(admin, as_admin, typed, found):
    for name in ("Zürich (1)", "Zurich", "Москва"):
        admin.host(name)
    expected = [found] if found else []
    assert as_admin.get(f"/hosts/?q={typed}").names == expected
    assert [host["name"] for host in admin.all(f"hosts/?q={typed}")] == expected
    assert [row[4] for row in as_admin.get(f"/audit/?q={typed}").rows] == expected
    assert as_admin.get(f"/search/?q={typed}").url.startswith("/hosts/") == bool(found)


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("zone", "availability_zone"),
        ("Availability-Zone", "availability_zone"),
        ("cpu_alocation_ratio", "cpu_allocation_ratio"),
        ("rack", None),
        ("disk", None),
        ("gpu", None),
    ],
)
def test_a_near_miss_of_a_known_key_is_recognised(key, meant):
    assert metadata.near_miss(key) == meant


def test_a_near_miss_gets_a_hint_in_the_review_and_on_the_page(as_admin):
    page = as_admin.get("/aggregates/new/").submit(name="a", metadata={"zone": "east"})
    assert "Did you mean availability_zone?" in page.text
    review = as_admin.get(f"{page.url}metadata/").submit(metadata={"ram_allocation_ration": "2"})
    assert "Did you mean ram_allocation_ratio?" in review.text


def test_a_scope_that_no_host_has_gets_a_hint(admin, tenant, as_admin):
    admin.host("h")
    admin.aggregate("r1", ["h"], {"rack": "1"})
    page = as_admin.get("/groups/new/").submit(name="g", project="shop", scope="racks")
    assert "No host has the key 'racks', so this group's rule cannot be kept. Did you mean rack?" in page.text
    assert "Did you mean" not in tenant.get("groups/g/")["hint"]
    assert tenant.patch("groups/g/", {"scope": "rack"})["hint"] is None


def test_an_aggregate_has_a_zone_field(admin, as_admin):
    form = as_admin.get("/aggregates/new/")
    assert "no colon" in form.submit(name="a", zone="a:b").error("zone")
    assert "Keep one" in form.submit(name="a", zone="east", metadata={"availability_zone": "west"}).error("zone")
    url = form.submit(name="a", zone="east", metadata={"disk": "ssd"}).url
    as_admin.get(f"{url}edit/").submit(name="b").submit()
    assert admin.get("aggregates/b/")["metadata"] == {"availability_zone": "east", "disk": "ssd"}
    as_admin.get(f"{url}edit/").submit(zone="").submit()
    assert admin.get("aggregates/b/")["metadata"] == {"disk": "ssd"}


@pytest.mark.parametrize(
    ("url", "typed", "said"),
    [
        (
            "/requests/new/",
            {"resources": {"VCPU": "1"}, "expires_at": "2020-01-01T00:00"},
            "“Delete at” is in the past.",
        ),
        (
            "/requests/new/",
            {"resources": {"VCPU": "1"}, "expires_at": "2020-01-01T00:00", "count": 2},
            "“Delete at” is",
        ),
        ("/tokens/new/", {"name": "t", "expires_at": "2020-01-01T00:00"}, "“Expires”"),
        ("/hosts/new/", {"name": "h", "inventory": {"VCPU": ("4", "", "0")}}, "VCPU overcommit ratio: Must be"),
        ("/studies/what-if/", {}, "Give at least one change."),
        ("/studies/what-if/", {"add_requests": {"small": "0"}}, "count: Must be"),
        ("/groups/new/", {"name": "g", "policy": "affinity", "max_per_scope": 2}, "“Most members per scope”"),
    ],
)
def test_errors_use_the_forms_words(as_admin, url, typed, said):
    alerts = " ".join(re.findall(r'role="alert"><div>([^<]+)', as_admin.get(url).submit(**typed).html))
    assert said in alerts
    assert not re.search(r"[a-z]_[a-z]|\w\.\d|body:", alerts)


def test_times_in_refusals_and_in_the_audit_log_are_in_the_browsers_zone(admin, as_admin):
    admin.host("h", 4)
    as_admin.client.cookies["zone"] = "Asia/Dubai"
    end = in_hours(5)
    admin.post("leases/", {"resources": {"VCPU": 4}, "end": end.isoformat()})
    local = f"{end + timedelta(hours=4):%F %T} UTC+04"
    refused = as_admin.get("/leases/new/").submit(resources={"VCPU": "4"}, end=f"{in_hours(6):%Y-%m-%dT%H:%M}")
    assert f"would work is {local}" in refused.text
    assert f"end now {local}" in as_admin.get("/audit/").text


def test_blockers_have_names(admin, as_admin, account, place):
    host, consumer = admin.host("a"), str(uuid4())
    place("vm")
    admin.host("b")
    admin.post("requests/vm/move/", {})
    nova = Placement.in_process(account("nova", "service").token)
    nova.claim(consumer, {host["id"]: {"VCPU": 1}}, project_id="elsewhere")
    page = as_admin.get("/plans/drain/").submit(hosts="a, b")
    work()
    text = as_admin.get(page.url).text
    assert f"Placement consumer {consumer[:8]} elsewhere" in text
    assert re.search("vm admin [ab] A move that is not finished", text)
    assert not re.search("[0-9a-f]{8}-[0-9a-f]{4}-", text)


def test_a_what_if_answer_shows_its_question(admin, as_admin):
    admin.host("a")
    admin.host("b")
    admin.aggregate("rack", ["a"], {})
    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})
    asked = {"count": 3, "like": "a", "remove_hosts": "b", "aggregate": "rack", "add_requests": {"small": "5"}}
    page = as_admin.get("/studies/what-if/").submit(**asked, metadata={"cpu_allocation_ratio": "2"})
    work()
    question = "Add 3 hosts like a Remove 1 host b Change rack cpu_allocation_ratio=2 Add 5 requests small"
    assert question in as_admin.get(page.url).text


def test_vcpu_has_one_spelling(admin, as_admin, place):
    admin.host("h")
    for url in ("/", "/hosts/", "/projects/", f"/requests/{place('vm', 99)['id']}/"):
        assert set(re.findall("VCPU|vCPU", as_admin.get(url).text)) == {"VCPU"}, url


def test_help_lists_our_commands_and_leaves_out_djangos(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["moorage", "help"])
    cli.main()
    said = capsys.readouterr().out
    assert ("  up " in said, "makemigrations" in said) == (True, False)
