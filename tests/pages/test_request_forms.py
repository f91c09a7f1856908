import re
from datetime import timedelta

import pytest
from django.utils import timezone


def options(page, field):
    select = page.html.partition(f'<select name="{field}"')[2].partition("</select>")[0]
    return re.findall(r"<option[^>]*>([^<]*)", select)


@pytest.fixture
def flavors(admin):
    for name, cpus in [("small", 1), ("large", 8)]:
        admin.post("flavors/", {"name": name, "resources": {"VCPU": cpus}})


@pytest.mark.parametrize("name_is_reused", [False, True])
def test_a_rename_keeps_the_size_of_a_deleted_flavor(admin, as_admin, place, flavors, name_is_reused):
    vm = place("vm", flavor="large")
    admin.delete("flavors/large/")
    if name_is_reused:
        admin.post("flavors/", {"name": "large", "resources": {"VCPU": 2}})
    assert as_admin.get(f"/requests/{vm['id']}/edit/").submit(name="renamed").saved
    assert admin.get("requests/renamed/")["resources"] == {"VCPU": 8}


def test_a_rename_keeps_a_zone_that_is_gone(admin, as_admin, place):
    admin.host("h")
    admin.aggregate("east", ["h"], {"availability_zone": "east"})
    vm = place("vm", 99, zone="east")
    admin.delete("aggregates/east/")
    assert as_admin.get(f"/requests/{vm['id']}/edit/").submit(name="renamed").saved
    assert admin.get("requests/renamed/")["zone"] == "east"


def test_a_waiting_request_changes_between_a_flavor_and_a_custom_size(tenant, as_tenant, place, flavors):
    url = f"/requests/{place('vm', by=tenant, flavor='large')['id']}/edit/"

    def size():
        return [tenant.get("requests/vm/")[field] for field in ("flavor", "resources")]

    assert "Give a flavor" in as_tenant.get(url).submit(flavor="").error("resources")
    as_tenant.get(url).submit(flavor="", resources={"VCPU": "3"})
    assert size() == [None, {"VCPU": 3}]
    as_tenant.get(url).submit(resources={"VCPU": "5"})
    assert size() == [None, {"VCPU": 5}]
    as_tenant.get(url).submit(flavor="small")
    assert size() == ["small", {"VCPU": 1}]


@pytest.mark.parametrize("from_its_page", [True, False])
def test_a_request_in_a_lease_gets_its_zone_and_image(admin, as_admin, flavors, from_its_page):
    admin.host("h")
    admin.aggregate("east", ["h"], {"availability_zone": "east"})
    admin.post("images/", {"name": "debian"})
    end = (timezone.now() + timedelta(hours=1)).isoformat()
    lease = admin.post("leases/", {"flavor": "small", "zone": "east", "image": "debian", "end": end})
    if from_its_page:
        link = re.search(r'href="(/requests/new/[^"]+)"', as_admin.get(f"/leases/{lease['id']}/").html)[1]
        form = as_admin.get(link.replace("&amp;", "&"))
        assert (form.values["zone"], form.values["image"]) == (["east"], ["debian"])
        form.submit(name="vm")
    else:
        as_admin.get("/requests/new/").submit(name="vm", lease=lease["id"])
    assert [admin.get("requests/vm/")[field] for field in ("zone", "image", "lease")] == [
        "east",
        "debian",
        lease["name"],
    ]


def test_only_the_chosen_projects_groups_are_offered(admin, as_admin, tenant, flavors):
    admin.post("groups/", {"name": "ours", "project": "admin", "policy": "affinity"})
    theirs = tenant.post("groups/", {"name": "theirs", "policy": "affinity"})
    form = as_admin.get("/requests/new/")
    assert options(form, "group") == ["None", "ours (affinity)"]
    assert options(as_admin.get("/requests/new/?project=shop"), "group") == ["None", "theirs (affinity)"]
    assert theirs["id"] not in form.submit(group=theirs["id"]).error("group")
    assert form.submit(project="shop", group=theirs["id"]).saved


@pytest.mark.parametrize(
    ("inventory", "metal_flavor"), [({"CUSTOM_GOLD": 1}, True), ({"CUSTOM_GOLD": 1}, False), ({"VCPU": 64}, False)]
)
def test_the_defaults_for_a_machine_can_be_placed(admin, as_admin, schedule, inventory, metal_flavor):
    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1, "MEMORY_MB": 512}})
    admin.post("hosts/", {"name": "m", "kind": "baremetal", "inventory": inventory})
    if metal_flavor:
        admin.post("flavors/", {"name": "bronze", "resources": {"CUSTOM_BRONZE": 1}})
        admin.post("flavors/", {"name": "gold", "resources": {"CUSTOM_GOLD": 1}})
    as_admin.get("/requests/new/?kind=baremetal").submit(name="whole")
    schedule()
    placed = admin.get("requests/whole/")
    assert (placed["host"], placed["flavor"]) == ("m", "gold" if metal_flavor else None)


def test_a_flavor_that_only_machines_have_is_not_given_to_a_vm(admin, as_admin, place):
    admin.host("a"), admin.post("hosts/", {"name": "m", "kind": "baremetal", "inventory": {"CUSTOM_GOLD": 1}})
    admin.post("flavors/", {"name": "gold", "resources": {"CUSTOM_GOLD": 1}})
    assert as_admin.get("/requests/new/?flavor=gold").values["kind"] == ["baremetal"]
    assert as_admin.get("/requests/new/").values["flavor"] == [""]
    assert options(as_admin.get(f"/requests/{place('vm')['id']}/resize/"), "flavor") == ["Custom size"]


def test_the_defaults_for_a_lease_of_machines_can_be_reserved(admin, as_admin, flavors):
    admin.post("hosts/", {"name": "m", "kind": "baremetal", "inventory": {"CUSTOM_GOLD": 1}})
    end = f"{timezone.now() + timedelta(hours=1):%Y-%m-%dT%H:%M}"
    assert as_admin.get("/leases/new/?unit=machines").submit(end=end).saved
