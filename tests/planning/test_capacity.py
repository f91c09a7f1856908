from random import Random

import pytest

from scheduler.engine.planning import capacity
from tests.planning import fleets


def test_the_figure_is_what_the_engine_then_places():
    placed_in_all = 0
    for seed in range(250):
        rng = Random(seed)
        snapshot, wanted = fleets.random_snapshot(rng), fleets.random_demand(rng)
        found, placed = capacity.fill(snapshot, wanted), 0
        while fleets.place(snapshot, wanted):
            placed += 1
        assert (found.total, found.exact) == (placed, True), seed
        assert bool(found.limits) == found.usable.any(), seed
        placed_in_all += placed
    assert placed_in_all > 300


def test_counting_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(capacity, "MAX_LAYOUTS", 10)
    snapshot = fleets.snapshot_of([fleets.provider("a", VCPU=1000)], {})
    found = capacity.fill(snapshot, fleets.demand({"VCPU": 1}, {"resources1:VCPU": "1"}))
    assert (found.total, found.exact) == (10, False)


@pytest.fixture
def fleet(admin):
    admin.host("a", 8, 8192)
    admin.host("b", 8, 65536)
    admin.host("c", 16, 65536, inventory={"PGPU": 2})
    admin.aggregate("east", ["a", "b"], {"availability_zone": "east"})
    admin.aggregate("big", ["b", "c"], {})
    admin.post("flavors/", {"name": "m", "resources": {"VCPU": 2, "MEMORY_MB": 4096}})


def test_the_answer_names_its_limit_and_what_is_stranded(admin, fleet, schedule):
    answer = admin.get("capacity/?flavor=m&aggregate=&zone=")
    assert (answer["fits"], answer["limited_by"], answer["hosts"]) == (14, "VCPU", 3)
    assert answer["stranded"] == {"VCPU": 4, "MEMORY_MB": 81920, "PGPU": 2}
    assert answer["reason"].startswith("2 hosts: too little VCPU, 2 wanted. 1 host: too little memory, 4 GB wanted.")
    admin.post("requests/bulk/", {"requests": [{"flavor": "m"}] * 15})
    schedule()
    assert len(admin.all("requests/?status=SCHEDULED_DEPLOY")) == 14
    assert admin.get("capacity/?flavor=m")["fits"] == 0


def test_it_narrows_by_aggregate_zone_and_project(admin, fleet):
    admin.post("projects/", {"name": "capped", "quota": {"VCPU": 7}})
    admin.post("projects/", {"name": "owner", "confined": True})
    admin.aggregate("owned", ["a"], {"filter_tenant_id": "owner"})

    def fits(query):
        return {row[query.split("&")[0]]: row["fits"] for row in admin.get(f"capacity/table/?by={query}")["results"]}

    assert admin.get("capacity/?flavor=m&aggregate=big&zone=east")["fits"] == 4
    assert fits("zone&flavor=m") == {"default": 8, "east": 4}
    assert fits("aggregate&flavor=m") == {"big": 12, "east": 4, "owned": 0}
    assert fits("project&flavor=m") == {"admin": 12, "capped": 3, "owner": 2}
    assert fits("flavor&zone=east") == {"m": 4}
    assert admin.get("capacity/?flavor=m&project=capped")["limited_by"] == "quota"
    assert admin.get("capacity/?flavor=m&aggregate=owned")["reason"] == "1 host: kept for other projects."


def test_a_cap_on_deploys_limits_only_what_is_placed_at_once(admin, fleet):
    admin.patch("aggregates/big/", {"metadata": {"max_io_ops_per_host": 1}})
    answer = admin.get("capacity/?flavor=m")
    assert (answer["fits"], answer["fits_in_time"], answer["limited_by"]) == (4, 14, "max_io_ops_per_host")


def test_an_empty_fleet_holds_none(admin):
    admin.post("flavors/", {"name": "m", "resources": {"VCPU": 1}})
    answer = admin.get("capacity/?flavor=m")
    assert (answer["fits"], answer["reason"]) == (0, "There are no hosts.")


@pytest.mark.parametrize("query", ["", "flavor=x", "flavor=m&zone=x", "flavor=m&aggregate=x", "flavor=m&colour=red"])
def test_a_bad_question_names_its_field(admin, fleet, query):
    field = query.split("&")[-1].split("=")[0] or "flavor"
    assert field in admin.get(f"capacity/?{query}", 400)["errors"]


def test_tenants_may_not_ask(tenant):
    tenant.get("capacity/?flavor=m", 403)
    tenant.get("capacity/table/", 403)


def test_hosts_that_lack_a_class_are_not_counted_or_stranded(admin):
    for name in ("GOLD", "SILVER"):
        admin.post("hosts/", {"name": name, "kind": "baremetal", "inventory": {f"CUSTOM_{name}": 1}})
    admin.post("flavors/", {"name": "gold", "resources": {"CUSTOM_GOLD": 1}})
    admin.post("flavors/", {"name": "tin", "resources": {"CUSTOM_TIN": 1}})
    answer = admin.get("capacity/?flavor=gold")
    assert (answer["fits"], answer["hosts"], answer["stranded"]) == (1, 1, {})
    assert admin.get("capacity/?flavor=tin&kind=baremetal")["limited_by"] == "CUSTOM_TIN"
