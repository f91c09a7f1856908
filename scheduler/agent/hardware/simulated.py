"""Made-up NUMA nodes, huge pages and devices for simulated hosts."""

from collections.abc import Mapping, Sequence

from scheduler.agent.hardware.messages import NODE_TRAIT, Part
from scheduler.engine.records import NODE_MEMORY, NODE_THREADS


def simulated_parts(
    size: Mapping[str, int],
    nodes: int,
    *,
    cores: int = 0,
    huge_mb: int = 0,
    devices: Sequence[tuple[str, Sequence[str]]] = (),
) -> list[Part]:
    """Spread evenly over the nodes. The dedicated cores and the 2 MB pages come on top of the host's `size`.

    Each device is a class and its traits.
    """
    amounts = {NODE_THREADS: size.get("VCPU", 0), NODE_MEMORY: size.get("MEMORY_MB", 0), "PCPU": cores}
    each = {name: amount // nodes for name, amount in amounts.items() if amount >= nodes}
    keys = [f"numa{number}" for number in range(nodes)]
    parts = [Part(key=key, type="node", inventory=each, traits=[NODE_TRAIT]) for key in keys]
    for key in keys if huge_mb else ():
        pool = {"MEMORY_MB": huge_mb // nodes}
        parts.append(Part(key=f"{key}-pages-2MB", type="pages", node=key, inventory=pool, page_kib=2048))
    for number, (name, traits) in enumerate(devices):
        key, node = f"{name.lower().removeprefix('custom_')[:100]}{number}", keys[number * nodes // len(devices)]
        parts.append(Part(key=key, type="simulated", node=node, inventory={name: 1}, traits=list(traits)))
    return parts
