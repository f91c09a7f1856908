"""What the real drivers report about the machine that they share."""

import platform
import shutil
from pathlib import Path

import os_traits
import psutil

from scheduler.agent.protocol import HostReport, Supply

MIB = 2**20
GIB = 2**30
_RESERVED_MEMORY_MB = 512
_FLAG_SPELLINGS = {"SSE4_1": "SSE41", "SSE4_2": "SSE42", "AES": "AESNI", "PNI": "SSE3", "FMA": "FMA3", "SHA_NI": "SHA"}


def describe_machine(folder: Path) -> HostReport:
    memory = psutil.virtual_memory().total // MIB
    disk = shutil.disk_usage(folder)
    cpu = _first_cpu()
    facts = {"cpu_arch": platform.machine(), "cpu_model": cpu.get("model name"), "kernel": platform.release()}
    total_disk = max(1, disk.total // GIB)
    return HostReport(
        inventory={
            "VCPU": Supply(total=psutil.cpu_count() or 1),
            "MEMORY_MB": Supply(total=memory, reserved=min(_RESERVED_MEMORY_MB, memory // 2)),
            # What is taken when the host enrols belongs to its system, and no guest can have it.
            "DISK_GB": Supply(total=total_disk, reserved=total_disk - disk.free // GIB),
        },
        traits=cpu_traits(cpu.get("flags", "").split()),
        facts={name: value for name, value in facts.items() if value},
    )


def cpu_traits(flags: list[str]) -> list[str]:
    named = {f"HW_CPU_X86_{_FLAG_SPELLINGS.get(flag.upper(), flag.upper())}" for flag in flags}
    return sorted(named & set(os_traits.get_traits("HW_CPU_X86_")))


def _first_cpu() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
