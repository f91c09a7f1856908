"""What an agent keeps on disk: who it is, and which guests it made."""

import fcntl
import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Generic, Literal, TypeVar
from uuid import UUID, uuid4

from pydantic import BaseModel, ValidationError

from scheduler.agent.hardware.messages import Hardware
from scheduler.agent.protocol import CREDENTIAL_PREFIX, Exit, Interface

log = logging.getLogger(__name__)
Item = TypeVar("Item", bound=BaseModel)


class CannotRun(Exception):
    """Waiting will not help: an operator must do what the message says."""


class Identity(BaseModel):
    """`owner` marks this agent's guests. `host` is set once the server has accepted the credential."""

    owner: UUID
    credential: str
    machine: str = ""
    host: UUID | None = None
    # An agent that enrolled before it could do this goes on as it was, since its admin has reserved their room.
    reports_foreign_guests: bool = False


class Failure(BaseModel):
    reason: str
    for_tenant: bool


class Record(BaseModel):
    """Saved before a guest is made and removed after it is gone, so that a crash leaves nothing unaccounted for."""

    kind: str
    attempt: int
    phase: Literal["building", "expected", "ready"]
    resources: dict[str, int] = {}
    hardware: Hardware | None = None
    # Set while its hardware is being changed, and so may be neither the old nor the new.
    refitting: bool = False
    # These four let the server tell what the guest is, should its ledger have lost the request.
    name: str = ""
    project: str = ""
    planned_resources: dict[str, int] = {}
    planned_hardware: Hardware | None = None
    move: UUID | None = None
    leg: int = 0
    handover: dict[str, str] | None = None
    sending: tuple[UUID, int] | None = None
    failed_leg: tuple[UUID, int, str] | None = None
    # The boot of the host in which the guest was last known to run; empty when it was stopped on purpose.
    running_in: str = ""
    power_done: int = 0
    # Set from when the guest was found to have ended by itself until it is started or stopped.
    ended: Exit | None = None
    # Why `attempt` left the guest as it was.
    failed_rebuild: Failure | None = None
    adopted: bool = False
    interfaces: list[Interface] = []
    ports: list[str] = []
    root_pool_path: str = ""
    # Those that the guest was last found to have.
    volumes: list[UUID] = []


class RecordStore(Generic[Item]):
    """One small JSON file per guest, read once and then served from memory."""

    def __init__(self, folder: Path, model: type[Item], durable: bool = True) -> None:
        self.folder = folder
        self.durable = durable
        self._items: dict[UUID, Item] = {}
        for path in folder.glob("*.json"):
            try:
                self._items[UUID(path.stem)] = model.model_validate_json(path.read_bytes())
            except ValueError:
                log.warning("Ignoring %s, which is damaged.", path)

    def all(self) -> dict[UUID, Item]:
        return self._items.copy()

    def get(self, guest: UUID) -> Item | None:
        return self._items.get(guest)

    def put(self, guest: UUID, item: Item) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        save(self.folder / f"{guest}.json", item, self.durable)
        self._items[guest] = item

    def remove(self, guest: UUID) -> None:
        (self.folder / f"{guest}.json").unlink(missing_ok=True)
        self._items.pop(guest, None)


def new_credential() -> str:
    return CREDENTIAL_PREFIX + secrets.token_urlsafe(32)


def load_identity(folder: Path, durable: bool = True) -> Identity:
    """The identity in this folder, made on first use."""
    path = folder / "identity.json"
    if not path.exists():
        folder.mkdir(mode=0o711, parents=True, exist_ok=True)
        made = Identity(owner=uuid4(), credential=new_credential(), machine=_machine_id(), reports_foreign_guests=True)
        save(path, made, durable)
    try:
        identity = Identity.model_validate_json(path.read_bytes())
    except ValidationError:
        raise CannotRun(f"{path} is damaged. Restore it, or remove it and enrol again with a join token.") from None
    if identity.machine and identity.machine != _machine_id():
        raise CannotRun(
            f"{folder} was made on another machine, and two machines must not act as one host. If this machine is a "
            f'clone, empty the folder. If it replaces the other, set "machine" to "" in {path.name}.'
        )
    return identity


def save(path: Path, item: BaseModel, durable: bool = True) -> None:
    """Readable by the agent's user alone, and whole or not at all."""
    draft = path.with_suffix(".draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        file.write(item.model_dump_json())
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o711, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotRun(f"Another agent is already using {folder}.") from None
        yield


@cache
def boot_id() -> str:
    return _first_line("/proc/sys/kernel/random/boot_id") or "unknown"


@cache
def _machine_id() -> str:
    return _first_line("/etc/machine-id")


def _first_line(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
