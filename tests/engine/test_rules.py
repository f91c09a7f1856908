"""Each rule alone: the hosts that it turns away, and those that it must leave."""

from dataclasses import replace

import pytest

from scheduler.engine import columns
from scheduler.engine.decide import decide, take
from scheduler.engine.demand import Departure, Need
from scheduler.engine.records import DISABLED_TRAIT, SHARED_POOL_TRAIT, Group, Inventory
from scheduler.engine.rules import FIXED_RULES, LIVE_RULES, groups
from tests.engine.fleets import demand, fleet, provider

CPUS, SMALL = {"VCPU": 8}, {"VCPU": 1, "MEMORY_MB": 1}


def host(name, *aggregates, traits=(), **fields):
    return replace(provider(name, CPUS | {"MEMORY_MB": 8}, traits=traits, aggregates=aggregates), **fields)


def failed_checks(snapshot, wanted):
    """Host → the first check that it fails."""
    checks = [check for _, rule in FIXED_RULES for check in rule(snapshot.topology, wanted)]
    checks += [check for _, rule in LIVE_RULES for check in rule(snapshot, wanted)]
    hosts = {name: slot for name, slot in snapshot.topology.slots.items() if snapshot.topology.at(slot).is_host}
    return {name: check for check in reversed(checks) for name, slot in hosts.items() if not check.passes[slot]}


def refused(snapshot, resources=SMALL, specs=None, **fields):
    return {name: check.rule for name, check in failed_checks(snapshot, demand(resources, specs, **fields)).items()}


def put(snapshot, *hosts, resources=SMALL, **fields):
    for name in hosts:
        wanted = demand(resources, candidate_hosts=frozenset([name]), **fields)
        take(snapshot, wanted, decide(snapshot, wanted))
    return snapshot


def test_a_host_out_of_service_takes_nothing():
    snapshot = fleet(host("up", state="up"), host("down", state="down"), host("off", traits=[DISABLED_TRAIT]))
    assert refused(snapshot) == {"down": "up", "off": "enabled"}


def test_novas_host_is_used_once_it_has_opted_in_or_has_an_agent():
    novas = {"theirs": {}, "opted": {"opted_in": True}, "enrolled": {"state": "up"}}
    snapshot = fleet(host("ours"), *(host(name, traits=["OWNER_NOVA"], **fields) for name, fields in novas.items()))
    assert refused(snapshot) == {"theirs": "owner"}


def test_a_confined_project_uses_only_its_own_hosts_and_others_use_none_of_them():
    kept = {"shop": {"filter_tenant_id": "shop", "rack": "lab"}, "lab": {"filter_tenant_id_2": "lab"}}
    snapshot = fleet(host("open", "racked"), host("shops", "shop"), host("labs", "lab"), racked={"rack": "1"}, **kept)
    assert refused(snapshot, project=frozenset(["lab"])) == {"shops": "project"}
    assert refused(snapshot, project=frozenset(["shop"]), confined=True) == {"open": "confined", "labs": "project"}


def test_a_gated_host_needs_every_one_of_its_traits_from_an_admin():
    gates = {"one": {"trait:CUSTOM_A": "required", "rack": "1"}, "two": {"trait:CUSTOM_B": "required"}}
    snapshot = fleet(host("open"), host("a", "one"), host("ab", "one", "two"), **gates)
    assert refused(snapshot) == {"a": "required_traits", "ab": "required_traits"}
    assert refused(snapshot, entitled_traits=frozenset(["CUSTOM_A"])) == {"ab": "required_traits"}


def test_hosts_kept_for_a_flavor_or_an_image():
    kept = {"flavors": {"instance_type": "large"}, "images": {"isolated_images": "secret"}}
    snapshot = fleet(host("open"), host("sized", "flavors"), host("isolated", "images"), **kept)
    assert refused(snapshot, image=frozenset(["debian"])) == {"sized": "flavor", "isolated": "image"}
    assert refused(snapshot, flavor=frozenset(["large"])) == {"isolated": "image"}
    assert refused(snapshot, image=frozenset(["secret"])) == {"open": "image", "sized": "flavor"}


