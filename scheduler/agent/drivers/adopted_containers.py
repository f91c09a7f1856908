"""Podman containers that Moorage did not make.

A container's labels cannot change, so one that is taken over is marked by a file in Podman's own folder for it. That
lasts as long as the container, and every agent on the host sees it.
"""

import json
import logging
import math
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

import psutil

from scheduler.agent.drivers.base import DriverError, change_mark, run
from scheduler.agent.drivers.machine import MIB
from scheduler.agent.protocol import REASON_CHARACTERS, Foreign, Holding

log = logging.getLogger(__name__)

RUNNING = ("running", "paused", "stopping")
_MARK_FILE = "moorage-owner"
_LEAST_GUESSED_MB = 256
_LOG_LINES = 1000
_JOURNAL_POLL_SECONDS = 10


@dataclass(frozen=True)
class _Inspected:
    """Read once each time that a container starts or stops, so that a guess at its size holds still."""

    details: dict
    memory_used_mb: int


def guest_id(listed: dict) -> UUID:
    """It starts like the container's id."""
    return UUID(listed["Id"][:32], version=4)


class AdoptedContainers:
    """Its methods take rows of `podman ps`, of containers that no agent made."""

    def __init__(self, command: tuple[str, ...], owner: UUID) -> None:
        self.command, self.owner = command, str(owner)
        self._inspected: dict[tuple[str, int], _Inspected] = {}

    def owned(self, rows: list[dict]) -> list[dict]:
        return [row for row, found in self._inspect(rows) if _owner_of(found) == self.owner]

    def foreign(self, rows: list[dict]) -> list[Holding]:
        return [_holding(row, found) for row, found in self._inspect(rows) if not _owner_of(found)]

    def forget_all_but(self, rows: list[dict]) -> None:
        for life in self._inspected.keys() - set(map(_life, rows)):
            self._inspected.pop(life, None)

    def take_over(self, row: dict) -> None:
        for _, found in self._inspect([row]):
            if reason := _obstacle(found.details):
                raise DriverError(reason)
            if _owner_of(found) not in ("", self.owner):
                raise DriverError("Another agent has this container.")
            Path(found.details["StaticDir"], _MARK_FILE).write_text(self.owner)

    def console_mark(self, row: dict) -> int:
        for _, found in self._inspect([row]):
            if path := found.details["HostConfig"]["LogConfig"].get("Path"):
                return change_mark(Path(path))
        # The journal does not show when it has news.
        return int(time.time() // _JOURNAL_POLL_SECONDS) if row["State"] in RUNNING else row["ExitedAt"]

    def console(self, row: dict) -> bytes:
        """Through Podman, since the container may have any log driver."""
        command = [*self.command, "logs", f"--tail={_LOG_LINES}", row["Id"]]
        try:
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=60, check=False)
        except subprocess.TimeoutExpired:
            raise DriverError("Podman did not give the container's log within 60 seconds.") from None
        return b"" if done.returncode else done.stdout

    def delete_with_volumes(self, row: dict) -> None:
        """Podman refuses to remove a volume that another container has. Folders of the host are never touched."""
        mounts = [mount for _, found in self._inspect([row]) for mount in found.details["Mounts"]]
        run(*self.command, "rm", "--force", "--time=0", row["Id"])
        for name in (mount["Name"] for mount in mounts if mount["Type"] == "volume" and mount["RW"]):
            try:
                run(*self.command, "volume", "rm", "--", name)
            except DriverError as error:
                log.warning("Keeping the volume %s: %s", name, error)

    def _inspect(self, rows: list[dict]) -> list[tuple[dict, _Inspected]]:
        """Leaves out those that have gone since they were listed."""
        found = []
        for row in rows:
            if (inspected := self._inspected.get(_life(row))) is None:
                try:
                    [details] = json.loads(run(*self.command, "container", "inspect", row["Id"]))
                except DriverError as error:
                    if "no such" in str(error):
                        continue
                    raise
                inspected = self._inspected[_life(row)] = _Inspected(details, _memory_used_mb(row["Pid"]))
            found.append((row, inspected))
        return found


def _life(row: dict) -> tuple[str, int]:
    return row["Id"], row["Pid"]


def _owner_of(found: _Inspected) -> str:
    try:
        return Path(found.details["StaticDir"], _MARK_FILE).read_text()
    except FileNotFoundError:
        return ""


def _memory_used_mb(pid: int) -> int:
    used = 0
    with suppress(psutil.Error):
        for process in (first := psutil.Process(pid), *first.children(recursive=True)) if pid else ():
            with suppress(psutil.Error):
                used += process.memory_info().rss
    return used // MIB


def _holding(row: dict, found: _Inspected) -> Holding:
    details, limits = found.details, found.details["HostConfig"]
    cpus = limits["NanoCpus"] / 1e9 or max(0, limits["CpuQuota"]) / (limits["CpuPeriod"] or 100_000)
    limited = {"VCPU": math.ceil(cpus), "MEMORY_MB": math.ceil(max(0, limits["Memory"]) / MIB)}
    guessed = {"VCPU": 1, "MEMORY_MB": max(_LEAST_GUESSED_MB, 1 << found.memory_used_mb.bit_length())}
    policy = (limits.get("RestartPolicy") or {}).get("Name")
    notes = {
        f"Podman's restart policy, {policy}, still applies once it is adopted.": policy not in (None, "", "no"),
        "It has privileges, folders or namespaces of the host. Its project's members get those through its console.": (
            _reaches_host(details)
        ),
        "It keeps no log.": limits["LogConfig"]["Type"] in ("none", "passthrough"),
    }
    return Holding(
        id=guest_id(row),
        attempt=0,
        name=row["Names"][0][:255],
        kind="container",
        resources={name: amount or guessed[name] for name, amount in limited.items()},
        state="running" if row["State"] in RUNNING else "stopped",
        foreign=Foreign(
            disks=[(mount.get("Name") or mount["Source"])[:REASON_CHARACTERS] for mount in details["Mounts"]][:100],
            estimated=[name for name, amount in limited.items() if not amount],
            notes=[note for note, holds in notes.items() if holds],
            obstacle=_obstacle(details),
        ),
    )


def _reaches_host(details: dict) -> bool:
    config = details["HostConfig"]
    shares_namespace = "host" in (config.get(mode) for mode in ("NetworkMode", "PidMode", "IpcMode"))
    has_folder = any(mount["Type"] == "bind" for mount in details["Mounts"])
    return bool(shares_namespace or has_folder or any(map(config.get, ("Privileged", "CapAdd", "Devices"))))


def _obstacle(details: dict) -> str:
    if "PODMAN_SYSTEMD_UNIT" in (details["Config"].get("Labels") or {}):
        return "A systemd unit runs it, and would start or replace it behind the agent's back."
    if details["HostConfig"]["AutoRemove"]:
        return "It was started with --rm, so stopping it would delete it."
    if details.get("Pod"):
        return "It is part of a pod, and cannot be run apart from that."
    return ""
