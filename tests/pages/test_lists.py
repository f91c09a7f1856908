import csv
import io
import re

import pytest

from portal.pages.kit import lists


@pytest.fixture
def fleet(admin):
    hosts = {name: admin.host(name, cpus) for name, cpus in [("alpha", 8), ("beta", 2), ("gamma", 4)]}
    admin.aggregate("east", ["alpha", "gamma"], {"availability_zone": "east"})
    return {name: host["id"] for name, host in hosts.items()}


def test_search_and_filters_come_from_the_url(fleet, as_admin):
    assert as_admin.get("/hosts/").names == ["alpha", "beta", "gamma"]
    assert as_admin.get("/hosts/?q=MM").names == ["gamma"]
    assert as_admin.get("/hosts/?zone=east&sort=-name&state=").names == ["gamma", "alpha"]


@pytest.mark.both_databases
def test_hosts_sort_and_filter_by_what_the_snapshot_knows(fleet, admin, as_admin, place):
    place("one", 2, candidate_hosts=["gamma"])
    place("two", 2, candidate_hosts=["beta"])
    admin.patch("hosts/beta/", {"inventory": {"VCPU": 1}})
    admin.post("flavors/", {"name": "four", "resources": {"VCPU": 4}})
    admin.aggregate("x2", ["alpha"], {"ram_allocation_ratio": "2"})
    admin.aggregate("x3", ["alpha", "gamma"], {"ram_allocation_ratio": "3"})

    assert as_admin.get("/hosts/?sort=-vcpu").names == ["beta", "gamma", "alpha"]
    assert as_admin.get("/hosts/?over_capacity=true").names == ["beta"]
    assert as_admin.get("/hosts/?conflict=false").names == ["beta", "gamma"]
    assert as_admin.get("/hosts/?flavor=four").names == ["alpha", "gamma"]


def test_pages_cover_every_row_once(admin, as_admin):
    admin.post("requests/bulk/", {"requests": [{"name": f"r{n:03}", "resources": {"VCPU": 1}} for n in range(120)]})
    seen = [name for number in (1, 2, 3) for name in as_admin.get(f"/requests/?sort=status&page={number}").names]
    assert sorted(seen) == [f"r{n:03}" for n in range(120)]
    assert len(as_admin.get("/requests/?size=100").names) == 100


@pytest.mark.parametrize("query", ["page=99", "page=x", "sort=nothing", "size=7"])
def test_odd_paging_falls_back_to_a_page_that_exists(fleet, as_admin, query):
    assert as_admin.get(f"/hosts/?{query}").names == ["alpha", "beta", "gamma"]


@pytest.mark.parametrize("query", ["state=sideways", "q=%00", "flavor=none", "stat=up", "zone=east&zone=west"])
def test_a_bad_filter_says_so_and_lists_nothing(fleet, as_admin, query):
    page = as_admin.get(f"/hosts/?{query}")
    assert "That filter does not work" in page.text
    assert page.rows == []


def test_a_filter_that_the_viewer_lacks_aims_no_export_and_no_bulk_action(tenant, as_tenant):
    made = tenant.request("web")
    assert "has no filter" in as_tenant.get("/requests/?host=alpha").text
    as_tenant.get("/requests/?stauts=ERROR&export=csv", 400)
    deleting = {"bulk": "Delete", "picked": made["id"]}
    assert "has no filter" in as_tenant.post("/requests/?stauts=ERROR", deleting, 400).text
    as_tenant.post("/requests/?status=REQUESTED_NEW", deleting, 200)
    assert tenant.get("requests/web/")["status"] == "REQUESTED_NEW"


@pytest.mark.parametrize("query", ["priority=-2.5", "attempt=1.5", "project=a&project=b"])
def test_rest_refuses_a_filter_that_it_could_follow_only_in_part(admin, query):
    assert query.partition("=")[0] in admin.get(f"requests/?{query}", 400)["detail"]
    assert admin.get("requests/?project=a&project=a&status=ERROR&status=WAITING&attempt=1")["results"] == []


def test_deleted_requests_are_exported_when_the_list_shows_them(admin, as_admin):
    admin.request("kept"), admin.request("gone")
    admin.delete("requests/gone/", 202)
    for query, name in (("status=DELETED&", "gone"), ("", "kept")):
        saved = as_admin.get(f"/requests/?{query}export=csv").response.content.decode("utf-8-sig")
        assert [row["name"] for row in csv.DictReader(io.StringIO(saved))] == [name]


def test_empty_lists_say_what_to_do_next(as_admin):
    assert "Import a file of hosts" in as_admin.get("/hosts/").text
    assert "No hosts match" in as_admin.get("/hosts/?q=zeta").text


