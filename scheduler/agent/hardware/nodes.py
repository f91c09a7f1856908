"""The host's NUMA nodes, with their CPUs, memory and huge pages, read from sysfs."""

import re
from dataclasses import dataclass
from pathlib import Path

from scheduler.engine.hardware import cpu_lists


@dataclass(frozen=True)
class Node:
    key: str
    number: int
    cores: tuple[tuple[int, ...], ...]
    """Its online CPUs, with the threads of one core together."""
    memory_mb: int
    """Less its huge pages."""
    huge_mb: dict[int, int]
    """By page size in KiB."""

    @property
    def cpus(self) -> set[int]:
        return {cpu for core in self.cores for cpu in core}


def find(sysfs: Path) -> list[Node]:
    system = sysfs / "devices/system"
    found = [_node(folder, system / "cpu") for folder in system.glob("node/node[0-9]*")]
    return sorted(found, key=lambda node: (node.number, node.key))


def _node(folder: Path, cpu_folder: Path) -> Node:
    def listed(path: Path) -> set[int]:
        return cpu_lists.parse(path.read_text())

    cpus = listed(folder / "cpulist") & listed(cpu_folder / "online")
    cores = {tuple(sorted(listed(cpu_folder / f"cpu{cpu}/topology/thread_siblings_list") & cpus)) for cpu in cpus}
    huge_mb = {}
    for pool in folder.glob("hugepages/hugepages-*kB"):
        page_kib = int(pool.name.removeprefix("hugepages-").removesuffix("kB"))
        if amount := int((pool / "nr_hugepages").read_text()) * page_kib // 1024:
            huge_mb[page_kib] = amount
    [total_kib] = re.findall(r"MemTotal:\s*([0-9]+)", (folder / "meminfo").read_text())
    number, ordinary = folder.name.removeprefix("node"), int(total_kib) // 1024 - sum(huge_mb.values())
    return Node(f"numa{number}", int(number), tuple(sorted(cores)), max(ordinary, 0), dict(sorted(huge_mb.items())))
