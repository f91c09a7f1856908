"""Which parts of which host a guest claims."""

import pytest

from scheduler.agent.hardware.simulated import simulated_parts
from tests.hardware.calls import DEDICATED, HUGE, TWO_NODES, addresses, claims, enrol, given, report_again
from tests.hardware.conftest import SIZE
from tests.placement.clients import Placement

NEW_LIBVIRT = {"vm": {"driver": "libvirt", "actions": [], "features": ["dedicated_cpus", "numa", "huge_pages"]}}


@pytest.mark.both_databases
def test_each_device_goes_to_one_guest_and_is_free_once_that_is_gone(add, run, fleet, admin, tenant):
    agent = add("a", gpus=4)
    first, second, third = run("first", gpus=3, by=tenant), run("second", gpus=1), run("third", gpus=1)
    assert sorted(addresses(first) + addresses(second)) == ["pgpu0", "pgpu1", "pgpu2", "pgpu3"]
    assert sorted(given(agent, first).devices) == addresses(first)
    assert (third["status"], third["devices"]) == ("WAITING", [])
    assert "too little PGPU" in third["reason"]
    hidden = {"resource_class": "PGPU", "amount": 1, "type": "simulated", "address": None, "provider": None}
    assert tenant.get("requests/first/")["devices"] == [hidden] * 3
    admin.delete("requests/second/", 202)
    fleet.settle()
    assert addresses(admin.get("requests/third/")) == addresses(second)


def test_a_trait_that_tells_devices_apart_holds_for_each_of_them(add, run):
    add("a", devices=[("PGPU", []), ("PGPU", ["CUSTOM_A100"]), ("PGPU", []), ("PGPU", ["CUSTOM_A100"])])
    assert run("three", gpus=3, specs={"trait:CUSTOM_A100": "required"})["status"] == "WAITING"
    assert addresses(run("two", gpus=2, specs={"trait:CUSTOM_A100": "required"})) == ["pgpu1", "pgpu3"]


def test_cells_claim_nodes_of_their_own_beside_the_hosts_totals(add, run, admin):
    agent = add("a", cores=8, huge_mb=4096)
    assert claims(run("plain")) == {"host": {"VCPU": 2, "MEMORY_MB": 1024}}
    spread, each = run("spread", specs=TWO_NODES), {"NUMA_THREAD": 1, "NUMA_MEMORY_MB": 512}
    assert claims(spread) == {"host": {"VCPU": 2, "MEMORY_MB": 1024}, "numa0": each, "numa1": each}
    assert spread["resources"] == {"VCPU": 2, "MEMORY_MB": 1024}
    assert "too few NUMA nodes" in run("three", 3, specs={"hw:numa_nodes": "3"})["reason"]
    assert "in one place" in run("wide", 6, specs=DEDICATED)["reason"]
    assert "NUMA nodes with room" in run("large", memory=9000, specs={"hw:numa_nodes": "1"})["reason"]
    pinned, pool = run("pinned", 6, 4096, DEDICATED | TWO_NODES | HUGE), {"MEMORY_MB": 2048}
    nodes = {"numa0": {"PCPU": 3}, "numa1": {"PCPU": 3}}
    assert claims(pinned) == nodes | {"numa0-pages-2MB": pool, "numa1-pages-2MB": pool}
    assert [(cell.node, cell.cpus, cell.page_kib) for cell in given(agent, pinned).cells] == [
        ("numa0", [0, 1, 2], 2048),
        ("numa1", [3, 4, 5], 2048),
    ]
    assert set(admin.get("hosts/a/")["used"]) == {"VCPU", "PCPU", "MEMORY_MB"}


def test_huge_pages_go_only_to_guests_that_ask_and_are_never_overcommitted(add, run, admin):
    add("a", nodes=1, huge_mb=32768)
    admin.aggregate("tight", ["a"], {"ram_allocation_ratio": "1.5"})
    assert "too little memory," in run("plain", memory=25_000)["reason"]
    assert "no huge pages of 1 GB" in run("gigantic", specs={"hw:mem_page_size": "1GB"})["reason"]
    assert run("huge", memory=32768, specs=HUGE)["status"] == "RUNNING"
    assert "too little memory in huge pages" in run("more", specs=HUGE)["reason"]


def test_free_huge_pages_do_not_draw_ordinary_guests(add, run):
    add("paged", huge_mb=32768), add("plain")
    run("first", on="paged", memory=8192), run("second", on="plain")
    assert run("third")["host"] == "plain"


def test_a_hosts_own_traits_count_for_a_guest_that_takes_nothing_from_its_root(fleet, run):
    parts = simulated_parts(SIZE, 1, cores=4, huge_mb=4096)
    fleet.add("smt", parts=parts, traits=["HW_CPU_HYPERTHREADING"]), fleet.add("single", parts=parts)
    for policy, host in (("require", "smt"), ("isolate", "single")):
        assert run(policy, specs=DEDICATED | HUGE | {"hw:cpu_thread_policy": policy})["host"] == host
    refused = run("plain", specs={"trait:HW_CPU_HYPERTHREADING": "forbidden"}, on="smt")
    assert "has the forbidden trait" in refused["reason"]


