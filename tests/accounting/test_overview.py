"""The figures behind the dashboard, the metadata view and a host's page, through REST, which gives the same."""

from datetime import timedelta

import pytest
from django.core.cache import cache
from django.utils import timezone

from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import providers
from scheduler.actors import COMMAND_LINE
from scheduler.engine.records import Inventory
from scheduler.models import Provider, Request
from scheduler.queries.accounting import activity
from tests.leases.clock import Clock, at

pytestmark = pytest.mark.both_databases


def backdate(name, **minutes):
    times = {field: timezone.now() - timedelta(minutes=ago) for field, ago in minutes.items()}
    Request.objects.filter(name=name).update(**times)


def test_capacity_and_use_add_up_by_zone_and_aggregate(admin, place):
    for name in ("a", "b", "c"):
        admin.host(name, 4, 1024)
    admin.aggregate("east", ["a", "b"], {"availability_zone": "east"})
    admin.aggregate("dense", ["a"], {"cpu_allocation_ratio": "2"})
    place("vm", 6)
    admin.patch("hosts/c/", {"enabled": False})

    state = admin.get("overview/")
    cpus = {
        each["name"]: (each["hosts"], each["used"]["VCPU"], each["capacity"]["VCPU"])
        for each in [*state["zones"], *state["fullest_aggregates"]]
    }
    assert cpus == {"default": (1, 0, 4), "east": (2, 6, 12), "dense": (1, 6, 8)}
    assert [each["name"] for each in state["fullest_aggregates"]] == ["dense", "east"]
    assert state["fleet"]["capacity"] == {"VCPU": 16, "MEMORY_MB": 3072}
    assert admin.get("overview/loads/")["results"] == [
        {"name": "default", "hosts": ["c"], "loads": [-1]},
        {"name": "east", "hosts": ["a", "b"], "loads": [75, 0]},
    ]
    assert admin.get("overview/loads/?resource_class=MEMORY_MB")["results"][1]["loads"] == [0, 0]
    assert "resource_class" in admin.get("overview/loads/?resource_class=NONE", 400)["errors"]


def test_attention_lists_what_is_wrong_and_links_to_it(admin, as_admin, place):
    admin.host("shrunk", 4)
    assert admin.get("overview/")["attention"] == []
    for name, fields in {"placed": {}, "old": {}, "fresh": {}, "failed": {"wait": False}}.items():
        place(name, 4, **fields)
    backdate("old", status_at=11)
    admin.patch("hosts/shrunk/", {"inventory": {"VCPU": 2}})
    admin.host("torn", 1)
    for policy in ("pack", "spread"):
        admin.aggregate(policy, ["torn"], {"placement_policy": policy})
    admin.host("dead", 1)
    with ledger.write(COMMAND_LINE) as tx, providers.editing(tx, Provider.objects.get(name="dead")) as edit:
        edit.row.state = "down"

    found = {each["kind"]: each["examples"] for each in admin.get("overview/")["attention"]}
    assert found == {
        "down": ["dead"],
        "over_capacity": ["shrunk"],
        "error": ["failed"],
        "long_wait": ["old"],
        "conflict": ["torn"],
    }
    assert '<a href="/hosts/?over_capacity=true">1 host over capacity</a>' in as_admin.get("/").html


def test_activity_replays_the_queue(admin, place):
    admin.host("h", 4)
    for name, cpus in [("quick", 1), ("slow", 1), ("stuck", 9), ("dropped", 9)]:
        place(name, cpus)
    admin.delete("requests/dropped/", 202)
    backdate("stuck", created_at=300)
    backdate("slow", created_at=50, scheduled_at=30)
    backdate("dropped", created_at=40, status_at=20)
    backdate("quick", created_at=10, scheduled_at=10)

    series = admin.get("overview/activity/?period=1h")
    assert [series["queue_depth"][-ago] for ago in (55, 45, 35, 25, 15, 1)] == [1, 2, 3, 2, 1, 1]
    assert sum(series["placed"]) == 2
    assert [round(each) for each in series["mean_wait_seconds"] if each is not None] == [1200, 0]
    assert "period" in admin.get("overview/activity/?period=1y", 400)["errors"]


def test_a_remembered_history_is_joined_with_new_placements(admin, place, monkeypatch, request):
    monkeypatch.setattr(activity, "LONG_HISTORY", 1)
    request.addfinalizer(cache.clear)
    admin.host("h", 4)
    place("old")
    backdate("old", created_at=20, scheduled_at=10)
    assert sum(admin.get("overview/activity/")["placed"]) == 1

    place("new")
    joined = admin.get("overview/activity/")
    assert cache.get("placements-60")
    assert (sum(joined["placed"]), joined["queue_depth"][-15], joined["queue_depth"][-1]) == (2, 1, 0)


def test_metadata_shows_where_values_are_used_and_who_depends_on_them(admin, as_admin):
    admin.host("a")
    admin.host("b")
    admin.aggregate("fast", ["a"], {"disk": "ssd, nvme", "instance_type": "db"})
    admin.aggregate("also", ["a", "b"], {"disk": "ssd"})
    for name, specs in {"db": {"disk": "nvme"}, "any": {"disk": "s!= hdd"}, "tape": {"disk": "tape"}}.items():
        admin.post("flavors/", {"name": name, "resources": {"VCPU": 1}, "extra_specs": specs})

    assert [list(use.values()) for use in admin.get("metadata/")["results"]] == [
        ["disk", None, [], 0, ["tape"]],
        ["disk", "nvme", ["fast"], 1, ["any", "db"]],
        ["disk", "ssd", ["also", "fast"], 2, ["any"]],
        ["instance_type", "db", ["fast"], 1, ["db"]],
    ]
    assert [row[1] for row in as_admin.get("/metadata/?key=disk&q=any&sort=-hosts").rows] == ["ssd", "nvme"]


def test_a_host_shows_its_tree_and_the_claims_on_it(admin, as_admin, place):
    host = admin.host("h")
    with ledger.write(COMMAND_LINE) as tx:
        gpu = providers.new("h-gpu0", parent=Provider.objects.get(name="h"))
        with providers.editing(tx, gpu) as edit:
            edit.set_inventories({"VGPU": Inventory(4)})
    place("vm", resources={"VCPU": 1, "VGPU": 3})

    tree = admin.get("hosts/h/providers/")["results"]
    assert [(each["name"], each["depth"]) for each in tree] == [("h", 0), ("h-gpu0", 1)]
    assert tree[1]["inventory"]["VGPU"]["used"] == 3
    assert "3 VGPU on h-gpu0" in as_admin.get(f"/hosts/{host['id']}/").text


def test_a_forecast_tells_a_tenant_yes_or_no_and_no_figure(admin, tenant):
    admin.host("h", 4)
    asked = {"request": {"resources": {"VCPU": 2}}, "count": 3}
    assert admin.post("forecast/", asked, 200)["fitting"] == 2
    told = tenant.post("forecast/", asked, 200)
    assert (told["explanation"]["fits"], told["fitting"], told["explanation"]["hosts"]) == (False, None, None)
    for path in ("overview/", "overview/loads/", "overview/activity/", "metadata/", "hosts/h/providers/"):
        tenant.get(path, 403)


def test_a_request_that_waits_for_its_lease_to_start_needs_no_attention(admin, place):
    admin.host("a")
    with Clock(0) as clock:
        admin.post("leases/", {"name": "later", "start": at(100), "end": at(101), "resources": {"VCPU": 1}})
        assert place("early", lease="later")["status"] == "WAITING"
        clock.hours = 99
        assert "long_wait" not in [each["kind"] for each in admin.get("overview/")["attention"]]
