import pytest

from tests.pages.visitor import Visitor


@pytest.fixture
def cloud(admin, tenant):
    admin.host("secret-host", 8)
    admin.post("flavors/", {"name": "two", "resources": {"VCPU": 2}})
    admin.patch("projects/shop/", {"quota": {"VCPU": 12}})


def preview(visitor, **typed):
    values = visitor.get("/requests/new/").values | typed
    return visitor.post("/requests/new/", values, **{"HX-Request": "true", "HX-Target": "preview"}).text


@pytest.mark.parametrize(
    ("count", "said"),
    [
        (1, ["Fits now", "10 left"]),
        (4, ["All 4 fit now", "4 left"]),
        (5, ["Not all 5 fit now", "too little VCPU", "2 left"]),
        (7, ["Over quota", "2 too many"]),
        (0, ["How many:", "12 left"]),
    ],
)
def test_the_form_says_whether_it_fits_and_what_quota_remains(cloud, admin, as_tenant, count, said):
    text = preview(as_tenant, count=count)
    assert [part for part in said if part not in text] == [], text
    assert "secret-host" not in text
    assert admin.all("requests/") == []


def test_an_admin_is_told_how_many_fit_and_where(cloud, as_admin):
    assert "Only 4 of 5 fit now" in preview(as_admin, count=5)
    assert "Not all 5 fit now" in preview(as_admin, count=5, atomic="on")
    assert "would go to secret-host" in preview(as_admin)


def test_several_are_requested_at_once_or_none_is(cloud, tenant, as_tenant):
    form = as_tenant.get("/requests/new/")
    assert "would pass its quota" in form.submit(name="web", count=7).text
    assert form.submit(name="web", count=3).names == ["web-3", "web-2", "web-1"]
    assert "already has a request named 'web-1'" in form.submit(name="web", count=2).error("name")
    assert len(tenant.all("requests/")) == 3


def test_several_with_no_name_are_listed_without_older_ones(cloud, tenant, as_tenant):
    tenant.request("older")
    form = as_tenant.get("/requests/new/")
    assert "With -2 after it" in form.submit(name="n" * 254, count=2).error("name")
    listed = form.submit(count=2).names
    assert len(listed) == 2
    assert "older" not in listed


def test_a_time_is_read_in_the_browsers_zone(cloud, tenant, as_tenant):
    as_tenant.client.cookies["zone"] = "Asia/Dubai"
    form = as_tenant.get("/requests/new/")
    assert "Delete at (Asia/Dubai)" in form.text
    form.submit(name="vm", flavor="", resources={"VCPU": "3"}, expires_at="2031-01-01T14:00")
    assert tenant.get("requests/vm/")["expires_at"].startswith("2031-01-01T10:00:00")


def test_a_request_shows_its_timeline_scores_and_misses(cloud, as_admin, place):
    placed, waiting = (as_admin.get(f"/requests/{place(name, 6)['id']}/").text for name in ("first", "second"))
    assert "Scheduled on secret-host" in placed
    assert "Best scores" in placed
    assert "Nearest misses secret-host too little VCPU, 6 wanted (2 free)" in waiting


def test_an_admin_reports_for_an_unmanaged_host_and_can_force_a_delete(cloud, admin, as_admin, place):
    url = f"/requests/{place('vm')['id']}/"
    as_admin.get(f"{url}report/").submit(status="RUNNING")
    assert admin.get("requests/vm/")["status"] == "RUNNING"
    as_admin.get(f"{url}delete/").submit()
    assert admin.get("requests/vm/")["status"] == "REQUESTED_DELETE"
    as_admin.get(f"{url}delete/").submit(force="on")
    assert admin.all("claims/") == []
    assert (as_admin.get("/requests/").names, as_admin.get("/requests/?status=DELETED").names) == ([], ["vm"])


def test_no_page_gives_a_tenant_a_host_or_another_projects_data(cloud, admin, tenant, as_tenant, place):
    admin.post("images/", {"name": "debian", "url": "https://secret-mirror.example/debian"})
    admin.post("projects/", {"name": "secret-project"})
    admin.post("groups/", {"name": "secret-group", "project": "secret-project", "policy": "affinity"})
    foreign = place("secret-vm", project="secret-project")
    own = [place(name, cpus, by=tenant) for name, cpus in [("fits", 2), ("waits", 9)]]
    host = admin.get("hosts/secret-host/")

    urls = ["/", "/requests/new/", "/search/?q=e", "/suggest/request/", "/suggest/group/", "/suggest/project/"]
    for kind in ("requests", "groups", "projects", "flavors", "images"):
        urls += [f"/{kind}/", f"/{kind}/?export=json", *(f"/{kind}/{row['id']}/" for row in tenant.all(f"{kind}/"))]
    for url in urls:
        html = as_tenant.get(url).html
        assert "secret-" not in html, url
        assert host["id"] not in html, url
    assert "No host fits: too little VCPU" in as_tenant.get(f"/requests/{own[1]['id']}/").text
    assert as_tenant.get("/requests/?host=secret-host").text == as_tenant.get("/requests/?host=wrong-guess").text
    for query in ("sort=host", "sort=-host"):
        assert as_tenant.get(f"/requests/?{query}").names == ["waits", "fits"]
    as_tenant.get(f"/requests/{foreign['id']}/", 404)
    as_tenant.post("/requests/", {"bulk": "Delete", "picked": [foreign["id"]], "confirmed": "yes"}, 400)


def test_readers_and_operators_are_offered_no_write(cloud, account, tenant, place):
    vm = place("vm", by=tenant)
    account("reader", projects={"shop": "reader"})
    account("operator", "operator")
    for visitor in map(Visitor, ["reader", "operator"]):
        for url in ("/", "/requests/", f"/requests/{vm['id']}/", "/groups/", "/flavors/"):
            html = visitor.get(url).html
            assert [each for each in ("/new/", "/edit/", "/delete/", 'name="bulk"') if each in html] == []
        visitor.post("/requests/", {"bulk": "Delete", "picked": [vm["id"]], "confirmed": "yes"}, 403)
