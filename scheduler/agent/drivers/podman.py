"""Containers under Podman, through its command line."""

import json
import logging
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from scheduler.agent.drivers import adopted_containers, container_disks, container_hardware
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
from scheduler.agent.hardware.allotments import HostHardware
from scheduler.agent.hardware.messages import DEDICATED_CPUS, NUMA, guest_size
from scheduler.agent.load.counters import Counters, of_container
from scheduler.agent.networks import guest_settings
from scheduler.agent.protocol import (
    ADOPT,
    CONSOLE_CHARACTERS,
    DISK_LIMIT,
    REBUILD,
    Ability,
    Assignment,
    Exit,
    Holding,
    HostReport,
    check_container,
)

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
    def __init__(self, owner: UUID, folder: Path, options: PodmanOptions, hardware: HostHardware | None = None) -> None:
        super().__init__(owner, folder)
        self.hardware = hardware or HostHardware(folder)
        self.options = options
        self._addresses: dict[tuple[str, int], str | None] = {}
        self._adopted = adopted_containers.AdoptedContainers(options.command, owner)
        self._disk_limits: container_disks.DiskLimits | None = None

    def describe(self) -> HostReport:
        info = json.loads(self._podman("info", "--format=json"))
        if not {"cpu", "memory"} <= set(info["host"].get("cgroupControllers") or ()):
            raise DriverError("Podman cannot limit CPU and memory for this user. Run the agent as root.")
        report = describe_machine(self.folder)
        report.facts |= {"container_runtime": "podman", "container_runtime_version": info["version"]["Version"]}
        report.abilities["container"] = Ability(
            driver="podman", actions=["start", "stop", "reboot"], cannot=CONTAINERS_CANNOT, needs_image=True
        )
        self._disk_limits = container_disks.probe(self.options.command, info["store"])
        ability = report.abilities["container"]
        ability.no_disk_limit = self._disk_limits.why_not
        ability.features += [REBUILD, ADOPT, "console", *([] if ability.no_disk_limit else [DISK_LIMIT])]
        self.hardware.add_to(report, "container")
        if "cpuset" in info["host"]["cgroupControllers"]:
            ability.features += [DEDICATED_CPUS, NUMA] if report.parts else []
            self._keep_all_off_dedicated_cores()
        elif self.hardware.offer.dedicated_cpus:
            raise DriverError("Podman cannot keep this user's containers off dedicated_cpus. Run the agent as root.")
        return report

    def observe(self) -> dict[UUID, GuestState]:
        found, addresses = {}, {}
        for listed in self._ours():
            guest, running = _guest_id(listed), listed["State"] in adopted_containers.RUNNING
            # An address lasts as long as the container's process, so it is looked up once.
            life = listed["Id"], listed["Pid"]
            if running:
                addresses[life] = self._addresses[life] if life in self._addresses else self._address(listed["Id"])
            mark = change_mark(self._home(guest) / _LOG_FILE) if _maker(listed) else self._adopted.console_mark(listed)
            found[guest] = GuestState(running, addresses.get(life), mark)
        self._addresses = addresses
        return found

    def counters(self) -> dict[UUID, Counters]:
        running = (listed for listed in self._ours() if listed["State"] in adopted_containers.RUNNING)
        return {_guest_id(each): found for each in running if (found := of_container(each["Id"], each["Pid"]))}

    def fetch(self, assignment: Assignment) -> None:
        container, resources = assignment.container, guest_size(assignment.resources, assignment.hardware)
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
        container, resources = assignment.container, guest_size(assignment.resources, assignment.hardware)
        assert container
        home = self._home(assignment.id)
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._disk_limits is None:
            self.describe()
        assert self._disk_limits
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
            *self._disk_limits.create_options(resources.get("DISK_GB", 0)),
            *container_hardware.create_options(self.hardware.allot(assignment.id, assignment.hardware)),
            "--security-opt=no-new-privileges",
            # By default Podman copies the host's proxy settings, passwords and all, into the container.
            "--http-proxy=false",
            "--log-driver=k8s-file",
            f"--log-opt=path={home / _LOG_FILE}",
            f"--log-opt=max-size={_LOG_LIMIT}",
            *self._network_options(assignment),
            *(f"--env={name}={value}" for name, value in container.environment.items()),
            "--",
            container.image,
            *container.command,
        )
        self._disk_limits.apply(f"moorage-{assignment.id}", resources.get("DISK_GB", 0))

    def _network_options(self, assignment: Assignment) -> list[str]:
        if not assignment.interfaces:
            return [f"--network={self.options.network}"] if self.options.network else []
        # Podman takes no --dns for a container whose network it does not make.
        resolver = self._home(assignment.id) / "resolv.conf"
        resolver.write_text(guest_settings.resolv_conf(assignment.interfaces))
        resolver.chmod(0o644)
        return ["--network=none", f"--mount=type=bind,source={resolver},target=/etc/resolv.conf,ro,relabel=private"]

    def start(self, guest: UUID) -> None:
        listed = self._listed(guest)
        fitting = None if listed["State"] in adopted_containers.RUNNING else self.hardware.renew(guest)
        if fitting and container_hardware.devices(fitting) != container_hardware.devices_of(listed):
            raise DriverError("The path of the container's device now leads to another one. Rebuild the container.")
        try:
            if self.connector and self.connector.is_wired(guest) and listed["State"] not in adopted_containers.RUNNING:
                self.connector.connect(guest, self._process_held_at_start(listed["Id"]))
            self._podman("start", listed["Id"])
        except DriverError as error:
            if complaint := _BAD_COMMAND.search(str(error)):
                raise BadGuest(f"The container's command cannot be run: {complaint[0]}") from error
            raise
        self._move_to_its_cpus(listed)

    def _keep_all_off_dedicated_cores(self) -> None:
        for listed in self._ours() if self.hardware.shared_cpus() else ():
            if listed["State"] in adopted_containers.RUNNING:
                self._move_to_its_cpus(listed)

    def _move_to_its_cpus(self, listed: dict) -> None:
        """If the dedicated cores have changed since it was made. Podman forgets an update when the container stops."""
        try:
            wanted = container_hardware.cpus(self.hardware.seating_of(_guest_id(listed)))
            if wanted and wanted != container_hardware.cpus_of(listed):
                self._podman("update", f"--cpuset-cpus={wanted}", listed["Id"])
        except DriverError as error:
            # It may have ended meanwhile.
            log.warning("%s could not be moved off the dedicated cores: %s", listed["Names"][0], error)

    def _process_held_at_start(self, container: str) -> int:
        """It has its namespaces, and has not run its command, which so finds the network ready."""
        if self._state(container)["Pid"]:  # From a start that was cut short.
            self._podman("stop", "--time=0", container)
        self._podman("init", container)
        return int(self._state(container)["Pid"])

    def process_of(self, guest: UUID) -> int | None:
        return next((each["Pid"] for each in self._ours(guest) if each["State"] in adopted_containers.RUNNING), None)

    def _state(self, container_id: str) -> dict:
        return json.loads(self._podman("container", "inspect", container_id))[0]["State"]

    def stop(self, guest: UUID) -> None:
        seconds = self.options.stop_seconds
        self._podman("stop", f"--time={seconds:.0f}", self._id(guest), timeout=seconds + 60)

    def delete(self, guest: UUID) -> None:
        for listed in self._ours(guest):
            self._podman("rm", "--force", "--time=0", *(["--volumes"] if _maker(listed) else []), listed["Id"])
        self.hardware.release(guest)
        with suppress(FileNotFoundError):
            shutil.rmtree(self._home(guest))

    def foreign_guests(self) -> list[Holding]:
        return self._adopted.foreign([listed for listed in self._all() if not _maker(listed)])

    def adopt(self, guest: UUID) -> None:
        for listed in self._all():
            if not _maker(listed) and _guest_id(listed) == guest:
                self._adopted.take_over(listed)
                return self._keep_all_off_dedicated_cores()
        raise DriverError("The container no longer exists.")

    def delete_adopted_disks(self, guest: UUID) -> None:
        for listed in self._ours(guest):
            if not _maker(listed):
                self._adopted.delete_with_volumes(listed)

    def console(self, guest: UUID) -> bytes:
        if not self._home(guest).exists():
            return b"".join(self._adopted.console(listed) for listed in self._ours(guest))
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
        state = self._state(self._id(guest))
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

    def _all(self) -> list[dict]:
        listed = json.loads(self._podman("ps", "--all", "--format=json"))
        self._adopted.forget_all_but(listed)
        return listed

    def _ours(self, guest: UUID | None = None) -> list[dict]:
        listed = [found for found in self._all() if _maker(found) in ("", str(self.owner))]
        wanted = [found for found in listed if guest in (None, _guest_id(found))]
        return [*filter(_maker, wanted), *self._adopted.owned([found for found in wanted if not _maker(found)])]

    def _id(self, guest: UUID) -> str:
        return self._listed(guest)["Id"]

    def _listed(self, guest: UUID) -> dict:
        for listed in self._ours(guest):
            return listed
        raise DriverError("The container no longer exists.")

    def _address(self, container_id: str) -> str | None:
        settings = json.loads(self._podman("container", "inspect", container_id))[0]["NetworkSettings"]
        networks = [settings, *(settings.get("Networks") or {}).values()]
        return next((network["IPAddress"] for network in networks if network.get("IPAddress")), None)

    def _podman(self, *arguments: str, timeout: float = 120) -> bytes:
        return run(*self.options.command, *arguments, timeout=timeout)


def _maker(listed: dict) -> str:
    """The mark of the agent that made the container, if one did."""
    return (listed["Labels"] or {}).get(OWNER_LABEL, "")


def _guest_id(listed: dict) -> UUID:
    return UUID(listed["Labels"][GUEST_LABEL]) if _maker(listed) else adopted_containers.guest_id(listed)
