"""Podman's options for a container's cores, NUMA nodes and devices. Its labels keep what it was created with."""

from scheduler.agent.hardware.allotments import Fitting
from scheduler.agent.hardware.seating import Seating
from scheduler.engine.hardware import cpu_lists

_CPUS_LABEL, _DEVICES_LABEL = "moorage.cpus", "moorage.devices"


def cpus(seating: Seating) -> str:
    """Empty for any. A container has no CPUs of its own to pin one by one, so it gets the whole set."""
    return cpu_lists.spell(cpu for hosts in seating.pins.values() for cpu in cpu_lists.parse(hosts)) or seating.shared


def devices(fitting: Fitting) -> list[str]:
    return sorted(handle for kind in ("cdi", "path") for handle in fitting.handles.get(kind, ()))


def create_options(fitting: Fitting) -> list[str]:
    chosen, given = cpus(fitting.seating), devices(fitting)
    # Always set, since a container otherwise inherits its image's labels.
    options = [f"--label={_CPUS_LABEL}={chosen}", f"--label={_DEVICES_LABEL}={' '.join(given)}"]
    options += [f"--device={device}" for device in given]
    if chosen:
        options.append(f"--cpuset-cpus={chosen}")
    if nodes := fitting.seating.nodes:
        options.append(f"--cpuset-mems={cpu_lists.spell(nodes)}")
    return options


def cpus_of(listed: dict) -> str:
    """`listed` is a row of `podman ps`."""
    return (listed["Labels"] or {}).get(_CPUS_LABEL, "")


def devices_of(listed: dict) -> list[str]:
    return (listed["Labels"] or {}).get(_DEVICES_LABEL, "").split()
