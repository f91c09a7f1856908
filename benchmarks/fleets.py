"""Generated fleets, the same for Moorage and its peers, and the queries that are put to them."""

import random
from dataclasses import dataclass, field
from uuid import UUID

GB = 1024
TRAITS = ["HW_CPU_X86_AVX2", "HW_CPU_X86_SSE42", "HW_CPU_X86_AESNI", "STORAGE_DISK_SSD", "HW_NIC_SRIOV"]
SIZES = [(1, 2, 20), (2, 4, 40), (2, 8, 40), (4, 8, 80), (4, 16, 80), (8, 32, 160)]
PROJECT = USER = "benchmark"


@dataclass
class Provider:
    id: str
    name: str
    inventory: dict[str, int]
    parent: str | None = None
    root: str | None = None
    traits: list[str] = field(default_factory=list)
    aggregates: list[str] = field(default_factory=list)
    consumers: dict[str, dict[str, int]] = field(default_factory=dict)


def new_id(rng: random.Random) -> str:
    return str(UUID(int=rng.getrandbits(128), version=4))


def mixed_size(rng: random.Random) -> dict[str, int]:
    cpus, memory, disk = rng.choice(SIZES)
    return {"VCPU": cpus, "MEMORY_MB": memory * GB, "DISK_GB": disk}


def aggregate_id(number: int) -> str:
    return str(UUID(int=number + 1, version=4))


def aggregate_metadata(aggregate: str) -> dict[str, str]:
    number = UUID(aggregate).node - 1
    return {"availability_zone": f"zone{number}"} if number < 4 else {"rack": f"r{number}", "disk": "ssd"}


def _host(rng: random.Random, number: int, inventory: dict[str, int], consumers: int) -> Provider:
    host = Provider(new_id(rng), f"host-{number:06}", inventory)
    host.traits = [TRAITS[0], *rng.sample(TRAITS[1:], 2)]
    host.aggregates = [aggregate_id(number % 4), aggregate_id(4 + number // 40)]
    for _ in range(consumers):
        host.consumers[new_id(rng)] = {name: amount for name, amount in mixed_size(rng).items() if name in inventory}
    return host


def flat(hosts: int, consumers: int = 5) -> list[Provider]:
    """Three inventories, three traits, two aggregates and five consumers a host."""
    rng = random.Random(1)
    scales = [rng.choice([1, 2, 4]) for _ in range(hosts)]
    return [
        _host(rng, number, {"VCPU": 128 * scale, "MEMORY_MB": 512 * GB * scale, "DISK_GB": 4000 * scale}, consumers)
        for number, scale in enumerate(scales)
    ]


def nested(hosts: int) -> list[Provider]:
    """Trees of seven: a host with disk, two NUMA nodes, and two GPUs on each node."""
    rng, providers = random.Random(2), []
    for number in range(hosts):
        providers.append(host := _host(rng, number, {"DISK_GB": 4000}, 5))
        for node in "ab":
            numa = Provider(new_id(rng), f"{host.name}-{node}", {"VCPU": 64, "MEMORY_MB": 256 * GB}, host.id, host.id)
            providers += [
                numa,
                *(Provider(new_id(rng), f"{numa.name}{n}", {"VGPU": 8}, numa.id, host.id) for n in "01"),
            ]
    return providers


def wide(hosts: int) -> list[Provider]:
    """Each host has eight identical devices of one unit."""
    rng, providers = random.Random(3), []
    for number in range(hosts):
        providers.append(host := _host(rng, number, {"VCPU": 128, "MEMORY_MB": 512 * GB, "DISK_GB": 4000}, 5))
        providers += [Provider(new_id(rng), f"{host.name}-{n}", {"PGPU": 1}, host.id, host.id) for n in range(8)]
    return providers


def flat_query(rng: random.Random) -> str:
    amounts = f"VCPU:{rng.randint(1, 16)},MEMORY_MB:{rng.randint(512, 32768)},DISK_GB:{rng.randint(10, 200)}"
    return f"resources={amounts}&required={TRAITS[0]}&limit=1000"


def nested_query(rng: random.Random) -> str:
    compute = f"VCPU:{rng.randint(1, 16)},MEMORY_MB:{rng.randint(512, 32768)}"
    groups = f"resources_CPU={compute}&resources_GPU=VGPU:{rng.randint(1, 4)}&same_subtree=_CPU,_GPU&group_policy=none"
    return f"resources=DISK_GB:{rng.randint(10, 200)}&{groups}&limit=1000"


def wide_query(rng: random.Random) -> str:
    groups = "&".join(f"resources_{name}=PGPU:1" for name in "ABCDEF")
    return (
        f"resources=VCPU:{rng.randint(1, 16)},MEMORY_MB:{rng.randint(512, 32768)}&{groups}&group_policy=none&limit=1000"
    )
