"""New guests avoid hot hosts."""

import pytest

from tests.pages.visitor import Visitor


@pytest.fixture
def uneven(site):
    """By claims `hot` is the better host."""
    site.hosts("hot", "cool")
    site.guest("busy", 10, "hot", busy=95)
    site.guest("quiet", 20, "cool", busy=5, memory_mb=4096)
    return site


def explained(admin):
    return admin.post("explain/", {"resources": {"VCPU": 1}}, 200)


def test_a_hot_host_is_avoided_and_the_explanation_says_so(uneven, admin, tenant):
    uneven.measure()
    placed = uneven.fleet.run("new", by=tenant)
    why = admin.get(f"requests/{placed['id']}/explanation/")
    assert [(each["host"], each["parts"]["load"]) for each in why["best"]] == [("cool", 0), ("hot", -3)]
    assert why["load"] == {"hosts": 1, "hottest": "hot", "level": 0.95}
    assert "The busiest was hot , at 95%" in Visitor("admin").get(f"/requests/{placed['id']}/").text
    assert "load" not in tenant.get("requests/new/explanation/")


def test_without_fresh_figures_a_decision_is_what_it_was(uneven, admin):
    before = explained(admin)
    uneven.measure()
    assert (before["host"], explained(admin)["host"]) == ("hot", "cool")
    uneven.clock.jump(181)
    assert explained(admin) == before


def test_a_hot_host_is_still_used_when_no_other_fits(uneven):
    uneven.measure()
    assert uneven.fleet.run("wide", 25)["host"] == "hot"


@pytest.mark.parametrize(
    ("metadata", "part"),
    [
        ({"load_weight_multiplier": "0"}, None),
        ({"hot_percent": "95"}, -1.5),
        ({"hot_percent": "120"}, None),
        ({"placement_policy": "pack"}, None),
        ({"placement_policy": "pack", "load_weight_multiplier": "-1"}, -1),
    ],
)
def test_aggregates_tune_it(uneven, admin, metadata, part):
    uneven.measure()
    explained(admin)
    admin.aggregate("tuned", ["hot"], metadata)
    assert {each["host"]: each["parts"].get("load") for each in explained(admin)["best"]}["hot"] == part


def test_a_soft_rule_still_comes_first(uneven, admin):
    admin.post("groups/", {"name": "together", "policy": "soft-affinity"})
    uneven.guest("first", 1, "hot", busy=0, group="together")
    admin.aggregate("strict", ["hot"], {"load_weight_multiplier": "-100"})
    uneven.measure()
    assert uneven.fleet.run("second", group="together")["host"] == "hot"


def test_a_positive_multiplier_draws_guests_to_a_busy_host(uneven, admin):
    uneven.guest("filler", 20, "hot", busy=0, memory_mb=8192)
    admin.aggregate("drawn", ["hot"], {"load_weight_multiplier": "3"})
    assert explained(admin)["host"] == "cool"
    uneven.measure()
    assert explained(admin)["host"] == "hot"
