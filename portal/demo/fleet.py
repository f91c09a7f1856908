"""Sixty hosts in three zones and nine racks, with the flavors and images that suit them."""

from collections import defaultdict
from typing import Any

from portal.demo import hardware
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import flavors, images
from scheduler.actions.fleet import aggregates, host_parts, hosts, providers
from scheduler.agent.hardware.messages import Part
from scheduler.inputs import parse

GB = 1024
AVX2, AVX512 = "HW_CPU_X86_AVX2", "HW_CPU_X86_AVX512F"
MODELS: dict[str, dict[str, Any]] = {
    "std": {"size": (48, 384 * GB, 3600), "traits": [AVX2, "STORAGE_DISK_SSD"], "in": ["general", "ssd"]},
    "old": {"size": (24, 128 * GB, 8000), "traits": ["STORAGE_DISK_HDD"], "in": ["general", "batch", "hdd"]},
    "mem": {"size": (64, 1024 * GB, 7200), "traits": [AVX2, AVX512, "STORAGE_DISK_SSD"], "in": ["high-memory", "nvme"]},
    "a100": {
        "size": (64, 512 * GB, 7200),
        "traits": [AVX2, AVX512, "CUSTOM_GPU"],
        "in": ["gpu-a100", "nvme"],
    },
    "l4": {"size": (32, 256 * GB, 3600), "traits": [AVX2, "CUSTOM_GPU"], "in": ["gpu-l4", "nvme"]},
}
RACKS = {
    "north": ["std std std std std mem mem", "std std std std std mem a100", "std std std std a100 a100 l4"],
    "south": ["std std std std std std mem", "std std std std mem l4 l4", "std std std old old old old"],
    "west": ["std std std std mem l4", "std std std std old old", "old old old old a100 std"],
}
METADATA = {
    "general": {"cpu_allocation_ratio": "4", "migration_pool": "x86", "failover_reserve": "2"},
    "batch": {"cpu_allocation_ratio": "8", "placement_policy": "pack"},
    "high-memory": {"tier": "memory", "instance_type": "mem.large, mem.xlarge", "migration_pool": "x86"},
    "gpu-a100": {"gpu_model": "A100", "trait:CUSTOM_GPU": "required", "placement_policy": "pack"},
    "gpu-l4": {"gpu_model": "L4", "trait:CUSTOM_GPU": "required", "placement_policy": "pack"},
    "ssd": {"disk": "ssd"},
    "nvme": {"disk": "ssd, nvme"},
    "hdd": {"disk": "hdd"},
    "billing-only": {"filter_tenant_id": "billing"},
}
DEDICATED = ["north-r1-01", "south-r1-01", "west-r1-01"]
# Containers cannot migrate, so spread over every zone they would leave no rack that can be drained.
CONTAINER_ZONE = "north"
NEEDS_GPU = {"trait:CUSTOM_GPU": "required"}
FLAVORS = {
    "small": (1, 2, 20, 0, {}),
    "medium": (2, 8, 40, 0, {}),
    "large": (8, 32, 160, 0, {}),
    "xlarge": (16, 64, 320, 0, {f"trait:{AVX2}": "required"}),
    "db.fast": (8, 64, 600, 0, {"disk": "ssd", "hw:mem_page_size": "large"}),
    "archive": (2, 8, 1000, 0, {"disk": "hdd"}),
    "mem.large": (8, 128, 200, 0, {"tier": "memory"}),
    "mem.xlarge": (16, 256, 400, 0, {"tier": "memory"}),
    "gpu.l4": (6, 48, 400, 1, {"gpu_model": "L4", **NEEDS_GPU}),
    "gpu.a100x2": (24, 192, 1600, 0, {"pci_passthrough:alias": "a100:2", **NEEDS_GPU}),
    "pinned": (8, 32, 160, 0, {"hw:cpu_policy": "dedicated", "hw:numa_nodes": "2", "hw:watchdog_action": "reset"}),
}
IMAGES = {"debian-12": "debian", "ubuntu-24.04": "ubuntu", "rocky-9": "rocky"}


def create(tx: Write) -> None:
    members, metadata = defaultdict(list, {"billing-only": DEDICATED}), dict(METADATA)
    new_hosts = []
    for zone, racks in RACKS.items():
        metadata[f"zone-{zone}"] = {"availability_zone": zone}
        for number, models in enumerate(racks, 1):
            rack = f"{zone}-r{number}"
            metadata[f"rack-{rack}"] = {"rack": rack}
            for position, model in enumerate(models.split(), 1):
                name = f"{rack}-{position:02}"
                new_hosts.append((providers.new(name), _host(name, MODELS[model])))
                for aggregate in (f"zone-{zone}", f"rack-{rack}", *MODELS[model]["in"]):
                    members[aggregate].append(name)
    hosts.update_all(tx, new_hosts)
    parts = parts_by_host()
    for host, _ in new_hosts:
        host_parts.take_report(tx, host, [], parts[host.name])
    hardware.create_aliases(tx)
    for name, pairs in metadata.items():
        aggregates.create(tx, parse(aggregates.NewAggregate, {"name": name, "metadata": pairs, "hosts": members[name]}))
    for name, (cpus, memory, disk, gpus, specs) in FLAVORS.items():
        resources = {"VCPU": cpus, "MEMORY_MB": memory * GB, "DISK_GB": disk, "PGPU": gpus}
        flavors.create(tx, flavors.NewFlavor(name=name, resources=resources, extra_specs=specs))
    for name, distribution in IMAGES.items():
        url = f"https://images.invalid/{name}.qcow2"
        images.create(tx, images.NewImage(name=name, url=url, properties={"os_distro": distribution}))


def parts_by_host() -> dict[str, list[Part]]:
    return {
        f"{zone}-r{number}-{position:02}": hardware.parts_of(model, *MODELS[model]["size"][:2])
        for zone, racks in RACKS.items()
        for number, models in enumerate(racks, 1)
        for position, model in enumerate(models.split(), 1)
    }


def _host(name: str, model: dict[str, Any]) -> hosts.HostChange:
    cpus, memory, disk = model["size"]
    inventory = {
        "VCPU": cpus,
        "MEMORY_MB": {"total": memory, "reserved": 4 * GB},
        "DISK_GB": disk,
    }
    host = {"inventory": inventory, "traits": model["traits"], "facts": {"hypervisor_type": "simulated"}}
    if name == "south-r3-07":
        host |= {"enabled": False, "disabled_reason": "Fan replacement"}
    return parse(hosts.HostChange, host)
