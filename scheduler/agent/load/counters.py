"""Linux's running totals for a machine and for a container."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from scheduler.agent.load.messages import HostUse

MIB = 2**20
PROC, CGROUPS, HUGE_PAGES = Path("/proc"), Path("/sys/fs/cgroup"), Path("/sys/kernel/mm/hugepages")


@dataclass(frozen=True)
class Counters:
    """The seconds only grow, until what they count starts again."""

    cpu_seconds: float
    memory_mb: int
    cpu_wait_seconds: float | None = None
    memory_wait_seconds: float | None = None


def of_machine() -> tuple[Counters, HostUse]:
    """Also its size, in a use of nothing."""
    times, memory = psutil.cpu_times(), psutil.virtual_memory()
    # The time of guests is part of `user` and `nice`. Stolen time is no more to be had than used time.
    busy = times.user + times.nice + times.system + times.irq + times.softirq + times.steal
    waits = _waited(PROC / "pressure/cpu"), _waited(PROC / "pressure/memory")
    size = HostUse(cpus=0, memory_mb=0, total_cpus=psutil.cpu_count(), total_memory_mb=memory.total // MIB)
    return Counters(busy, max(memory.total - memory.available - _in_free_huge_pages(), 0) // MIB, *waits), size


def _in_free_huge_pages() -> int:
    """Bytes. The kernel does not call them available, although no guest has them."""
    pools = ((each.name.removeprefix("hugepages-").removesuffix("kB"), each) for each in HUGE_PAGES.glob("hugepages-*"))
    return sum(1024 * int(kb) * int((pool / "free_hugepages").read_text()) for kb, pool in pools)


def of_container(container_id: str, process: int) -> Counters | None:
    """None if it has just ended, or has no control group of its own. Cached files that it has left are not counted."""
    with suppress(OSError, KeyError):
        groups = _groups(container_id, process)
        if "memory" in groups:  # Version 1, beside which version 2 may count pressure.
            memory, unified = CGROUPS / "memory" / groups["memory"], CGROUPS / "unified" / groups.get("", container_id)
            seconds = int((CGROUPS / "cpuacct" / groups["cpuacct"] / "cpuacct.usage").read_text()) / 1e9
            held = int((memory / "memory.usage_in_bytes").read_text())
            held -= _table(memory / "memory.stat")["total_inactive_file"]
        else:
            unified = CGROUPS / groups[""]
            seconds = _table(unified / "cpu.stat")["usage_usec"] / 1e6
            held = int((unified / "memory.current").read_text()) - _table(unified / "memory.stat")["inactive_file"]
        waits = _waited(unified / "cpu.pressure"), _waited(unified / "memory.pressure")
        return Counters(seconds, max(held, 0) // MIB, *waits)
    return None


def _groups(container_id: str, process: int) -> dict[str, str]:
    """Controller → the container's own group. Its first process may sit in one below that."""
    found: dict[str, str] = {}
    for line in (PROC / str(process) / "cgroup").read_text(errors="replace").splitlines():
        if own := re.match(rf"\d+:([^:]*):/(.*?{re.escape(container_id)}[^/]*)", line):
            found |= dict.fromkeys(own[1].split(","), own[2])
    return found


def _table(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, path.read_text().splitlines())}


def _waited(path: Path) -> float | None:
    """The seconds in which some task was stalled. None on a kernel that does not count them."""
    try:
        return int(path.read_text().splitlines()[0].rpartition("total=")[2]) / 1e6
    except OSError:
        return None