@pytest.mark.parametrize(("policy", "far"), [("preferred", "RUNNING"), ("legacy", "WAITING"), ("required", "WAITING")])
def test_a_device_is_near_the_guests_cores(add, run, policy, far):
    add("a", gpus=2, cores=8)
    specs = DEDICATED | {"hw:pci_numa_affinity_policy": policy}
    assert addresses(run("floating", gpus=1)) == ["pgpu0"]
    assert "numa1" in claims(near := run("near", 4, gpus=1, specs=specs))
    add("b", gpus=1, cores=8)
    assert "numa0" in claims(run("filler", 4, specs=DEDICATED, on="b"))
    assert (near["status"], run("far", gpus=1, specs=specs)["status"]) == ("RUNNING", far)


def test_hosts_with_no_agent_take_any_arrangement_and_split_it_if_they_have_nodes(admin, account, place):
    size, placement = {"VCPU": 4, "MEMORY_MB": 2048}, Placement.in_process(account("nova", "service").token)
    admin.host("flat")
    assert claims(place("a", resources=size, extra_specs=TWO_NODES | HUGE)) == {"host": size}
    root = admin.post("hosts/", {"name": "tree", "inventory": {"DISK_GB": 1}})["id"]
    half = {"VCPU": 2, "MEMORY_MB": 1024}
    for name in ("tree_0", "tree_1"):
        placement.provider(name, root, **half)
    assert claims(place("b", resources=size, extra_specs=TWO_NODES)) == {"0": half, "1": half}


@pytest.mark.parametrize(
    ("amounts", "specs", "reason"),
    [
        ({"PGPU": 1}, {}, "its agent has no PGPU to give to a VM"),
        ({"CUSTOM_GPU_A100": 1}, {}, "its agent has no CUSTOM_GPU_A100"),
        ({"CUSTOM_DONGLE": 1}, {}, "its agent has no CUSTOM_DONGLE"),
        ({}, DEDICATED, "unable to pin it"),
        ({}, TWO_NODES, "unable to tie it to NUMA nodes"),
        ({}, HUGE, "unable to give it huge pages"),
        ({}, {"hw:cpu_cores": "2"}, "unable to set its CPU topology"),
        ({"CUSTOM_LICENSE": 1, "CUSTOM_GPU_LICENCE": 1}, {"hw:watchdog_action": "reset"}, None),
    ],
)
def test_an_old_agent_gets_no_guest_that_needs_what_it_lacks(fleet, add, place, amounts, specs, reason):
    add("other", devices=[("CUSTOM_DONGLE", [])])
    enrol(fleet, "old", SIZE | {"PCPU": 4} | amounts)
    found = place("a", resources={"VCPU": 2, "MEMORY_MB": 512} | amounts, extra_specs=specs, candidate_hosts=["old"])
    assert reason in found["reason"] if reason else found["host"] == "old"


def test_a_real_driver_hands_over_only_what_it_reported_for_that_kind(fleet, admin, place):
    gpu = {"inventory": {"PGPU": 1}}
    parts = [{"key": "0000:3b:00.0", "type": "pci"} | gpu, {"key": "/dev/dri/renderD128", "type": "path"} | gpu]
    enrol(fleet, "new", SIZE | {"PGPU": 4}, NEW_LIBVIRT, parts=parts)
    assert addresses(place("a", resources={"PGPU": 1})) == ["0000:3b:00.0"]
    assert place("b", resources={"PGPU": 1})["status"] == "WAITING"


def test_a_simulated_host_still_counts_plain_inventory(fleet, run, admin):
    fleet.add("a")
    admin.patch("hosts/a/", {"inventory": SIZE | {"PGPU": 2, "PCPU": 2}})
    assert (vm := run("vm", gpus=2, specs=DEDICATED))["status"] == "RUNNING"
    assert vm["devices"] == []


def test_an_upgraded_agent_leaves_claims_alone_and_starts_nothing_without_its_device(fleet, admin, place, schedule):
    admin.host("h", 8, inventory={"PGPU": 2})
    old, late = (place(name, resources={"VCPU": 4, "PGPU": 1}) for name in ("old", "late"))
    admin.report("old", "RUNNING")
    agent, report = enrol(fleet, "h", SIZE)
    parts = [each.model_dump() for each in simulated_parts(SIZE, 2, cores=4, devices=[("PGPU", [])])]
    shrunk = report | {"parts": parts, "abilities": NEW_LIBVIRT, "inventory": {"VCPU": {"total": 4}}}
    agent.checked("PUT", "agent/host/", shrunk, 200, None)
    schedule()
    assert [admin.get(f"requests/{each['id']}/")["claims"] for each in (old, late)] == [old["claims"], late["claims"]]
    work = agent.post("agent/sync/", {"guests": [{"id": old["id"], "attempt": 1}]}, 200)
    assert [(each["name"], each["hardware"]) for each in work["assignments"]] == [("old", None)]


