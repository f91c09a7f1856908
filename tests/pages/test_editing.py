import pytest


def test_a_refused_form_keeps_its_input_and_marks_the_field(admin, as_admin):
    typed = {"name": "big", "resources": {"VCPU": "8"}, "extra_specs": {"cores": ">=8", "disk": "ssd"}}
    refused = as_admin.get("/flavors/new/").submit(**typed)
    assert ">= 8" in refused.error("extra_specs")
    assert (refused.values["name"], refused.values["extra_specs-1"]) == (["big"], [">=8", "ssd"])
    assert admin.all("flavors/") == []

    assert refused.submit(extra_specs={"cores": ">= 8"}).saved
    assert admin.get("flavors/big/")["resources"] == {"VCPU": 8}


@pytest.mark.parametrize(
    ("inventory", "problem"),
    [
        ({"VCPU": ("many", "", "")}, "VCPU total: Must be a whole number"),
        ({"VCPU": ("4", "9", "")}, "reserved (9) is more than total (4)"),
        ({"VCPU": ("", "1", "")}, "VCPU needs a total"),
        ({"VCPUS": ("4", "", "")}, "Did you mean VCPU?"),
        ({"": ("4", "", "")}, "needs a name"),
        ({"VCPU": ("4", "", ""), " VCPU": ("8", "", "")}, "VCPU is given twice"),
    ],
)
def test_a_bad_inventory_names_its_cause(as_admin, inventory, problem):
    assert problem in as_admin.get("/hosts/new/").submit(name="h", inventory=inventory).error("inventory")


def test_saving_a_form_untouched_changes_nothing(admin, as_admin):
    inventory = {"VCPU": {"total": 16, "reserved": 2, "allocation_ratio": 1.5, "max_unit": 8, "step_size": 2}}
    admin.aggregate("rack 1, left", [], {"rack": "1"})
    fields = {"traits": ["CUSTOM_A"], "facts": {"items": "3"}, "enabled": False, "disabled_reason": "fans"}
    made = {
        "hosts": admin.host("h", inventory=inventory, aggregates=["rack 1, left"], **fields),
        "flavors": admin.post("flavors/", {"name": "f", "resources": {"VCPU": 1}, "extra_specs": {"hw:x": "y"}}),
        "images": admin.post("images/", {"name": "i", "url": "https://example.org/i", "properties": {"a": "b"}}),
        "projects": admin.post("projects/", {"name": "p", "quota": {"requests": 0}, "confined": True}),
        "groups": admin.post("groups/", {"name": "g", "policy": "anti-affinity", "max_per_scope": 2}),
        "requests": admin.request("r", flavor="f", group="g", expires_at="2031-01-01T10:00:00.5Z"),
    }
    entries = len(admin.all("audit/"))
    for kind, row in made.items():
        assert as_admin.get(f"/{kind}/{row['id']}/edit/").submit().saved, kind
    assert admin.all("audit/")[:-entries] == []


def test_an_edit_does_not_silently_replace_someone_elses(admin, as_admin):
    flavor = admin.post("flavors/", {"name": "f", "resources": {"VCPU": 1}})
    form = as_admin.get(f"/flavors/{flavor['id']}/edit/")
    admin.patch("flavors/f/", {"resources": {"VCPU": 2}})

    warned = form.submit(resources={"VCPU": "3"})
    assert "changed by someone else" in warned.text
    assert admin.get("flavors/f/")["resources"] == {"VCPU": 2}
    warned.submit()
    assert admin.get("flavors/f/")["resources"] == {"VCPU": 3}


def test_a_host_is_disabled_with_a_reason_enabled_and_deleted(admin, as_admin):
    url = f"/hosts/{admin.host('h')['id']}/"
    assert "Reason: new fans" in as_admin.get(f"{url}disable/").submit(disabled_reason="new fans").text
    assert "enabled was Yes now No" in as_admin.get("/audit/?noun=host&verb=updated").text
    as_admin.get(f"{url}enable/").submit()
    assert admin.get("hosts/h/")["enabled"]

    asking = as_admin.get(f"{url}delete/")
    admin.get("hosts/h/")
    assert asking.submit().url == "/hosts/"
    as_admin.get(url, 404)