def test_an_images_property_binds_only_hosts_that_set_it():
    systems = {"linux": {"os_type": "linux, bsd"}, "windows": {"os_type": "windows"}}
    snapshot = fleet(host("any"), host("l", "linux"), host("w", "windows"), **systems)
    assert refused(snapshot, image_properties=(("os_type", "linux"),)) == {"w": "image_property:os_type"}


def test_traits_facts_and_metadata():
    fast = host("fast", "disks", traits=["CUSTOM_FAST"], facts={"cores": "8"})
    snapshot = fleet(host("plain"), fast, disks={"disk": "hdd, ssd"})
    assert refused(snapshot, specs={"disk": "ssd"}) == {"plain": "metadata:disk"}
    assert refused(snapshot, specs={"trait:CUSTOM_FAST": "required"}) == {"plain": "trait:CUSTOM_FAST"}
    assert refused(snapshot, specs={"trait:CUSTOM_FAST": "forbidden"}) == {"fast": "trait:CUSTOM_FAST"}
    assert refused(snapshot, specs={"capabilities:cores": ">= 8"}) == {"plain": "fact:cores"}


def test_an_agent_takes_only_what_its_driver_can_start():
    real, containers = {"vm_driver": "libvirt", "vm_needs_image": "true"}, {"container_driver": "podman"}
    snapshot = fleet(host("unmanaged"), host("real", facts=real), host("podman", facts=containers))
    assert refused(snapshot) == {"podman": "driver"}
    assert refused(snapshot, kind="container") == {"real": "driver"}
    assert refused(snapshot, has_image=False)["real"] == "needs_image"
    assert refused(snapshot, {"VCPU": 1}) == {"podman": "driver", "real": "needs_size"}


def test_a_machine_goes_whole_and_only_when_it_is_ready():
    machines = [host(state, kind="baremetal", state=state) for state in ("unmanaged", "cleaning")]
    snapshot = put(fleet(host("vms"), host("taken", kind="baremetal"), *machines), "taken", kind="baremetal")
    assert refused(snapshot, kind="baremetal") == {"vms": "kind", "cleaning": "cleaning", "taken": "whole_machine"}
    assert refused(snapshot) == dict.fromkeys(["taken", "unmanaged", "cleaning"], "kind")


def test_an_agent_is_given_no_guest_that_needs_a_feature_that_it_lacks():
    old = {"vm_driver": "libvirt"}
    new, other = old | {"vm_features": "console uefi"}, old | {"vm_features": "uefi2", "container_features": "uefi"}
    snapshot = fleet(host("old", facts=old), host("new", facts=new), host("other", facts=other), host("manual"))
    assert refused(snapshot) == {}
    needs = frozenset([Need("uefi", "boot it by UEFI")])
    assert refused(snapshot, needs=needs) == {"old": "feature:uefi", "other": "feature:uefi"}


def test_a_guest_travels_only_by_one_driver_and_live_only_within_its_pool():
    agent = {"state": "up", "facts": {"vm_driver": "libvirt"}}
    hosts = [host("source", "one", **agent), host("near", "one", **agent), host("far", "two", **agent)]
    hosts += [host("poolless", **agent), host("manual", "one")]
    snapshot = fleet(*hosts, one={"migration_pool": "1"}, two={"migration_pool": "2"})
    stopped = {"source": "source", "manual": "same_driver"}
    assert refused(snapshot, departure=Departure("source", carried=False, live=False)) == {"source": "source"}
    assert refused(snapshot, departure=Departure("source", carried=True, live=False)) == stopped
    live = refused(snapshot, departure=Departure("source", carried=True, live=True))
    assert live == stopped | {"far": "migration_pool", "poolless": "migration_pool"}
    assert refused(snapshot, departure=Departure("poolless", carried=True, live=True))["near"] == "migration_pool"


