"""Where a move may go, and what it holds on the way. The hosts are unmanaged."""

from uuid import uuid4

import pytest

from scheduler.engine import moves as engine
from scheduler.models import Consumer, Request
from scheduler.queries.accounting import invariants, snapshots
from scheduler.queries.moves import movability
from tests.accounting.model.checks import contents
from tests.moves.calls import cpus, read, report, start, step


@pytest.fixture
def hosts(admin):
    for name in "abc":
        admin.host(name)


def test_a_migration_takes_the_best_other_host_and_says_why(admin, hosts, running):
    running("vm", on="a")
    running("neighbour", 2, on="b")
    move = start(admin, "vm")
    assert (move["kind"], move["source"], move["destination"]) == ("migrate", "a", "c")
    why = admin.get(f"moves/{move['id']}/explanation/")
    assert [each["host"] for each in why["best"]] == ["c", "b"]
    assert admin.get("requests/vm/explanation/")["host"] == "a"
    report(admin, move, "arrived")
    assert admin.get("requests/vm/explanation/") == why
    step(admin, move, "confirm")
    assert admin.get("requests/vm/explanation/") == why


@pytest.mark.parametrize(
    ("metadata", "change", "cause"),
    [
        ({"filter_tenant_id": "others"}, {}, "kept for other projects"),
        ({"availability_zone": "west"}, {}, "not in zone default"),
        ({"max_instances_per_host": "0"}, {}, "limit of requests"),
        ({"max_io_ops_per_host": "0"}, {}, "limit of deploys and moves"),
        ({"migration_pool": "new-cpus"}, {}, "another migration pool"),
        ({}, {"enabled": False}, "disabled"),
        ({}, {"inventory": {"VCPU": 1}}, "too little VCPU"),
    ],
)
def test_naming_a_host_skips_no_rule(admin, hosts, running, metadata, change, cause):
    running("vm", 2, on="a", zone="default")
    admin.aggregate("special", ["b"], metadata)
    admin.patch("hosts/b/", change)
    refusal = start(admin, "vm", 409, host="b")
    assert (refusal["code"], cause in refusal["detail"]) == ("no_host_fits", True)
    assert (cpus(admin), admin.all("moves/")) == ({"a": 2}, [])
    assert admin.post("requests/vm/explain-move/", {"host": "b"}, 200)["nearest_misses"]


def test_only_live_moves_keep_to_a_migration_pool(admin, hosts, running):
    admin.aggregate("old", ["a", "b"], {"migration_pool": "old"})
    admin.aggregate("new", ["b", "c"], {"migration_pool": "new"})
    running("vm", on="a")

    def fits(host, **body):
        return admin.post("requests/vm/explain-move/", {"host": host, **body}, 200)["fits"]

    assert (fits("b"), fits("c"), fits("c", evacuate=True)) == (True, False, True)
    admin.report("vm", "STOPPED")
    assert fits("c")


def test_a_zone_cannot_be_taken_from_either_end(admin, hosts, running):
    admin.aggregate("east", ["a", "b"], {"availability_zone": "east"})
    running("vm", on="a", zone="east")
    move = start(admin, "vm")
    for host in "ab":
        assert admin.post("aggregates/east/hosts/", {"remove": [host]}, 409)["code"] == "zone_in_use"
    admin.patch("aggregates/east/", {"metadata": {"availability_zone": "orient"}})
    step(admin, move, "confirm")
    admin.post("aggregates/east/hosts/", {"remove": ["a"]}, 200)


def test_an_anti_affine_guest_keeps_both_its_places_until_the_move_ends(admin, hosts, running, place, schedule):
    admin.delete("hosts/c/")
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    running("vm", on="a", group="apart")
    move = start(admin, "vm")
    assert place("second", group="apart")["status"] == "WAITING"
    assert admin.patch("requests/vm/", {"group": None}, 409)["code"] == "move_under_way"
    step(admin, move, "confirm")
    schedule()
    assert admin.get("requests/second/")["host"] == "a"