@pytest.fixture
def ssd(admin, place):
    admin.host("h1", 8)
    admin.host("h2", 8)
    aggregate = admin.aggregate("ssd", ["h1"], {"disk": "ssd", "cpu_allocation_ratio": "4"})
    place("db", 20, extra_specs={"disk": "ssd"})
    return f"/aggregates/{aggregate['id']}/"


def test_a_metadata_edit_shows_its_impact_before_it_is_saved(ssd, admin, as_admin):
    review = as_admin.get(f"{ssd}metadata/").submit(metadata={"cpu_allocation_ratio": "2"})
    assert "VCPU capacity lost: 16" in review.text
    assert "Over capacity afterwards: h1" in review.text
    assert "db (admin) on h1" in review.text
    assert admin.get("aggregates/ssd/")["metadata"] == {"disk": "ssd", "cpu_allocation_ratio": "4"}

    assert review.submit().saved
    assert admin.get("aggregates/ssd/")["metadata"] == {"cpu_allocation_ratio": "2"}


def test_a_review_covers_only_the_values_that_it_was_made_for(ssd, as_admin):
    review = as_admin.get(f"{ssd}metadata/").submit(metadata={"cpu_allocation_ratio": "5"})
    second = review.submit(metadata={"cpu_allocation_ratio": "1"})
    assert not second.saved
    assert "VCPU capacity lost: 24" in second.text


def test_hosts_join_by_search_or_by_a_pasted_list_and_leave_in_bulk(ssd, admin, as_admin):
    h2, h3 = admin.get("hosts/h2/"), admin.host("h3", 2)
    assert as_admin.get(f"{ssd}add/").names == ["h2", "h3"]
    review = as_admin.post(f"{ssd}add/?q=2", {"bulk": "Add to this aggregate", "picked": [h2["id"]]})
    assert "VCPU capacity gained: 24" in review.text
    review.submit()

    pasting = as_admin.get(f"{ssd}paste/")
    assert "There is no host 'h9'" in pasting.submit(add="h3\r\nh9").error("add")
    pasting.submit(add="h3\r\n").submit()
    assert as_admin.get(ssd).names == ["h1", "h2", "h3"]

    as_admin.post(ssd, {"bulk": "Remove from this aggregate", "picked": [h2["id"], h3["id"]]}).submit()
    assert admin.get("aggregates/ssd/")["hosts"] == ["h1"]


def test_a_change_that_would_be_refused_offers_no_way_to_confirm(admin, as_admin, place):
    admin.host("h")
    east = admin.aggregate("east", ["h"], {"availability_zone": "east"})
    place("vm", zone="east")
    page = as_admin.get(f"/aggregates/{east['id']}/delete/")
    assert "alert-danger" in page.html
    assert 'type="submit"' not in page.html


def test_what_users_type_stays_text_on_every_page(admin, as_admin, place):
    name = '<i x="">\'&/../?#{0}'
    made = {
        "hosts": admin.host(name, facts={name: name}),
        "aggregates": admin.aggregate(name, [name], {name: name, "availability_zone": name}),
        "flavors": admin.post("flavors/", {"name": name, "resources": {"VCPU": 1}, "extra_specs": {"hw:x": name}}),
        "images": admin.post("images/", {"name": name, "properties": {name: name}}),
        "projects": admin.post("projects/", {"name": name}),
        "groups": admin.post("groups/", {"name": name, "project": name, "policy": "affinity", "scope": name}),
        "requests": place(name, **dict.fromkeys(["project", "flavor", "image", "group", "zone"], name)),
    }
    urls = [f"/{kind}/{tail}" for kind, row in made.items() for tail in ("", f"{row['id']}/", f"{row['id']}/edit/")]
    for url in [*urls, "/", "/metadata/", "/claims/", "/audit/", "/requests/new/", "/search/?q=<i"]:
        html = as_admin.get(url).html
        assert "<i x" not in html, url
        assert "&lt;i x" in html, url