def test_a_downgraded_agent_is_not_told_to_start_a_guest_that_has_a_device(fleet, place):
    parts = [{"key": "0000:3b:00.0", "type": "pci", "inventory": {"PGPU": 1}}]
    agent, report = enrol(fleet, "h", SIZE, NEW_LIBVIRT, parts=parts)
    place("vm", resources={"PGPU": 1})
    assert len(agent.post("agent/sync/", {"guests": []}, 200)["assignments"]) == 1
    agent.checked("PUT", "agent/host/", report | {"parts": []}, 200, None)
    assert agent.post("agent/sync/", {"guests": []}, 200)["assignments"] == []


@pytest.mark.both_databases
def test_a_part_that_has_gone_takes_no_guest_and_leaves_once_it_is_free(add, run, fleet, admin):
    def providers():
        return [each["name"] for each in admin.get("hosts/a/providers/")["results"]]

    agent = add("a", gpus=2, cores=4)
    every, vm = agent.reported.parts, run("vm", gpus=1, specs=DEDICATED)
    report_again(agent, [])
    fleet.settle()
    assert (providers(), fleet.read(vm, "claims")) == (["a", "a_numa0", "a_pgpu0"], vm["claims"])
    admin.delete("requests/vm/", 202)
    assert run("next", gpus=1)["status"] == "WAITING"
    report_again(agent, every[:3])
    fleet.settle()
    assert addresses(admin.get("requests/next/")) == ["pgpu0"]
    admin.delete("requests/next/", 202)
    fleet.settle()
    report_again(agent, [])
    assert providers() == ["a"]


@pytest.mark.parametrize(
    "parts",
    [
        [{"key": "a", "type": "node"}] * 2,
        [{"key": "a", "type": "pci", "node": "none", "inventory": {"PGPU": 1}}],
        [{"key": "a", "type": "pci", "inventory": {"VCPU": 1}}],
        [{"key": "a", "type": "pages", "inventory": {"MEMORY_MB": 2}}],
        [{"key": "a", "type": "node", "traits": ["MISC_SHARES_VIA_AGGREGATE"]}],
    ],
)
def test_a_report_of_impossible_parts_changes_nothing(fleet, admin, parts):
    agent, report = enrol(fleet, "h", SIZE)
    assert agent.checked("PUT", "agent/host/", report | {"parts": parts}, 400, None)["errors"]
    assert len(admin.get("hosts/h/providers/")["results"]) == 1


def test_cores_and_huge_pages_count_against_quota(add, run, admin, tenant, schedule):
    def refused(specs, memory=2):
        asked = {"resources": {"VCPU": 2, "MEMORY_MB": memory}, "extra_specs": specs}
        return list(tenant.post("requests/", asked, 409)["errors"])

    add("a", cores=8, huge_mb=8192)
    admin.patch("projects/shop/", {"quota": {"VCPU": 5, "MEMORY_MB": 2048}})
    run("pinned", 4, specs=DEDICATED | HUGE, by=tenant)
    assert refused(DEDICATED) == refused({}) == ["quota.VCPU"]
    assert admin.patch("projects/shop/", {"quota": {"VCPU": 2, "PCPU": 4, "MEMORY_MB": 2048}})["used"]["VCPU"] == 0
    assert (refused(DEDICATED), refused(HUGE, 2048)) == (["quota.PCPU"], ["quota.MEMORY_MB"])
    assert admin.patch("projects/shop/", {"quota": {"VCPU": 2}})["used"]["VCPU"] == 4
    schedule()


@pytest.mark.parametrize(
    ("amounts", "specs", "copies"),
    [({"PGPU": 2}, {}, 3), ({"VCPU": 3}, DEDICATED, 4), ({}, HUGE | TWO_NODES, 2), ({"MEMORY_MB": 9000}, {}, 2)],
)
def test_capacity_counts_what_the_scheduler_would_place(add, admin, schedule, amounts, specs, copies):
    add("a", gpus=5, cores=8, huge_mb=2048), add("b", gpus=2, cores=10)
    size = {"VCPU": 2, "MEMORY_MB": 1024} | amounts
    admin.post("flavors/", {"name": "f", "resources": size, "extra_specs": specs})
    foreseen = admin.get("capacity/?flavor=f")
    admin.post("requests/bulk/", {"requests": [{"flavor": "f"}] * 6})
    schedule()
    assert (foreseen["fits"], len(admin.all("requests/?status=SCHEDULED_DEPLOY"))) == (copies, copies)
    assert all(limit["rule"] != "layout" for limit in foreseen["limits"])


def test_a_host_with_no_agent_lists_the_entered_devices_that_a_guest_claims(admin, tenant, place):
    admin.host("h", 8, inventory={"PGPU": 2, "CUSTOM_SEATS": 2})
    vm = place("vm", project="shop", resources={"VCPU": 1, "PGPU": 2, "CUSTOM_SEATS": 1})
    device = {"resource_class": "PGPU", "amount": 2, "type": "entered", "address": None, "provider": "h"}
    assert vm["devices"] == [device]
    assert tenant.get("requests/vm/")["devices"] == [device | {"provider": None}]