def test_export_follows_the_filters_and_guards_formulas(admin, as_admin):
    for name in ("=1+1", "plain", "x=2"):
        admin.post("images/", {"name": name})
    response = as_admin.get("/images/?q=%3D&export=csv").response
    assert [row["name"] for row in csv.DictReader(io.StringIO(response.content.decode("utf-8-sig")))] == [
        "'=1+1",
        "x=2",
    ]
    assert "Choose one of these formats" in as_admin.get("/images/?export=pdf", 400).text


def test_an_export_past_the_limit_is_refused(fleet, as_admin, monkeypatch):
    monkeypatch.setattr(lists, "MAX_EXPORTED", 2)
    assert "at most 2 rows" in as_admin.get("/hosts/?export=csv", 413).text


def test_a_bulk_action_changes_nothing_until_it_is_confirmed(fleet, admin, as_admin):
    asking = as_admin.post("/hosts/", {"bulk": "Disable", "picked": [fleet["alpha"], fleet["beta"]]})
    assert "Disable: 2 hosts" in asking.text
    assert "required" in asking.submit().error("disabled_reason")
    assert admin.all("hosts/?enabled=false") == []

    assert asking.submit(disabled_reason="new fans").saved
    disabled = admin.all("hosts/?enabled=false")
    assert {host["name"]: host["disabled_reason"] for host in disabled} == {"alpha": "new fans", "beta": "new fans"}


def test_a_bulk_action_is_all_or_nothing(fleet, admin, as_admin, place):
    place("vm", candidate_hosts=["gamma"])
    refused = as_admin.post("/hosts/", {"bulk": "Delete", "everything": "on"}).submit()
    assert "gamma still holds the claims" in refused.text
    assert len(admin.all("hosts/")) == 3


def test_select_all_asks_again_when_more_rows_have_come_to_match(fleet, admin, as_admin):
    asking = as_admin.post("/hosts/?q=ta", {"bulk": "Delete", "everything": "on"})
    admin.host("delta")
    again = asking.submit()
    assert "the selection is now 2 hosts" in again.text
    assert len(admin.all("hosts/")) == 4

    again.submit()
    assert [host["name"] for host in admin.all("hosts/")] == ["alpha", "gamma"]


@pytest.mark.parametrize("sent", [{"bulk": "Paint"}, {"bulk": "Delete"}, {"bulk": "Delete", "picked": "x"}])
def test_a_malformed_bulk_action_is_refused(fleet, admin, as_admin, sent):
    as_admin.post("/hosts/", {**sent, "confirmed": "yes"}, 400)
    assert len(admin.all("hosts/")) == 3


def test_times_are_in_the_browsers_zone_and_name_it(admin, as_admin):
    admin.request("vm", expires_at="2031-01-01T10:00:00Z")
    for zone, shown in {
        "Asia%2FDubai": "14:00:00 UTC+04",
        "Europe/Paris": "11:00:00 CET",
        "Mars": "10:00:00 UTC",
    }.items():
        as_admin.client.cookies["zone"] = zone
        assert f"2031-01-01 {shown}" in as_admin.get("/open/request/?name=vm").text


def test_search_finds_any_noun_and_goes_straight_to_a_single_hit(fleet, admin, as_admin):
    admin.post("flavors/", {"name": "alpha-large", "resources": {"VCPU": 1}})
    assert "Hosts alpha Flavors alpha-large" in as_admin.get("/search/?q=ALPHA").text
    assert as_admin.get(f"/search/?q={fleet['beta']}").url == f"/hosts/{fleet['beta']}/"
    assert as_admin.get("/suggest/host/?field=host&host=gam").html == '<option value="gamma"></option>'


@pytest.mark.both_databases
def test_every_list_in_the_sidebar_searches_and_sorts_by_each_of_its_headings(fleet, admin, as_admin, place):
    place("vm")
    admin.post("flavors/", {"name": "f", "resources": {"VCPU": 1}})
    admin.post("groups/", {"name": "g", "policy": "affinity"})
    sidebar = as_admin.get("/").html.partition('id="sidebar"')[2].partition("</nav>")[0]
    tried = 0
    for path in re.findall(r'<a href="(/(?!api/)[^"]+)"', sidebar):
        page = as_admin.get(path)
        if 'class="list-tools"' in page.html:
            assert "match" in as_admin.get(f"{path}?q=no-such-name").text, path
            assert "has no filter" not in as_admin.get(f"{path}?q=a").text, path
            assert "has no filter" in as_admin.get(f"{path}?misspelt=a").text, path
        for sort in re.findall(r'href="\?sort=([^"&]+)"', page.html):
            assert sorted(as_admin.get(f"{path}?sort=-{sort}").rows) == sorted(page.rows), (path, sort)
            tried += 1
    assert tried > 25
