"""The messages between an agent and the server. Unknown fields are ignored, so either side can be upgraded first."""

import re
import unicodedata
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, IPvAnyAddress, IPvAnyInterface, StringConstraints

from scheduler.agent.hardware.messages import MAX_PARTS, Hardware, Part
from scheduler.ports import Ports

CONSOLE_CHARACTERS = 64 * 1024
CONSOLE_FRAME_BYTES = 64 * 1024
REASON_CHARACTERS = 1000
MOST_FOREIGN_GUESTS = 1000
MAX_INTERFACES = 8
MOST_LISTED = 10_000
CREDENTIAL_PREFIX = "moorage_host_"
JOIN_PREFIX = "moorage_join_"
HEARTBEAT_FRAME = '{"type":"heartbeat"}'
REBUILD, ADOPT, DISK_LIMIT = "rebuild", "adopt", "disk_limit"
"""Features of drivers."""

_NO_NUL = r"^[^\x00]*$"
Label = Annotated[str, StringConstraints(min_length=1, max_length=255, pattern=_NO_NUL)]
Reason = Annotated[str, StringConstraints(max_length=REASON_CHARACTERS, pattern=_NO_NUL)]
Feature = Annotated[str, StringConstraints(pattern=r"^[a-z0-9_]{1,32}$")]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Handover = Annotated[dict[Label, Reason], Field(max_length=20)]

Kind = Literal["vm", "container"]
PowerAction = Literal["start", "stop", "reboot"]
Action = Literal[PowerAction, "resize", "migrate", "shrink_disk"]
Role = Literal["send", "receive", "resize", "rebuild", "hold", "drop"]
Step = Literal["prepared", "sent", "arrived", "cleared", "failed"]

_WORD = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE_REFERENCE = re.compile(
    rf"(?:[A-Za-z0-9][A-Za-z0-9.-]*(?::\d+)?/)?{_WORD}(?:/{_WORD})*(?::\w[\w.-]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?",
    re.ASCII,
)
# To Podman, `dir:x` names a folder on the host rather than the tag x of an image called dir.
_TRANSPORTS = {
    *("containers-storage", "dir", "docker-archive", "docker-daemon"),
    *("oci", "oci-archive", "ostree", "sif", "tarball"),
}


class Ability(BaseModel):
    """What a host can do with one kind of guest. `cannot` gives the reason for each action that it lacks."""

    driver: Label
    actions: list[Action] = Field(max_length=20)
    cannot: dict[Action, Reason] = {}
    needs_image: bool = False
    """It starts real guests, so each needs an image, and amounts of VCPU and MEMORY_MB."""
    features: list[Feature] = Field(default=[], max_length=50)
    """What it can give a guest beyond CPUs, memory and a disk. A guest that needs more is not placed there."""
    no_disk_limit: Reason = ""
    """Why a container can write more than its DISK_GB."""


class Supply(BaseModel):
    """`reserved` is a first suggestion: once the inventory exists, an admin's figure stands."""

    total: Annotated[Count, Field(ge=1)]
    reserved: Count = 0


class HostReport(BaseModel):
    inventory: dict[Label, Supply] = Field(default={}, max_length=100)
    traits: list[Label] = Field(default=[], max_length=1000)
    facts: dict[Label, Label] = Field(default={}, max_length=200)
    abilities: dict[Kind, Ability] = {}
    reports_foreign_guests: bool = False
    parts: list[Part] = Field(default=[], max_length=MAX_PARTS)


class Enrolment(BaseModel):
    """The agent makes its own credential and saves it first, so a lost reply costs only a repeat."""

    name: Label
    credential: Annotated[str, StringConstraints(pattern=rf"^{CREDENTIAL_PREFIX}[A-Za-z0-9_-]{{43}}$")]
    report: HostReport
    adopt: bool = False


class Welcome(BaseModel):
    host: UUID
    name: str
    heartbeat_seconds: float


class Image(BaseModel):
    url: str
    sha256: str = ""


class Container(BaseModel):
    image: str
    command: list[str] = []
    environment: dict[str, str] = {}


def check_container(container: Container) -> None:
    """Run by the server on the way in, and again by the host, whose files are at stake."""
    image = container.image
    if not _IMAGE_REFERENCE.fullmatch(image) or (":" in image and image.partition(":")[0] in _TRANSPORTS):
        raise ValueError(f"{image!r} is not an image reference such as docker.io/library/nginx:1.27.")
    for name in container.environment:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", name):
            raise ValueError(f"{name!r} cannot be the name of an environment variable.")
    if any("\0" in text for text in (*container.command, *container.environment.values())):
        raise ValueError("A command or environment cannot hold a NUL character.")


