import pytest


@pytest.fixture
def small(admin):
    specs = {"resources:DISK_GB": "10", "disk": "ssd"}
    return admin.post("flavors/", {"name": "small", "resources": {"VCPU": 2}, "extra_specs": specs})


def test_a_request_keeps_its_size_when_its_flavor_is_edited_or_deleted(admin, small):
    before = admin.request("before", flavor="small")
    admin.patch("flavors/small/", {"resources": {"VCPU": 4}})
    assert admin.request("after", flavor="small")["resources"] == {"VCPU": 4, "DISK_GB": 10}
    admin.delete("flavors/small/")
    assert admin.patch("requests/before/", {"name": "renamed"})["resources"] == before["resources"]


def test_a_waiting_request_changes_between_a_flavor_and_a_size_of_its_own(admin, small):
    admin.request("r", flavor="small")
    own = admin.patch("requests/r/", {"flavor": None, "resources": {"VCPU": 3}})
    assert (own["flavor"], own["resources"], own["effective_specs"]) == (None, {"VCPU": 3}, {})
    again = admin.patch("requests/r/", {"flavor": "small", "resources": {}})
    assert (again["resources"], again["effective_specs"]["disk"]) == ({"VCPU": 2, "DISK_GB": 10}, "ssd")
    assert "resources" in admin.patch("requests/r/", {"flavor": None}, 400)["errors"]


@pytest.mark.parametrize(
    "change",
    [
        {"resources": {"VCPU": 1}},
        {"resources": {"DISK_GB": 1}},
        {"extra_specs": {"disk": "hdd"}},
        {"extra_specs": {"resources:VCPU": "1"}},
    ],
)
def test_only_an_admin_overrides_what_a_flavor_sets(admin, tenant, small, change):
    assert tenant.request("r", flavor="small", expect=400, **change)["code"] == "flavor_fixed"
    tenant.request("r", flavor="small", extra_specs={"disk": "ssd", "rack": "1"}, resources={"MEMORY_MB": 1})
    admin.request("r", flavor="small", **change)


def test_a_flavor_needs_an_amount_of_a_known_class(admin):
    for resources in ({"VCPU": 0}, {"NO_SUCH_CLASS": 1}):
        admin.post("flavors/", {"name": "bad", "resources": resources}, 400)
    assert admin.post("flavors/", {"name": "f", "resources": {"VCPU": 1, "DISK_GB": 0}})["resources"] == {"VCPU": 1}


def test_a_renamed_flavor_keeps_its_hosts(admin, place):
    admin.host("h")
    admin.post("flavors/", {"name": "old", "resources": {"VCPU": 1}})
    admin.aggregate("kept", ["h"], {"instance_type": "old"})
    admin.patch("flavors/old/", {"name": "new"})
    assert (place("theirs", flavor="new")["host"], place("other")["host"]) == ("h", None)
