"""Faults that users of similar systems have met, each with the right result."""

import pytest

pytestmark = pytest.mark.both_databases


def test_a_request_deleted_before_its_deploy_is_never_built(admin, place, schedule):
    admin.host("only", cpus=4)
    first = place("first", 4)
    assert admin.delete("requests/first/", 202)["status"] == "REQUESTED_DELETE"
    assert place("next", 4)["status"] == "WAITING"
    assert admin.report("first", "DEPLOYING", expect=409)["code"] == "stale_report"

    admin.report(first["id"], "DELETED")
    assert admin.get("hosts/only/")["used"] == {"MEMORY_MB": 0, "VCPU": 0}
    schedule()
    assert admin.get("requests/next/")["host"] == "only"


def test_a_name_clash_is_named_and_a_rename_keeps_id_and_claims(admin, place):
    host = admin.host("old")
    place("vm")
    assert "'old'" in admin.post("hosts/", {"name": "old"}, 409)["detail"]
    renamed = admin.patch("hosts/old/", {"name": "new.example"})
    assert (renamed["id"], renamed["used"]["VCPU"]) == (host["id"], 1)
    assert admin.get("requests/vm/")["claims"] == [{"provider": "new.example", "resource_class": "VCPU", "amount": 1}]


def test_of_two_anti_affine_creates_one_lands_and_the_other_names_the_group(admin, schedule):
    admin.host("only")
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    for name in "ab":
        admin.request(name, group="apart")
    schedule()
    first, second = admin.all("requests/")
    assert (first["host"], second["status"]) == ("only", "WAITING")
    assert "apart" in second["reason"]


def test_ten_requests_for_one_slot_and_then_a_roomy_host(admin, schedule):
    admin.host("tight", memory_mb=4096)
    admin.post("requests/bulk/", {"requests": [{"resources": {"MEMORY_MB": 4096}}] * 10})
    schedule()
    assert len(admin.all("requests/?status=SCHEDULED_DEPLOY")) == 1
    admin.host("roomy", memory_mb=65536)
    schedule()
    assert len(admin.all("requests/?status=SCHEDULED_DEPLOY")) == 10


def test_the_smallest_ratio_wins_as_a_number_and_the_conflict_shows(admin, place):
    admin.host("h", cpus=2)
    admin.aggregate("four", ["h"], {"cpu_allocation_ratio": "4"})
    admin.aggregate("sixteen", ["h"], {"cpu_allocation_ratio": 16})
    assert [place("eight", 8)["host"], place("ninth")["host"]] == ["h", None]
    host = admin.get("hosts/h/")
    assert host["metadata"]["cpu_allocation_ratio"] == "4"
    assert host["metadata_sources"]["cpu_allocation_ratio"] == {
        "sources": {"four": "4", "sixteen": "16"},
        "conflict": True,
    }
    problem = admin.patch("aggregates/four/", {"metadata": {"cpu_allocation_ratio": "high"}}, 400)
    assert list(problem["errors"]) == ["metadata.cpu_allocation_ratio"]


@pytest.mark.parametrize("tag", ["ssd, nvme", "nvme,ssd", " nvme ,  ssd "])
@pytest.mark.parametrize("kind", ["vm", "container"])
def test_a_list_of_tags_matches_whatever_the_order_spacing_or_kind(admin, place, tag, kind):
    admin.host("plain", cpus=64)
    admin.host("fast")
    admin.aggregate("disks", ["fast"], {"disk": tag})
    assert place("r", kind=kind, extra_specs={"disk": "ssd"})["host"] == "fast"


@pytest.mark.parametrize("enabled", [True, False])
def test_a_host_cannot_get_a_second_zone_by_any_path(admin, enabled):
    admin.host("h1", enabled=enabled)
    admin.aggregate("east", ["h1"], {"availability_zone": "east"})
    admin.aggregate("west", [], {"availability_zone": "west"})
    admin.aggregate("other", ["h1"], {})
    west = {"availability_zone": "west"}
    for problem in (
        admin.post("aggregates/west/hosts/", {"add": ["h1"]}, 409),
        admin.patch("aggregates/west/", {"hosts": ["h1"]}, 409),
        admin.patch("aggregates/other/", {"metadata": west}, 409),
        admin.post("aggregates/", {"name": "new", "hosts": ["h1"], "metadata": west}, 409),
        admin.patch("hosts/h1/", {"aggregates": ["east", "west"]}, 409),
    ):
        assert "h1" in problem["detail"] and "west" in problem["detail"]
    admin.aggregate("east-too", ["h1"], {"availability_zone": "east"})
    assert admin.get("hosts/h1/")["aggregates"] == ["east", "east-too", "other"]


def test_a_dedicated_host_keeps_others_out_and_its_project_spills_unless_confined(admin, tenant, place):
    admin.host("small", cpus=2, memory_mb=999_999)
    admin.host("large", cpus=64)
    admin.aggregate("theirs", ["small"], {"filter_tenant_id_1": "shop", "ram_weight_multiplier": "100"})
    assert place("other")["host"] == "large"
    assert [place(name, 2, by=tenant)["host"] for name in "ab"] == ["small", "large"]
    admin.patch("projects/shop/", {"confined": True})
    assert "confined" in place("c", by=tenant)["reason"]


def test_an_aggregates_ratio_outlasts_a_new_inventory_report(admin):
    admin.host("h", cpus=8)
    admin.aggregate("over", ["h"], {"cpu_allocation_ratio": "4"})
    host = admin.patch("hosts/h/", {"inventory": {"VCPU": 8}})
    assert (host["capacity"], host["inventory"]["VCPU"]["allocation_ratio"]) == ({"VCPU": 32}, 1)


@pytest.mark.parametrize("spec", ["<or>", ">= many", "> 8", ">=8", "<or> a <or>", "<in>", ""])
def test_a_spec_that_cannot_work_is_refused_when_saved(admin, spec):
    problem = admin.post("flavors/", {"name": "f", "resources": {"VCPU": 1}, "extra_specs": {"cores": spec}}, 400)
    assert list(problem["errors"]) == ["extra_specs.cores"]
    assert admin.all("flavors/") == []


def test_the_reason_gives_each_cause_and_tenants_see_no_host(admin, tenant, place):
    admin.host("host-small", memory_mb=2048)
    admin.host("host-off", enabled=False)
    admin.host("host-far")
    admin.aggregate("east", ["host-small", "host-off"], {"availability_zone": "east"})
    reason = place("r", by=tenant, zone="east", resources={"MEMORY_MB": 8192})["reason"]
    assert all(cause in reason for cause in ("disabled", "not in zone east", "8 GB wanted and 2 GB free"))
    assert len(admin.get("requests/r/explanation/")["nearest_misses"]) == 3
    for path in ("requests/r/", "requests/r/explanation/", "events/"):
        seen = str(tenant.get(path))
        assert "8 GB wanted" in seen and "host-" not in seen and "2 GB" not in seen


def test_the_one_enabled_host_of_twenty_is_found(admin, place):
    for number in range(20):
        admin.host(f"h{number}", enabled=number == 19)
    assert place("r")["host"] == "h19"


def test_a_host_reserved_in_full_takes_nothing(admin, place):
    admin.host("h", inventory={"VCPU": {"total": 4, "reserved": 4}})
    assert place("r")["status"] == "WAITING"
