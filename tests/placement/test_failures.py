"""Faults that users of other schedulers have met, as they would show through the Placement API."""

import pytest

from tests.placement.clients import holding, new_id

pytestmark = pytest.mark.both_databases


def test_a_refused_new_consumer_leaves_nothing_behind(placement):
    host, consumer = placement.provider("host", VCPU=4), new_id()
    placement.claim(consumer, {host: {"VCPU": 6}}, 409)
    assert placement.generation(host) == 1
    placement.claim(consumer, {host: {"VCPU": 2}}, 204)
    assert placement.get(f"allocations/{consumer}")["consumer_generation"] == 1


def test_one_post_for_three_consumers_is_refused_whole(placement):
    host = placement.provider("host", VCPU=10)
    placement.call("POST", "allocations", {new_id(): holding({host: {"VCPU": 4}}) for _ in range(3)}, 409)
    assert placement.usages(host) == {"VCPU": 0}


def test_membership_set_in_the_portal_shows_on_the_very_next_read(placement, admin):
    host, aggregate = admin.host("host")["id"], admin.aggregate("ssd", [], {})["id"]
    query = f"resources=VCPU:1&member_of={aggregate}"
    assert placement.candidates(query) == []
    admin.post("aggregates/ssd/hosts/", {"add": ["host"]}, 200)
    assert placement.candidates(query) == [{host: {"VCPU": 1}}]
    assert [each["uuid"] for each in placement.get(f"resource_providers?{query}")["resource_providers"]] == [host]


def test_an_aggregates_ratio_outlasts_a_new_inventory_report(placement, admin):
    host = placement.provider("host", VCPU=8)
    admin.aggregate("dense", ["host"], {"cpu_allocation_ratio": "4"})
    for _ in range(2):
        summaries = placement.get("allocation_candidates?resources=VCPU:32")["provider_summaries"]
        assert summaries[host]["resources"]["VCPU"]["capacity"] == admin.get("hosts/host/")["capacity"]["VCPU"] == 32
        inventories = placement.get(f"resource_providers/{host}/inventories")["inventories"]
        assert inventories["VCPU"]["allocation_ratio"] == 1
        placement.set(host, "inventories", inventories)
    placement.claim(new_id(), {host: {"VCPU": 32}})
    placement.claim(new_id(), {host: {"VCPU": 1}}, 409)


def test_a_roots_aggregate_covers_its_children_but_a_childs_only_itself(placement):
    a, b = new_id(), new_id()
    root = placement.provider("root", aggregates=[b])
    first, second = placement.provider("numa0", root, aggregates=[a], VCPU=4), placement.provider("numa1", root, VCPU=4)
    assert placement.candidates(f"resources=VCPU:1&member_of={a}") == [{first: {"VCPU": 1}}]
    assert placement.candidates(f"resources=VCPU:1&member_of={b}") == [{first: {"VCPU": 1}}, {second: {"VCPU": 1}}]


def test_many_identical_gpus_give_candidates_from_both_hosts(placement):
    hosts = [placement.provider(name) for name in ("a", "b")]
    host_of = {placement.provider(f"{host}-{n}", host, PGPU=1): host for host in hosts for n in range(8)}
    for count in range(5, 9):
        groups = "&".join(f"resources{n}=PGPU:1" for n in range(1, count + 1))
        found = placement.candidates(f"{groups}&group_policy=none&limit=10")
        assert [len(candidate) for candidate in found] == [count] * 10
        assert {host_of[gpu] for candidate in found for gpu in candidate} == set(hosts)


def test_the_limit_applies_after_disabled_hosts_are_left_out(placement, admin):
    hosts = [admin.host(f"host-{n}", enabled=n == 19)["id"] for n in range(20)]
    assert placement.candidates("resources=VCPU:1&required=!COMPUTE_STATUS_DISABLED&limit=5") == [
        {hosts[19]: {"VCPU": 1}}
    ]
    assert len(placement.candidates("resources=VCPU:1")) == 20


def test_reserving_everything_needs_1_26_and_leaves_no_candidates(placement):
    host, reserved = placement.provider("host", VCPU=4), {"VCPU": {"total": 4, "reserved": 4}}
    placement.set(host, "inventories", reserved, 400, version="1.25")
    placement.set(host, "inventories", reserved, 200, version="1.26")
    assert placement.candidates("resources=VCPU:1") == []


def test_a_reinstalled_host_is_told_of_the_clash_and_a_rename_keeps_claims(placement):
    host = placement.provider("host", VCPU=4)
    placement.claim(new_id(), {host: {"VCPU": 1}})
    error = placement.call("POST", "resource_providers", {"name": "host", "uuid": new_id()}, 409)
    assert "Conflicting resource provider name: host" in error["detail"]
    assert placement.call("PUT", f"resource_providers/{host}", {"name": "renamed"})["uuid"] == host
    assert placement.usages(host) == {"VCPU": 1}


def test_isolated_groups_beside_a_plain_one_add_up(placement):
    root = placement.provider("root")
    for name in ("numa0", "numa1"):
        placement.provider(name, root, VCPU=8)
    found = placement.candidates("resources=VCPU:1&resources_A=VCPU:2&group_policy=isolate")
    assert [sum(amounts["VCPU"] for amounts in candidate.values()) for candidate in found] == [3] * 4


def test_usage_by_consumer_type(placement):
    host = placement.provider("host", VCPU=16, DISK_GB=100)
    placement.claim(new_id(), {host: {"VCPU": 1, "DISK_GB": 10}})
    placement.claim(new_id(), {host: {"VCPU": 2}})
    placement.claim(new_id(), {host: {"VCPU": 4}}, consumer_type="MIGRATION")
    placement.claim(new_id(), {host: {"VCPU": 8}}, project_id="another")
    assert placement.get("usages?project_id=their-project")["usages"] == {
        "INSTANCE": {"VCPU": 3, "DISK_GB": 10, "consumer_count": 2},
        "MIGRATION": {"VCPU": 4, "consumer_count": 1},
    }


def test_a_pool_that_serves_the_plain_group_is_offered_with_every_host(placement):
    shared = [new_id()]
    pool = placement.provider("pool", traits=["MISC_SHARES_VIA_AGGREGATE"], aggregates=shared, DISK_GB=100)
    hosts = [placement.provider(name, aggregates=shared, VCPU=4) for name in ("a", "b", "c")]
    found = placement.candidates("resources=DISK_GB:10&resources1=VCPU:1")
    assert found == [{pool: {"DISK_GB": 10}, host: {"VCPU": 1}} for host in hosts]
    assert placement.candidates("resources=DISK_GB:10") == [{pool: {"DISK_GB": 10}}]


def test_an_over_full_host_can_be_drained_but_not_filled(placement):
    host, consumer = placement.provider("host", VCPU=8), new_id()
    placement.claim(consumer, {host: {"VCPU": 8}})
    placement.set(host, "inventories", {"VCPU": {"total": 4}})
    placement.claim(new_id(), {host: {"VCPU": 1}}, 409)
    placement.claim(consumer, {host: {"VCPU": 6}}, generation=1)
    placement.claim(consumer, {host: {"VCPU": 7}}, 409, generation=2)
