"""Specs that Nova turns into amounts and traits."""

import json
import subprocess

import pytest

from scheduler.engine import nova_specs
from tests import parts
from tests.placement import peer

FLAVOR = {"VCPU": 8, "MEMORY_MB": 2048, "DISK_GB": 20}
DEDICATED, MIXED = {"hw:cpu_policy": "dedicated"}, {"hw:cpu_policy": "mixed"}
SAMPLES = [
    {"hw:cpu_policy": "shared", "hw:numa_nodes": "2", "hide_hypervisor_id": "true"},
    DEDICATED,
    DEDICATED | {"hw:emulator_threads_policy": "isolate", "hw:cpu_thread_policy": "isolate"},
    DEDICATED | {"hw:emulator_threads_policy": "share", "hw:cpu_thread_policy": "require"},
    MIXED | {"hw:cpu_dedicated_mask": "0-3, ^2,7"},
    MIXED | {"hw:cpu_dedicated_mask": "^0-1", "hw:emulator_threads_policy": "isolate"},
    MIXED | {"hw:cpu_realtime": "Yes", "hw:cpu_realtime_mask": "^0"},
    {"resources:PCPU": "8"},
    {"resources1:VCPU": "4", "resources2:VCPU": "4", "group_policy": "isolate"},
    {"resources_A:MEMORY_MB": "1024", "resources_A:PCPU": "8", "resources_B:DISK_GB": "5"},
    {"resources:VCPU": "0", "resources:MEMORY_MB": "0", "resources1:DISK_GB": "0", "resources:CUSTOM_GOLD": "1"},
    {"hw:tpm_version": "1.2", "os:secure_boot": "optional"},
    {"hw:tpm_version": "2.0", "hw:tpm_model": "tpm-crb", "os:secure_boot": "required"},
    {"hw:mem_encryption": "True", "hw:maxphysaddr_mode": "passthrough"},
    {"hw:mem_encryption": "true", "hw:mem_encryption_model": "amd-sev-es"},
    {"hw:mem_encryption": "false", "hw:pci_numa_affinity_policy": "socket", "hw:maxphysaddr_mode": "emulate"},
    {"hw:pmem": "4GB, small-1,4GB"},
]


def test_a_flavor_asks_for_what_nova_would_ask_for():
    try:
        python = peer.build() / "bin/python"
    except subprocess.CalledProcessError:
        parts.missing("The environment with OpenStack's packages, which come from PyPI,")
    nova = subprocess.run(
        [python, peer.SCRIPTS / "nova_flavors.py"], input=json.dumps(SAMPLES), text=True, capture_output=True
    )
    assert nova.returncode == 0, nova.stderr
    for sample, expected in zip(SAMPLES, json.loads(nova.stdout), strict=True):
        ours = nova_specs.parse(FLAVOR, {}, sample)
        groups = {
            part.suffix: [dict(part.resources), sorted(map(min, part.required)), sorted(part.forbidden)]
            for part in ours.query.parts
        }
        assert (groups, ours.metadata, ours.refusal) == (expected, (), None), sample


@pytest.fixture
def fleet(admin):
    admin.host("shared", 32)
    for name in ("pinned-1", "pinned-2"):
        admin.post("hosts/", {"name": name, "inventory": {"PCPU": 8, "MEMORY_MB": 8192}})
    for name, specs in {"plain": {}, "dedicated": DEDICATED, "grouped": {"resources1:VCPU": "4"}}.items():
        admin.post("flavors/", {"name": name, "resources": {"VCPU": 4, "MEMORY_MB": 512}, "extra_specs": specs})


def test_dedicated_cpus_are_claimed_counted_and_moved_as_pcpu(fleet, admin, tenant, place, schedule):
    admin.patch("projects/shop/", {"quota": {"PCPU": 4}})
    placed = place("db", by=tenant, flavor="dedicated", resources={})
    assert (placed["host"][:6], placed["resources"]) == ("pinned", {"PCPU": 4, "MEMORY_MB": 512})
    assert admin.get("flavors/dedicated/")["specs_without_effect"] == []
    assert tenant.request("more", flavor="dedicated", resources={}, expect=409)["code"] == "quota_exceeded"
    assert admin.post(f"requests/{placed['id']}/move/", {})["destination"].startswith("pinned")
    schedule()


def test_a_suffixed_amount_replaces_the_flavors_and_adds_to_a_requests_own(fleet, place):
    assert place("a", flavor="grouped", resources={})["resources"]["VCPU"] == 4
    assert place("b", 2, extra_specs={"resources1:VCPU": "1"})["resources"]["VCPU"] == 3


def test_hide_hypervisor_id_is_not_metadata(fleet, place):
    assert place("a", extra_specs={"hide_hypervisor_id": "true"})["host"] == "shared"


@pytest.mark.parametrize(
    ("flavor", "change"),
    [
        ("plain", {"extra_specs": {"resources:PCPU": "0"}}),
        ("plain", {"extra_specs": {"resources1:PCPU": "1"}}),
        ("plain", {"extra_specs": DEDICATED}),
        ("dedicated", {"extra_specs": {"resources:PCPU": "1"}}),
        ("dedicated", {"resources": {"PCPU": 1}}),
    ],
)
def test_a_tenant_cannot_change_a_flavors_cpus_by_another_class(fleet, tenant, flavor, change):
    assert tenant.post("requests/", {"flavor": flavor, **change}, 400)["code"] == "flavor_fixed"


@pytest.mark.parametrize(
    ("specs", "key"),
    [
        ({"hw:cpu_policy": "Dedicated"}, "hw:cpu_policy"),
        (DEDICATED | {"resources1:VCPU": "8"}, "hw:cpu_policy"),
        (MIXED, "hw:cpu_dedicated_mask"),
        (MIXED | {"hw:cpu_dedicated_mask": "0-99999999999"}, "hw:cpu_dedicated_mask"),
        (MIXED | {"hw:cpu_dedicated_mask": "0-7"}, "hw:cpu_dedicated_mask"),
        ({"hw:tpm_version": "2"}, "hw:tpm_version"),
        ({"hw:cpu_thread_policy": "require", "trait:HW_CPU_HYPERTHREADING": "forbidden"}, "hw:cpu_thread_policy"),
    ],
)
def test_a_value_that_nova_refuses_is_refused_by_its_key(admin, specs, key):
    for kind in ("flavors", "requests"):
        refused = admin.post(f"{kind}/", {"name": "a", "resources": FLAVOR, "extra_specs": specs}, 400)
        assert list(refused["errors"]) == [f"extra_specs.{key}"]


def test_a_custom_size_is_resized_to_a_dedicated_flavor_whole(fleet, admin, place):
    place("a", 2)
    move = admin.post("requests/a/move/", {"flavor": "dedicated"})
    assert move["resources"] == {"PCPU": 4, "MEMORY_MB": 512}