def check_bridge(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}", name):
        raise ValueError("Must be the name of a Linux bridge: up to 15 letters, digits, dots, dashes and underscores")
    if re.fullmatch(r"mr[bgx][0-9a-f]{6,12}", name):
        raise ValueError("Is a name that agents use for links of their own")
    return name


class Interface(BaseModel):
    """A guest's place on a network, which has either a `bridge` of the host's or the `vni` of an overlay."""

    network: UUID
    address: IPvAnyInterface
    mac: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{2}(:[0-9a-f]{2}){5}$")]
    gateway: IPvAnyAddress | None = None
    dns: list[IPvAnyAddress] = Field(default=[], max_length=3)
    mtu: Count | None = None
    bridge: Annotated[str, AfterValidator(check_bridge)] | None = None
    vni: Annotated[int, Field(ge=1, lt=2**24)] | None = None


Interfaces = Annotated[list[Interface], Field(max_length=MAX_INTERFACES)]


class Power(BaseModel):
    action: PowerAction
    serial: int


class Rebuild(BaseModel):
    start: bool


class Exit(BaseModel):
    """A guest's own end. A VM has no code."""

    code: int | None = None


class Leg(BaseModel):
    """One host's part in taking a guest somewhere. A revert is a further leg of the same move."""

    move: UUID
    number: int
    role: Role
    handover: Handover | None = None
    cold: bool = False
    """The guest travels switched off, and is given the other end's hardware before it starts again."""


class Pool(BaseModel):
    id: UUID
    name: str
    path: str
    directory: str = ""
    """What every host must find at the path. Empty until the first has looked."""


class Mount(BaseModel):
    """What a host finds at a pool's path."""

    path: Reason
    directory: Reason = ""
    problem: Reason = ""


class PooledDisk(BaseModel):
    """A root disk has the id of its guest."""

    id: UUID
    pool: Pool
    size_gb: int
    made: bool = False
    """Its file has existed, so a missing one is a fault."""
    replace: bool = False
    """A rebuild gives the root disk a new image."""


class Volume(PooledDisk):
    status: str
    held: bool = False
    """A review holds the order that its status stands for."""

    @property
    def is_ordered(self) -> bool:
        return self.status != "ATTACHED" and not self.held


def volume_serial(volume: UUID) -> str:
    """A virtio disk's serial has 20 characters."""
    return volume.hex[:20]


class Removal(BaseModel):
    """A volume whose file is to go. One with `root_of` was that guest's root disk."""

    id: UUID
    root_of: UUID | None = None


class PoolWork(BaseModel):
    pool: Pool
    reported: Mount | None = None
    """What the server last heard from this host."""
    may_mark: bool = False
    wants_listing: bool = False
    removals: list[Removal] = []


Sizes = Annotated[dict[UUID, Annotated[Count, Field(ge=1)]], Field(max_length=MOST_LISTED)]


class Listing(BaseModel):
    """The disks in a pool's directory, in GB."""

    volumes: Sizes
    roots: Sizes


class DiskProblem(BaseModel):
    reason: Reason
    for_tenant: bool


class PoolReport(BaseModel):
    mount: Mount
    removed: list[UUID] = Field(default=[], max_length=1000)
    problems: dict[UUID, DiskProblem] = Field(default={}, max_length=1000)
    listing: Listing | None = None


class VolumesReport(BaseModel):
    attempt: Count
    attached: dict[UUID, Count] = Field(max_length=100)
    """Every volume that the guest has, with its size in GB, or 0 if that is not known."""
    problems: dict[UUID, DiskProblem] = Field(default={}, max_length=100)


class Assignment(BaseModel):
    """A request as its host sees it."""

    id: UUID
    name: str
    project: str = ""
    kind: str = "vm"
    status: str
    attempt: int
    resources: dict[str, int]
    extra_specs: dict[str, str] = {}
    hardware: Hardware | None = None
    image: Image | None = None
    uefi: bool = False
    ssh_keys: list[str] = []
    user_data: str = ""
    container: Container | None = None
    address: str | None = None
    interfaces: Interfaces = []
    """With none, the guest gets its host's default network."""
    ports: Ports = []
    power: Power | None = None
    leg: Leg | None = None
    rebuild: Rebuild | None = None
    """With DEPLOYING: this attempt replaces the guest that the host has."""
    adopted: bool = False
    """Moorage did not make the guest. Its host takes it over, if it has not yet."""
    delete_disks: bool = False
    may_restart: bool = True
    """False while another host may be running the guest. One that stopped with its host then stays off."""
    on_exit: str | None = None
    """None from a server that takes no report of an exit."""
    root_disk: PooledDisk | None = None
    volumes: list[Volume] = []
    may_change_volumes: bool = False
    """False during a move, and from a server that has no volumes."""

    @property
    def volumes_at_start(self) -> list[Volume]:
        """Those that a guest which is built now gets."""
        return [
            each
            for each in self.volumes
            if each.status != "DETACHING" and not (each.held and each.status == "ATTACHING")
        ]

    @property
    def pooled_disks(self) -> list[PooledDisk]:
        return [*filter(None, [self.root_disk]), *self.volumes_at_start]

    @property
    def hostname(self) -> str:
        """The request's name as one DNS label."""
        plain = unicodedata.normalize("NFKD", self.name).encode("ascii", "ignore").decode().lower()
        return re.sub("[^a-z0-9]+", "-", plain).strip("-")[:63].rstrip("-") or f"guest-{self.id.hex[:8]}"


