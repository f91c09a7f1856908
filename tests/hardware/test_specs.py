"""What `hw:` specs, image properties and PCI aliases ask for."""

import pytest

from scheduler.engine import nova_specs
from tests.hardware.calls import DEDICATED, HUGE, TWO_NODES, addresses, claims, given
from tests.imports.test_import import counts, export, send

SIZE = {"VCPU": 8, "MEMORY_MB": 4096}
ALIAS = "pci_passthrough:alias"
UNEVEN = TWO_NODES | {"hw:numa_cpus.0": "0,7", "hw:numa_cpus.1": "1-6", "hw:numa_mem.0": "96", "hw:numa_mem.1": "4000"}


def profile(specs, size=SIZE):
    parsed = nova_specs.parse(size, {}, specs)
    assert (parsed.refusal, parsed.inert) == (None, ())
    return parsed.profile


@pytest.mark.parametrize(
    ("specs", "topology"),
    [
        ({"hw:cpu_sockets": "2", "hw:cpu_cores": "2", "hw:cpu_threads": "2"}, (2, 2, 2)),
        ({"hw:cpu_sockets": "1"}, (1, 8, 1)),
        ({"hw:cpu_threads": "2"}, (4, 1, 2)),
        ({"hw:cpu_max_sockets": "3"}, (2, 4, 1)),
        ({"hw:cpu_max_sockets": "1", "hw:cpu_max_cores": "4"}, (1, 4, 2)),
        (TWO_NODES | {"hw:cpu_threads": "2"}, (2, 2, 2)),
    ],
)
def test_a_topology_multiplies_to_the_guests_cpus(specs, topology):
    assert profile(specs).topology == topology


def test_cells_share_out_the_cpus_and_the_memory():
    def cells(specs, **size):
        return [(each.cpus, each.memory_mb, each.dedicated) for each in profile(specs, SIZE | size).cells]

    assert cells(UNEVEN) == [((0, 7), 96, 0), ((1, 2, 3, 4, 5, 6), 4000, 0)]
    assert cells(TWO_NODES | HUGE, VCPU=3, MEMORY_MB=10) == [((0, 1), 4, 0), ((2,), 6, 0)]
    mixed = {"hw:cpu_policy": "mixed", "hw:cpu_dedicated_mask": "1-3", "hw:emulator_threads_policy": "isolate"}
    assert cells(TWO_NODES | mixed, VCPU=4) == [((0, 1), 2048, 2), ((2, 3), 2048, 2)]
    assert cells({}, VCPU=0, PCPU=2) == [((0, 1), 4096, 2)]
    assert profile({"hw:cpu_policy": "shared", "hw:mem_page_size": "small"}) is None
    assert [profile({"hw:mem_page_size": size}).page_kib for size in ("2048", "2MB", "1GiB")] == [2048, 2048, 2**20]


@pytest.mark.parametrize(
    ("specs", "key"),
    [
        ({"hw:cpu_sockets": "3"}, "hw:cpu_sockets"),
        ({"hw:cpu_cores": "-1"}, "hw:cpu_cores"),
        ({"hw:numa_nodes": "17"}, "hw:numa_nodes"),
        ({"hw:numa_nodes": "²"}, "hw:numa_nodes"),
        (TWO_NODES | {"hw:numa_cpus.0": "0-3"}, "hw:numa_mem.0"),
        (UNEVEN | {"hw:numa_cpus.0": "0-1"}, "hw:numa_cpus.0"),
        (UNEVEN | {"hw:numa_cpus.1": "1-8"}, "hw:numa_cpus.1"),
        (UNEVEN | {"hw:numa_mem.1": "1"}, "hw:numa_mem.0"),
        (UNEVEN | {"hw:mem_page_size": "1GB"}, "hw:mem_page_size"),
        ({"hw:mem_page_size": "3MB"}, "hw:mem_page_size"),
        (DEDICATED | {"hw:emulator_threads_policy": "alone"}, "hw:emulator_threads_policy"),
        ({"hw:pci_numa_affinity_policy": "near"}, "hw:pci_numa_affinity_policy"),
        *(({ALIAS: value}, ALIAS) for value in ("other:1", "gpu:0", "gpu:x", "gpu:1:1", "gpu:60,gpu:5", ":1")),
    ],
)
def test_what_no_guest_could_be_given_is_refused_by_its_key(admin, specs, key):
    admin.post("pci-aliases/", {"name": "gpu", "resource_class": "PGPU"})
    for kind in ("flavors", "requests"):
        refused = admin.post(f"{kind}/", {"name": "a", "resources": SIZE, "extra_specs": specs}, 400)
        assert list(refused["errors"]) == [f"extra_specs.{key}"]


def test_specs_that_nothing_heeds_are_listed_on_the_flavor_and_the_request(add, fleet, admin, as_admin):
    add("a")
    specs = {"hw:cpu_sockets": "1", "hw:watchdog_action": "reset", "hw:numa_cpus.0": "0", "simulated:exit_code": "1"}
    flavor = admin.post("flavors/", {"name": "f", "resources": SIZE, "extra_specs": specs})
    assert flavor["specs_without_effect"] == ["hw:numa_cpus.0", "hw:watchdog_action", "simulated:exit_code"]
    vm = fleet.run("vm", flavor="f", extra_specs={"quota:cpu_shares": "2"})
    assert vm["specs_without_effect"] == ["hw:numa_cpus.0", "hw:watchdog_action", "quota:cpu_shares"]
    assert "Specs with no effect" in as_admin.client.get(f"/requests/{vm['id']}/").text
    admin.delete("requests/vm/", 202)
    box = fleet.run("box", flavor="f", kind="container", image="nginx")
    assert (box["status"], box["specs_without_effect"][0]) == ("RUNNING", "hw:cpu_sockets")


