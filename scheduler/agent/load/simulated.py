"""Made-up figures for simulated guests. Each report says that they are."""

import math
from collections.abc import Mapping, Sequence
from uuid import UUID

from scheduler.agent.load.messages import HostUse, Use
from scheduler.agent.protocol import Supply

_DAY = 86_400
_IDLE_ONE_IN = 8


def guest_use(
    guest: UUID,
    resources: Mapping[str, int],
    now: float,
    cpu_percent: float | None = None,
    memory_percent: float | None = None,
) -> Use:
    """Without a percentage, its id gives it a character: idle, or busy in a daily wave with a ripple."""
    character, phase, appetite = guest.bytes[:3]
    cpus = resources.get("VCPU", 0) + resources.get("PCPU", 0)
    wave = 1 + 0.4 * math.sin(2 * math.pi * now / _DAY + phase) + 0.1 * math.sin(now / 300 + phase)
    if cpu_percent is not None:
        busy = cpus * cpu_percent / 100
    elif character % _IDLE_ONE_IN == 0:
        busy = min(cpus, 0.01 * wave)
    else:
        busy = cpus * (0.2 + 0.25 * character / 255) * wave
    held = (0.3 + 0.45 * appetite / 255) * (0.9 + 0.1 * wave) if memory_percent is None else memory_percent / 100
    return Use(cpus=round(busy, 3), memory_mb=int(held * resources.get("MEMORY_MB", 0)))


def host_use(inventory: Mapping[str, Supply], guests: Sequence[Use]) -> HostUse:
    cpus, memory = (inventory[name].total if name in inventory else None for name in ("VCPU", "MEMORY_MB"))
    wanted, held = sum(each.cpus for each in guests), sum(each.memory_mb for each in guests)

    def pressure(asked: float, there: int | None) -> float | None:
        return None if there is None else round(min(max(asked / there - 1, 0), 1), 3)

    return HostUse(
        cpus=round(min(wanted, cpus or wanted), 3),
        memory_mb=min(held, memory or held),
        cpu_pressure=pressure(wanted, cpus),
        memory_pressure=pressure(held, memory),
        total_cpus=cpus,
        total_memory_mb=memory,
        simulated=True,
    )
