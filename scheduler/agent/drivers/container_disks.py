"""Limits what a container writes to its own file system, where Podman's storage can do that."""

from dataclasses import dataclass

from scheduler.agent.drivers.base import DriverError, run


@dataclass(frozen=True)
class DiskLimits:
    command: tuple[str, ...]
    storage_driver: str
    why_not: str
    """Empty if limits are enforced."""

    def create_options(self, gigabytes: int) -> list[str]:
        if self.why_not or not gigabytes:
            return []
        # A volume that the image declares would lie outside the limit.
        size = [f"--storage-opt=size={gigabytes}g"] if self.storage_driver == "overlay" else []
        return ["--image-volume=ignore", *size]

    def apply(self, container: str, gigabytes: int) -> None:
        """Podman's command line cannot pass a size to its btrfs driver, so the subvolume is limited directly."""
        if self.why_not or not gigabytes or self.storage_driver != "btrfs":
            return
        subvolume = run(*self.command, "mount", container).decode().strip()
        try:
            # With -e, what it shares with its image does not count, just as under overlay.
            run("btrfs", "qgroup", "limit", "-e", f"{gigabytes}G", subvolume)
        finally:
            run(*self.command, "unmount", container)


def probe(command: tuple[str, ...], store: dict) -> DiskLimits:
    """`store` is that part of `podman info`."""
    name, why_not = store["graphDriverName"], ""
    try:
        if name == "overlay":
            why_not = "Podman's overlay storage is not on XFS with project quotas."
            run(*command, "--storage-opt=size=1g", "info")
        elif name == "btrfs":
            why_not = "Podman's btrfs storage has no quotas enabled, or the btrfs program is missing."
            run("btrfs", "qgroup", "show", store["graphRoot"])
        else:
            return DiskLimits(command, name, f"The agent cannot limit a container on Podman's {name} storage.")
    except DriverError:
        return DiskLimits(command, name, why_not)
    return DiskLimits(command, name, "")
