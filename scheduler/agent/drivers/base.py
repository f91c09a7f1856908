"""The driver interface. Methods block and run in threads: several guests at once, but one change per guest."""

import math
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from uuid import UUID

from scheduler.agent.drivers.terminals import Terminal
from scheduler.agent.hardware.messages import Hardware
from scheduler.agent.load.counters import Counters
from scheduler.agent.protocol import Action, Assignment, Exit, Holding, HostReport

CONTAINERS_CANNOT: dict[Action, str] = {
    "migrate": "A container cannot migrate. Make a new request instead.",
    "resize": "A container cannot be resized. Make a new request instead.",
}


class DriverError(Exception):
    """The message is a sentence for admins, and may name the host or its files."""


class BadGuest(DriverError):
    """The request itself is at fault, so its owner reads the message too."""


class Undecided(Exception):
    """The outcome is not known yet. Nothing is reported, and the agent looks again later."""


class Cancelled(Undecided):
    """The guest is not wanted any more, so the fetch of its image was given up."""


unwanted: ContextVar[threading.Event | None] = ContextVar("unwanted", default=None)
"""Of the step that this thread is taking."""
CHECK_SECONDS = 0.2


def give_up_if_unwanted() -> None:
    if (event := unwanted.get()) and event.is_set():
        raise Cancelled("Its image is not needed any more.")


@dataclass(frozen=True)
class GuestState:
    """A guest as it really is. `console_mark` changes whenever its console log does."""

    running: bool
    address: str | None = None
    console_mark: int = 0
    trouble: str = ""
    """Why it is not running, if no one stopped it."""


class Connector(Protocol):
    """Gives a container its interfaces and published ports, which last only as long as its process."""

    def is_wired(self, guest: UUID) -> bool: ...

    def connect(self, guest: UUID, process: int) -> None: ...


class Driver(ABC):
    """A driver marks the guests that it creates or adopts with `owner`, and changes no other."""

    def __init__(self, owner: UUID, folder: Path) -> None:
        self.owner = owner
        self.folder = folder
        self.connector: Connector | None = None

    @abstractmethod
    def describe(self) -> HostReport:
        """The host's inventory, traits and facts, and what this driver can do there."""

    @abstractmethod
    def observe(self) -> dict[UUID, GuestState]:
        """Every guest of ours. Raises when it cannot tell, since a guest left out is taken to be gone."""

    @abstractmethod
    def create(self, assignment: Assignment) -> None:
        """Build the guest, powered off."""

    @abstractmethod
    def start(self, guest: UUID) -> None:
        """Does nothing to a guest that is running."""

    @abstractmethod
    def stop(self, guest: UUID) -> None:
        """Ask the guest to shut down, and cut its power if it takes too long."""

    @abstractmethod
    def delete(self, guest: UUID) -> None:
        """Remove whatever exists of the guest, half-built or whole."""

    @abstractmethod
    def console(self, guest: UUID) -> bytes:
        """The end of the guest's console log."""

    def open_terminal(self, guest: UUID) -> Terminal:
        """For a driver with the feature `console`. It may be called while the guest is being changed."""
        raise DriverError("This host has no interactive console.")

    def counters(self) -> dict[UUID, Counters]:
        """The running totals of our guests that run. It may be called while they are being changed."""
        return {}

    def process_of(self, guest: UUID) -> int | None:
        """The first process of a container that runs."""
        return None

    def exit_of(self, guest: UUID) -> Exit | None:
        """How a guest that is off came to its end. None without evidence that it ran and shut itself down."""
        return None

    def seconds_to_next_change(self) -> float:
        """For a driver that knows when `observe` will have news."""
        return math.inf

    def must_fetch(self, assignment: Assignment) -> bool:
        """Whether `create` would first have to get the image from elsewhere."""
        return False

    def fetch(self, assignment: Assignment) -> None:
        """Get and check all that `create` needs from elsewhere, and leave the guest that is there alone."""
        raise DriverError("This host cannot rebuild a guest.")

    def foreign_guests(self) -> list[Holding]:
        """Those that carry no agent's mark."""
        return []

    def adopt(self, guest: UUID) -> None:
        """Mark a foreign guest as ours, without disturbing it. `delete` spares the disks that it came with."""
        raise DriverError("This host cannot take over a guest.")

    def delete_adopted_disks(self, guest: UUID) -> None:  # noqa: B027
        """Comes just before `delete`, and spares what another guest uses."""

    def reboot(self, guest: UUID) -> None:
        self.stop(guest)
        self.start(guest)

    def resize(self, guest: UUID, resources: Mapping[str, int]) -> None:
        """Leaves the guest on or off as it was, and at its old size on failure."""
        raise DriverError("This host cannot resize a guest.")

    def refit(self, guest: UUID, resources: Mapping[str, int], hardware: Hardware | None) -> None:
        """Resize it, and give it this hardware in place of what it has. A driver that reports parts overrides it."""
        self.resize(guest, resources)

    def expect(self, assignment: Assignment) -> dict[str, str]:
        """Make room for a guest from another host, and return what that host's `send` needs to know."""
        raise DriverError("This host cannot receive a guest.")

    def send(self, guest: UUID, handover: Mapping[str, str]) -> None:
        """Move the guest away. Raises `DriverError` only when it is certainly still here, as it was."""
        raise DriverError("This host cannot send a guest.")

    def settle(self, guest: UUID) -> None:  # noqa: B027
        """Finish the arrival of an expected guest, once `observe` shows it."""


def run(*command: str | Path, timeout: float = 120, cancellable: bool = False) -> bytes:
    """The output of a program, or a `DriverError` with its last complaint."""
    program, deadline = Path(command[0]).name, time.monotonic() + timeout
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except FileNotFoundError:
        raise DriverError(f"{program} is not installed on the host.") from None
    with process:
        try:
            while (done := _output_within(process, CHECK_SECONDS)) is None:
                if cancellable:
                    give_up_if_unwanted()
                if time.monotonic() > deadline:
                    raise DriverError(f"{program} did not finish within {timeout:g} seconds.")
        finally:
            # It may first clear away what it has half written.
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()
    output, errors = done
    if process.returncode:
        complaint = errors.decode(errors="replace").strip().splitlines() or [f"exit status {process.returncode}"]
        raise DriverError(f"{program} failed: {complaint[-1]}")
    return output


def _output_within(process: "subprocess.Popen[bytes]", seconds: float) -> tuple[bytes, bytes] | None:
    try:
        return process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        return None


def require_host_staying_up() -> None:
    """A host that shuts down asks its guests to end, and that looks just like their own exit."""
    with suppress(FileNotFoundError, subprocess.TimeoutExpired):
        state = subprocess.run(["systemctl", "is-system-running"], capture_output=True, timeout=30, check=False)
        if state.stdout.strip() == b"stopping":
            raise Undecided("The host is shutting down.")


def tail(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - size))
            return file.read(size)
    except FileNotFoundError:
        return b""


def change_mark(path: Path) -> int:
    """A number that changes when a log file does, and is 0 while it is empty."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return 0
    return status.st_size and status.st_mtime_ns + status.st_size