def test_an_images_properties_count_as_they_were_when_the_request_was_made(add, fleet, admin, tenant):
    agent = add("a", cores=8)
    admin.post("flavors/", {"name": "f", "resources": {"VCPU": 2, "MEMORY_MB": 512}})
    admin.post("images/", {"name": "rt", "properties": {"hw_cpu_policy": "dedicated", "hw_cpu_threads": "2"}})
    admin.post("images/", {"name": "plain"})
    vm = fleet.run("vm", by=tenant, flavor="f", image="rt")
    assert (vm["resources"], given(agent, vm).topology) == ({"PCPU": 2, "MEMORY_MB": 512}, (1, 1, 2))
    assert tenant.request("b", flavor="f", image="rt", extra_specs={"hw:cpu_policy": "shared"}, expect=400)["errors"]
    assert tenant.post("requests/vm/rebuild/", {"image": "plain"}, 409)["code"] == "image_unsuited"

    admin.patch("images/rt/", {"properties": {}})
    tenant.patch("requests/vm/", {"image": "rt", "name": "same"})
    tenant.post("requests/same/rebuild/", {"image": "rt"}, 202)
    fleet.settle()
    assert (fleet.read(vm, "claims"), given(agent, vm).pinned) == (vm["claims"], [0, 1])
    for properties in ({"hw_cpu_policy": "pinned"}, {"hw_mem_page_size": "big"}, {"hw_numa_nodes": "0"}):
        assert next(iter(properties)) in admin.patch("images/rt/", {"properties": properties}, 400)["detail"]


@pytest.mark.both_databases
def test_an_alias_claims_matching_devices_and_a_request_keeps_what_it_stood_for(add, fleet, admin, tenant):
    a100, l4 = ("PGPU", ["CUSTOM_PCI_10DE_20B5"]), ("PGPU", ["CUSTOM_PCI_10DE_27B8"])
    add("a", devices=[l4, a100, a100, ("CUSTOM_PCI_8086_1572", [])]), add("b", devices=[a100, a100])
    admin.post("pci-aliases/", {"name": "a100", "vendor_id": "10DE", "product_id": "0x20b5", "resource_class": "PGPU"})
    admin.post("pci-aliases/", {"name": "nic", "vendor_id": "8086", "product_id": "1572", "device_type": "type-PCI"})
    admin.post("flavors/", {"name": "f", "resources": {"VCPU": 1}, "extra_specs": {ALIAS: "a100:2, nic:1"}})
    vm = fleet.run("vm", by=tenant, flavor="f")
    assert (addresses(vm), vm["specs_without_effect"]) == (["pci_8086_15723", "pgpu1", "pgpu2"], [])
    assert admin.get("projects/shop/")["used"]["PGPU"] == 2
    assert tenant.request("b", flavor="f", extra_specs={"resources_pci0:PGPU": "0"})["resources"]["PGPU"] == 2

    assert admin.delete("pci-aliases/nic/", 409)["code"] == "alias_in_use"
    admin.patch("pci-aliases/nic/", {"name": "x710", "product_id": "1573"})
    assert admin.get("flavors/f/")["extra_specs"] == {ALIAS: "a100:2,x710:1"}
    admin.delete("flavors/f/"), admin.delete("pci-aliases/x710/")
    fleet.settle()
    assert claims(admin.get("requests/vm/")) == claims(vm)
    assert [entry["verb"] for entry in admin.all("audit/?noun=pci-alias")].count("updated") == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"vendor_id": "10de"},
        {"vendor_id": "nvidia", "product_id": "20b5"},
        {"resource_class": "VCPU"},
        {"resource_class": "GPU"},
        {"resource_class": "PGPU", "traits": ["FAST"]},
        {"resource_class": "PGPU", "name": "a:b"},
        {},
    ],
)
def test_an_alias_that_names_no_device_is_refused(admin, fields):
    assert admin.post("pci-aliases/", {"name": "a"} | fields, 400)["errors"]


@pytest.mark.parametrize("format", ["csv", "xlsx", "json", "yaml"])
def test_aliases_are_exported_imported_and_backed_up(admin, backup, format):
    rows = "name,vendor_id,product_id,resource_class,traits,numa_policy\n"
    rows += "k80,10de,102d,,,\nvf,8086,953,PGPU,CUSTOM_A,required"
    assert counts(send(admin, "pci-aliases", rows + "\nany,,,VGPU,,\nodd,1000,1e02,,,")) == (4, 0, 0)
    before, file = admin.all("pci-aliases/"), export(admin, "pci-aliases", format)
    assert before[-1]["required_traits"] == ["CUSTOM_A", "CUSTOM_PCI_8086_0953"]
    backup.take()
    assert counts(send(admin, "pci-aliases", file)) == (0, 0, 4)
    admin.delete("pci-aliases/odd/"), admin.patch("pci-aliases/any/", {"vendor_id": "1002", "product_id": "740f"})
    assert counts(send(admin, "pci-aliases", file)) == (1, 1, 2)
    backup.restore()
    assert admin.all("pci-aliases/") == before