class Foreign(BaseModel):
    """What an admin should know of a guest that no agent made."""

    disks: list[Reason] = Field(default=[], max_length=100)
    """Its disks or volumes, as its host names them."""
    estimated: list[Label] = Field(default=[], max_length=10)
    """The classes in which it has no limit, so that its amount is a guess."""
    notes: list[Reason] = Field(default=[], max_length=10)
    obstacle: Reason = ""
    """Why it cannot be taken over."""


class Holding(BaseModel):
    """A guest that the agent has, with the move that brought it, if any. Older agents send no more than that."""

    id: UUID
    attempt: Count
    move: UUID | None = None
    name: Label | None = None
    project: Label | None = None
    kind: Kind | None = None
    resources: dict[Label, Annotated[Count, Field(ge=1)]] = Field(default={}, max_length=256)
    state: Literal["running", "stopped", "incomplete"] | None = None
    """An incomplete guest is half built, has not arrived, or has left. None when the driver cannot tell."""
    interfaces: Interfaces = []
    ports: Ports = []
    hardware: Hardware | None = None
    adopted: bool = False
    foreign: Foreign | None = None
    root_pool_path: Label | None = None


class Milestone(BaseModel):
    """A point in the ledger's history. An agent hands back the latest, and a ledger that lacks it was rolled back."""

    revision: int = Field(ge=0, lt=2**63)
    time: AwareDatetime | None = None


class Holdings(BaseModel):
    guests: list[Holding] = Field(default=[], max_length=10_000)
    unrecorded: list[UUID] = Field(default=[], max_length=10_000)
    """Guests that carry the agent's mark, but of which it has lost the record."""
    foreign: list[Holding] = Field(default=[], max_length=MOST_FOREIGN_GUESTS)
    """Guests that carry no agent's mark."""
    last_seen: Milestone | None = None

    def by_id(self) -> dict[UUID, Holding]:
        """An unrecorded guest has the attempt 0."""
        return {id: Holding(id=id, attempt=0) for id in self.unrecorded} | {each.id: each for each in self.guests}


class ConsoleCall(BaseModel):
    """Someone waits for a guest's console, which the agent brings to /ws/agent/consoles/ID/."""

    id: UUID
    guest: UUID
    kind: str
    project: str


class ConsoleNotice(BaseModel):
    """A text frame on a console's socket: `ack` either way, `resize` to the agent, and `ready`, `failed` or `ended`."""

    type: Label
    cols: int = Field(default=80, ge=1, le=2000)
    rows: int = Field(default=24, ge=1, le=2000)
    simulated: bool = False
    reason: Reason = ""


class Work(BaseModel):
    """`stale` names the guests to remove. One that the server is in doubt about is in neither list."""

    revision: int
    milestone: Milestone | None = None
    assignments: list[Assignment]
    stale: list[UUID] = []
    consoles: list[ConsoleCall] = []
    overlay_peers: dict[int, list[IPvAnyAddress]] = {}
    """VNI → the other hosts on that overlay. One that is left out keeps the peers that it has."""
    pools: list[PoolWork] = []
    foreign_to_remove: list[UUID] = []
    with_disks: list[UUID] = []
    """Those of either list whose removal takes the disks that Moorage did not make, too."""


class GuestReport(BaseModel):
    """Only the fields that are sent change."""

    attempt: Count
    address: IPvAnyAddress | None = None
    console: Annotated[str, StringConstraints(max_length=CONSOLE_CHARACTERS, pattern=_NO_NUL)] | None = None
    power_done: Count | None = None
    power_error: Reason = ""


class LegReport(BaseModel):
    number: Count
    step: Step
    handover: Handover | None = None
    reason: Reason = ""