def test_a_guest_is_no_neighbour_of_its_own(admin, hosts, running):
    admin.aggregate("r1", ["a", "b"], {"rack": "r1"})
    admin.aggregate("r2", ["c"], {"rack": "r2"})
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity", "scope": "rack"})
    running("vm", on="a", group="apart")
    running("second", on="c", group="apart")
    assert start(admin, "vm")["destination"] == "b"


def test_an_affinity_group_cannot_be_split_but_is_evacuated_together(admin, hosts, running):
    admin.post("groups/", {"name": "close", "policy": "affinity"})
    for name in ("one", "two"):
        running(name, on="a", group="close")
    assert "group close" in start(admin, "one", 409)["detail"]
    assert start(admin, "one", evacuate=True)["destination"] == start(admin, "two", evacuate=True)["destination"]


def test_a_resize_leaves_its_host_only_when_it_must(admin, hosts, flavors, running):
    running("vm", on="a", flavor="one")
    running("neighbour", 2, on="a")
    step(admin, start(admin, "vm", flavor="two"), "confirm")
    assert cpus(admin) == {"a": 4}
    assert "too little VCPU" in start(admin, "vm", 409, flavor="four", host="a")["detail"]
    move = start(admin, "vm", flavor="four")
    assert cpus(admin) == {"a": 4, "b": 4}
    step(admin, move, "confirm")
    resized = admin.get("requests/vm/")
    assert (resized["flavor"], resized["resources"], cpus(admin)) == ("four", {"VCPU": 4}, {"a": 2, "b": 4})


def test_a_resize_takes_the_new_flavors_specs_and_replaces_a_custom_size(admin, hosts, running):
    admin.aggregate("fast", ["c"], {"disk": "ssd"})
    admin.post("flavors/", {"name": "ssd", "resources": {"VCPU": 2}, "extra_specs": {"disk": "ssd"}})
    running("vm", on="a", resources={"VCPU": 1, "MEMORY_MB": 512})
    move = start(admin, "vm", flavor="ssd")
    admin.delete("flavors/ssd/")
    step(admin, move, "confirm")
    resized = admin.get("requests/vm/")
    assert (resized["host"], resized["effective_specs"]) == ("c", {"disk": "ssd"})
    assert resized["resources"] == {"VCPU": 2, "MEMORY_MB": 512}


def test_what_a_shrink_frees_goes_to_no_one_before_the_confirm(admin, flavors, running, place, schedule):
    admin.host("only")
    running("vm", flavor="four")
    move = start(admin, "vm", flavor="one")
    report(admin, move, "arrived")
    assert (read(admin, move), place("eager")["status"]) == ("AWAITING_CONFIRM", "WAITING")
    step(admin, move, "confirm")
    schedule()
    assert admin.get("requests/eager/")["host"] == "only"


def test_a_host_that_is_over_capacity_can_be_moved_off_and_back(admin, hosts, running, schedule):
    running("vm", 4, on="a")
    admin.patch("hosts/a/", {"inventory": {"VCPU": 2}})
    move = start(admin, "vm")
    report(admin, move, "arrived")
    assert step(admin, move, "revert")["status"] == "REVERTED"
    schedule()
    assert cpus(admin) == {"a": 4}


def test_quota_is_charged_for_the_larger_size_until_the_end(admin, tenant, hosts, flavors, running):
    admin.patch("projects/shop/", {"quota": {"VCPU": 2, "requests": 1}})
    running("vm", by=tenant, flavor="one")

    def charged():
        assert invariants.breaches() == []
        return tenant.get("projects/shop/")["used"]["VCPU"]

    assert start(tenant, "vm", 409, flavor="four")["code"] == "quota_exceeded"
    for flavor, ending, during, after in [("two", "revert", 2, 1), ("two", "confirm", 2, 2), ("one", "confirm", 2, 1)]:
        move = start(tenant, "vm", flavor=flavor)
        assert charged() == during
        step(admin, move, ending)
        assert charged() == after
    admin.patch("projects/shop/", {"quota": {"VCPU": 0}})
    start(tenant, "vm")
    assert charged() == 1


