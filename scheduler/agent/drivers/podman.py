"""Containers under Podman, through its command line."""

import json
import logging
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from scheduler.agent.drivers.base import (
    CONTAINERS_CANNOT,
    BadGuest,
    Driver,
    DriverError,
    GuestState,
    change_mark,
    require_host_staying_up,
    run,
    tail,
)
from scheduler.agent.drivers.container_shell import ContainerShell
from scheduler.agent.drivers.machine import describe_machine
from scheduler.agent.drivers.terminals import Terminal
from scheduler.agent.protocol import CONSOLE_CHARACTERS, REBUILD, Ability, Assignment, Exit, HostReport, check_container

log = logging.getLogger(__name__)

OWNER_LABEL, GUEST_LABEL = "moorage.owner", "moorage.guest"
PULL_SECONDS = 3600
_BAD_COMMAND = re.compile(r'exec: ".*?": [^:]*|executable file `.*?` [^:]*')
_MOST_PROCESSES = 4096
_LOG_FILE, _LOG_LIMIT = "output.log", "4mb"


@dataclass(frozen=True)
class PodmanOptions:
    command: tuple[str, ...] = ("podman",)
    network: str = ""
    stop_seconds: float = 60


class PodmanDriver(Driver):
    def __init__(self, owner: UUID, folder: Path, options: PodmanOptions) -> None:
        super().__init__(owner, folder)
        self.options = options
        self._addresses: dict[tuple[str, int], str | None] = {}

    def describe(self) -> HostReport:
        info = json.loads(self._podman("info", "--format=json"))
        if not {"cpu", "memory"} <= set(info["host"].get("cgroupControllers") or ()):
            raise DriverError("Podman cannot limit CPU and memory for this user. Run the agent as root.")
        report = describe_machine(self.folder)
        report.facts |= {"container_runtime": "podman", "container_runtime_version": info["version"]["Version"]}
        report.abilities["container"] = Ability(
            driver="podman", actions=["start", "stop", "reboot"], cannot=CONTAINERS_CANNOT, needs_image=True
        )
        report.abilities["container"].features.append(REBUILD)
        report.abilities["container"].features.append("console")
        return report

    def observe(self) -> dict[UUID, GuestState]:
        found, addresses = {}, {}
        for listed in self._ours():
            guest, running = UUID(listed["Labels"][GUEST_LABEL]), listed["State"] in ("running", "paused", "stopping")
            # An address lasts as long as the container's process, so it is looked up once.
            life = listed["Id"], listed["Pid"]
            if running:
                addresses[life] = self._addresses[life] if life in self._addresses else self._address(listed["Id"])
            found[guest] = GuestState(running, addresses.get(life), change_mark(self._home(guest) / _LOG_FILE))
        self._addresses = addresses
        return found

    def fetch(self, assignment: Assignment) -> None:
        container, resources = assignment.container, assignment.resources
        if container is None:
            raise BadGuest("A container needs an image reference.")
        if not (resources.get("VCPU") and resources.get("MEMORY_MB")):
            raise BadGuest("A container needs both VCPU and MEMORY_MB.")
        try:
            check_container(container)
        except ValueError as error:
            raise BadGuest(str(error)) from error
        if self.must_fetch(assignment):
            self._pull(container.image)

    def create(self, assignment: Assignment) -> None:
        self.fetch(assignment)
        container, resources = assignment.container, assignment.resources
        assert container
        home = self._home(assignment.id)
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._podman(
            "create",
            "--pull=never",
            f"--name=moorage-{assignment.id}",
            f"--hostname={assignment.hostname}",
            f"--label={OWNER_LABEL}={self.owner}",
            f"--label={GUEST_LABEL}={assignment.id}",
            f"--cpus={resources['VCPU']}",
            f"--memory={resources['MEMORY_MB']}m",
            f"--memory-swap={resources['MEMORY_MB']}m",
            f"--pids-limit={_MOST_PROCESSES}",
            "--security-opt=no-new-privileges",
            # By default Podman copies the host's proxy settings, passwords and all, into the container.
            "--http-proxy=false",
            "--log-driver=k8s-file",
            f"--log-opt=path={home / _LOG_FILE}",
            f"--log-opt=max-size={_LOG_LIMIT}",
            *([f"--network={self.options.network}"] if self.options.network else []),
            *(f"--env={name}={value}" for name, value in container.environment.items()),
            "--",
            container.image,
            *container.command,
        )

    def start(self, guest: UUID) -> None:
        try:
            self._podman("start", self._id(guest))
        except DriverError as error:
            if complaint := _BAD_COMMAND.search(str(error)):
                raise BadGuest(f"The container's command cannot be run: {complaint[0]}") from error
            raise

    def stop(self, guest: UUID) -> None:
        seconds = self.options.stop_seconds
        self._podman("stop", f"--time={seconds:.0f}", self._id(guest), timeout=seconds + 60)

    def delete(self, guest: UUID) -> None:
        for listed in self._ours(guest):
            self._podman("rm", "--force", "--time=0", "--volumes", listed["Id"])
        with suppress(FileNotFoundError):
            shutil.rmtree(self._home(guest))

    def console(self, guest: UUID) -> bytes:
        # Each line is `TIME STREAM F|P TEXT`, where P marks part of a longer line.
        lines = (
            line.split(b" ", 3) for line in tail(self._home(guest) / _LOG_FILE, 4 * CONSOLE_CHARACTERS).split(b"\n")
        )
        whole = (parts for parts in lines if len(parts) == 4 and parts[1] in (b"stdout", b"stderr"))
        return b"".join(text + (b"\n" if tag == b"F" else b"") for _, _, tag, text in whole)

    def open_terminal(self, guest: UUID) -> Terminal:
        return ContainerShell(self.options.command, self._id(guest))

    def exit_of(self, guest: UUID) -> Exit | None:
        require_host_staying_up()
        state = json.loads(self._podman("container", "inspect", self._id(guest)))[0]["State"]
        # The code is negative if Podman lost track of the process. Only newer versions tell of a `podman stop`.
        if state["Status"] not in ("exited", "stopped") or state["ExitCode"] < 0 or state.get("StoppedByUser"):
            return None
        return Exit(code=state["ExitCode"])

    def must_fetch(self, assignment: Assignment) -> bool:
        if assignment.container is None:
            return False
        try:
            check_container(assignment.container)
        except ValueError:
            return False  # `create` says why.
        return not self._has(assignment.container.image)

    def _has(self, image: str) -> bool:
        try:
            self._podman("image", "exists", image)
        except DriverError:
            return False
        return True

    def _pull(self, image: str) -> None:
        try:
            run(*self.options.command, "pull", "--quiet", image, timeout=PULL_SECONDS, cancellable=True)
        except DriverError as error:
            # The complaint may name the host's mirrors and addresses.
            log.warning("Could not pull %s: %s", image, error)
            raise BadGuest(f"The image {image} could not be pulled. Give its full name, with the registry.") from error

    def _home(self, guest: UUID) -> Path:
        return self.folder / "containers" / str(guest)

    def _ours(self, guest: UUID | None = None) -> list[dict]:
        listed = json.loads(self._podman("ps", "--all", "--format=json", f"--filter=label={OWNER_LABEL}={self.owner}"))
        return [found for found in listed if guest is None or found["Labels"][GUEST_LABEL] == str(guest)]

    def _id(self, guest: UUID) -> str:
        for listed in self._ours(guest):
            return listed["Id"]
        raise DriverError("The container no longer exists.")

    def _address(self, container_id: str) -> str | None:
        settings = json.loads(self._podman("container", "inspect", container_id))[0]["NetworkSettings"]
        networks = [settings, *(settings.get("Networks") or {}).values()]
        return next((network["IPAddress"] for network in networks if network.get("IPAddress")), None)

    def _podman(self, *arguments: str, timeout: float = 120) -> bytes:
        return run(*self.options.command, *arguments, timeout=timeout)