def test_pieces_of_one_class_need_room_for_the_largest_and_for_their_sum():
    trees = [provider(name, CPUS) for name in ("enough", "thin", "short")]
    for name, devices in {"enough": [3, 2], "thin": [2, 2, 2], "short": [4]}.items():
        trees += [provider(f"{name}-{n}", {"VGPU": total}, parent=name) for n, total in enumerate(devices)]
    snapshot, pieces = fleet(*trees), {"resources1:VGPU": "3", "resources2:VGPU": "2", "group_policy": "none"}
    failed = failed_checks(snapshot, demand({"VCPU": 1}, pieces))
    assert {name: check.detail(snapshot.topology.slots[name]) for name, check in failed.items()} == {
        "thin": "6 free, but at most 2 in one place",
        "short": "4 free",
    }


def test_a_shared_pool_counts_towards_the_hosts_that_it_serves():
    pool = provider("pool", {"DISK_GB": 10}, traits=[SHARED_POOL_TRAIT], aggregates=["near"])
    snapshot = fleet(pool, provider("served", CPUS, aggregates=["near"]), provider("apart", CPUS), near={})
    pieces = {"resources1:DISK_GB": "5", "resources2:DISK_GB": "5", "group_policy": "none"}
    assert refused(snapshot, {"VCPU": 1}, pieces) == {"apart": "resources:DISK_GB"}


def test_a_refusal_for_units_says_so_even_when_the_amount_is_all_that_is_free():
    snapshot = fleet(provider("a", {"VCPU": Inventory(3, step_size=2)}))
    assert "units do not allow" in failed_checks(snapshot, demand({"VCPU": 3}))["a"].detail(
        snapshot.topology.slots["a"]
    )


def racks(*groups):
    hosts = [host("a1", "a"), host("a2", "a"), host("b1", "b"), host("loose")]
    return fleet(*hosts, groups=groups, a={"rack": "a"}, b={"rack": "b"})


def test_a_hard_group_keeps_off_hosts_that_lack_its_key():
    apart, together = Group("apart", "", "anti-affinity", "rack"), Group("together", "", "affinity", "rack")
    snapshot = put(put(racks(apart, together), "a1", group="apart"), "a1", group="together")
    assert refused(snapshot, group="apart") == {"a1": "group", "a2": "group", "loose": "group_scope"}
    assert refused(snapshot, group="together") == {"b1": "group", "loose": "group_scope"}


@pytest.mark.parametrize(
    ("members", "policy", "limit", "breach"),
    [
        (["a1", "a2"], "affinity", 1, None),
        (["a1", "a2", "b1"], "affinity", 1, "its members are not all in one rack"),
        (["a1", "a2", "b1"], "anti-affinity", 1, "2 members share one rack, and the limit is 1"),
        (["a1", "a2", "b1"], "anti-affinity", 2, None),
        (["a1", "loose"], "anti-affinity", 1, "a member is on a host with no rack"),
        (["a1", "loose"], "soft-affinity", 1, None),
        ([], "affinity", 1, None),
    ],
)
def test_whether_present_members_would_break_a_new_rule(members, policy, limit, breach):
    snapshot = put(racks(Group("g", "g", "soft-affinity")), *members, group="g")
    assert groups.breach(snapshot, Group("g", "g", policy, "rack", limit)) == breach


def test_hosts_in_no_zone_share_the_default_one():
    apart = Group("g", "g", "anti-affinity", "availability_zone")
    snapshot = fleet(host("a"), host("b"), host("east", "east"), groups=[apart], east={"availability_zone": "east"})
    assert refused(put(snapshot, "a", group="g"), group="g") == {"a": "group", "b": "group"}
    assert refused(snapshot, zone="default") == {"east": "zone"}


def test_a_lease_that_is_over_gives_no_host():
    assert refused(fleet(host("a")), lease="gone") == {"a": "lease"}


@pytest.mark.parametrize("steps", [(1, 1), (2, 4), (2, 3)])
def test_each_amount_is_allowed_exactly_where_the_units_allow_it(steps):
    stocks = [
        Inventory(64, min_unit=3, max_unit=30, step_size=steps[0]),
        Inventory(64, max_unit=24, step_size=steps[1]),
    ]
    topology = fleet(*(provider(name, {"VCPU": each}) for name, each in zip("ab", stocks, strict=True))).topology
    for amount in range(1, 33):
        assert columns.allowing(topology, "VCPU", amount).tolist() == [each.allows(amount) for each in stocks]
