import pytest

from scheduler.models import Claim, Project, Request
from scheduler.queries.accounting import invariants

pytestmark = pytest.mark.both_databases


def test_metadata_merges_reads_back_as_text_and_null_deletes(admin):
    admin.aggregate("a", [], {"ssd": True, "cores": 8, "old": "x"})
    assert admin.patch("aggregates/a/", {"metadata": {"old": None, "new": "y"}})["metadata"] == {
        "ssd": "true",
        "cores": "8",
        "new": "y",
    }


@pytest.mark.parametrize(
    "metadata",
    [
        {"SSD": "true"},
        {"availability_zone": "a:b"},
        {"availability_zone": "a,b"},
        {"cpu_allocation_ratio": "0"},
        {"ram_allocation_ratio": "inf"},
        {"max_instances_per_host": "1.5"},
        {"placement_policy": "stack"},
        {"trait:CUSTOM_X": "forbidden"},
        {"trait:NOT_A_TRAIT": "required"},
        {"filter_tenant_id": " , "},
    ],
    ids=str,
)
def test_bad_metadata_is_refused_by_key(admin, metadata):
    admin.aggregate("a", [], {"ssd": "true"})
    (field,) = admin.patch("aggregates/a/", {"metadata": metadata}, 400)["errors"]
    assert field.lower() == f"metadata.{next(iter(metadata)).lower()}"


def test_renaming_a_zone_takes_its_requests_along_and_nothing_else_moves_their_host(admin, place):
    admin.host("h")
    admin.aggregate("a", ["h"], {"availability_zone": "east"})
    admin.aggregate("b", [], {"availability_zone": "west"})
    place("r", zone="east")
    admin.patch("aggregates/a/", {"metadata": {"availability_zone": "orient"}})
    assert admin.get("requests/r/")["zone"] == admin.get("hosts/h/")["zone"] == "orient"
    admin.request("late", zone="east", expect=400)
    for problem in (
        admin.patch("aggregates/a/", {"metadata": {"availability_zone": "west"}}, 409),
        admin.patch("aggregates/a/", {"metadata": {"availability_zone": None}}, 409),
        admin.post("aggregates/a/hosts/", {"remove": ["h"]}, 409),
        admin.delete("aggregates/a/", 409),
    ):
        assert problem["code"] == "zone_in_use"


def test_a_renamed_project_keeps_its_dedicated_hosts(admin, tenant, place):
    admin.host("h")
    admin.aggregate("a", ["h"], {"filter_tenant_id": "shop, lab"})
    admin.patch("projects/shop/", {"name": "store"})
    admin.post("projects/", {"name": "shop"})
    assert [place("theirs", by=tenant)["host"], place("newcomer", project="shop")["host"]] == ["h", None]


def test_inventory_may_shrink_below_use_but_not_vanish(admin, place):
    admin.host("h", cpus=4)
    place("r", 4)
    assert admin.patch("hosts/h/", {"inventory": {"VCPU": 2}})["over_capacity"]
    assert place("more")["status"] == "WAITING"
    assert admin.patch("hosts/h/", {"inventory": {"MEMORY_MB": 1}}, 409)["code"] == "inventory_in_use"
    assert admin.delete("hosts/h/", 409)["code"] == "provider_in_use"
    admin.delete("requests/r/?force=true", 202)
    admin.delete("hosts/h/")


def test_novas_hosts_take_our_requests_only_by_opting_in(admin, place, schedule):
    admin.host("h", traits=["OWNER_NOVA"])
    assert "Nova" in place("r")["reason"]
    admin.patch("hosts/h/", {"opted_in": True})
    schedule()
    assert admin.get("requests/r/")["host"] == "h"


def test_the_last_admin_stays(admin):
    assert admin.patch("users/admin/", {"role": "tenant"}, 409)["code"] == "last_admin"
    admin.delete("users/admin/", 409)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda: Claim.objects.update(amount=9), "h is over-allocated"),
        (lambda: Claim.objects.all().delete(), "holds no claim"),
        (lambda: Request.objects.update(status="DELETED"), "still has a host"),
        (lambda: Request.objects.update(host=None), "not on that host"),
        (lambda: Request.objects.update(zone="east"), "its host is not there"),
        (lambda: Project.objects.update(used={}), "Project admin records"),
    ],
)
def test_the_audit_names_a_breach(admin, place, damage, named):
    admin.host("h")
    place("r")
    damage()
    assert named in " ".join(invariants.breaches())