def test_devices_and_a_shared_pool_are_held_at_both_ends(admin, running, schedule):
    headers = {"X-Auth-Token": admin.token, "OpenStack-API-Version": "placement 1.39"}

    def provider(name, inventory, **fields):
        path = f"/placement/resource_providers/{(id := uuid4())}"
        admin.post("/placement/resource_providers", {"name": name, "uuid": str(id), **fields}, 200, headers)
        body = {"resource_provider_generation": 0, "inventories": inventory}
        admin.checked("PUT", f"{path}/inventories", body, 200, headers)
        return path

    for name in "ab":
        provider(f"{name}-gpu", {"PGPU": {"total": 1}}, parent_provider_uuid=admin.host(name)["id"])
    storage, pool = admin.aggregate("storage", ["a", "b"], {}), provider("pool", {"DISK_GB": {"total": 100}})
    changes = [("traits", ["MISC_SHARES_VIA_AGGREGATE"]), ("aggregates", [storage["id"]])]
    for generation, (key, values) in enumerate(changes, 1):
        admin.checked("PUT", f"{pool}/{key}", {"resource_provider_generation": generation, key: values}, 200, headers)
    running("vm", on="a", resources={"VCPU": 1, "PGPU": 1, "DISK_GB": 40})

    def held():
        schedule()
        return {claim["provider"]: claim["amount"] for claim in admin.get("requests/vm/")["claims"]}

    move = start(admin, "vm")
    assert held() == {"a": 1, "a-gpu": 1, "b": 1, "b-gpu": 1, "pool": 80}
    step(admin, move, "confirm")
    start(admin, "vm", resources={"DISK_GB": 90})
    assert held() == {"b": 1, "b-gpu": 1, "pool": 90}


def test_a_whole_host_is_evacuated_as_far_as_there_is_room(admin, running, schedule):
    admin.host("dead", 8)
    for name, size in {"small": 1, "large": 5, "going": 1}.items():
        running(name, size)
    admin.delete("requests/going/", 202)
    admin.host("spare", 4)
    assert "is_off" in admin.post("hosts/dead/evacuate/", {"is_off": False}, 400)["errors"]
    outcome = admin.post("hosts/dead/evacuate/", {"is_off": True}, 200)
    schedule()
    assert [(move["request"], move["destination"]) for move in outcome["moves"]] == [("small", "spare")]
    reasons = {each["name"]: each["reason"] for each in outcome["left"]}
    assert "too little VCPU" in reasons["large"] and "REQUESTED_DELETE" in reasons["going"]
    assert not admin.get("hosts/dead/")["enabled"]


def test_a_plan_on_a_private_snapshot_matches_what_the_ledger_then_does(admin, hosts, running):
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    running("vm", 2, group="apart")
    [move_spec] = movability.move_specs([Request.objects.get()])
    plan = snapshots.current().fork()
    decision = engine.decide_move(plan, move_spec)
    engine.begin(plan, move_spec, decision)
    move = start(admin, "vm")
    assert contents(plan) == contents(snapshots.load())
    engine.finish(plan, move_spec, decision)
    step(admin, move, "confirm")
    assert contents(plan) == contents(snapshots.load())


def test_the_audit_names_a_move_that_does_not_hold_its_end(admin, hosts, running):
    running("vm", 2, on="a")
    start(admin, "vm", host="b")
    held = Consumer.objects.get(kind="move")
    held.claims.update(amount=1)
    assert invariants.breaches() == [
        "The move of vm does not hold what it should on b.",
        f"Usage counts {{'VCPU': 2}} for consumer {held.id}, which holds {{'VCPU': 1}}.",
    ]
    held.claims.update(amount=2)
    Request.objects.get().moves.update(status="CONFIRMED")
    assert [breach.split(" for ")[1] for breach in invariants.breaches()] == ["a move that is not open."] * 2
