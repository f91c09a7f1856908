"""Every event that Moorage emits, and its data. The schema and the table in docs/events.md are made from these."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar
from uuid import UUID

from typing_extensions import TypedDict

from scheduler.redaction import Private


class Identified(TypedDict):
    id: UUID


class Named(Identified):
    name: str


class RequestData(Named):
    project: str
    status: str
    host: Private[str]
    attempt: int
    reason: Private[str]


class PreemptionData(RequestData):
    preempt_at: datetime


class ExpiryData(RequestData):
    expires_at: datetime


class ApprovalData(Named):
    project: str
    kind: str
    status: str


class MemberData(Named):
    user: str
    role: str | None


class ExitData(RequestData):
    exit_code: int | None


class CrashData(RequestData):
    restart_at: datetime
    restarts: int


class FailoverData(Named):
    host_id: UUID | None
    status: str
    reason: str


class FencingTestData(Named):
    error: str | None


class MoveData(Identified):
    request: str
    request_id: UUID
    kind: str
    status: str
    leg: int
    source: Private[str]
    destination: Private[str]
    reason: Private[str]


class LeaseData(Named):
    project: str
    status: str
    start: datetime
    end: datetime
    degraded: bool
    reason: Private[str]


class VolumeData(Named):
    status: str
    size_gb: int
    pool: str
    request_id: UUID | None
    reason: Private[str]


class CoverageData(Named):
    covered: int
    uncovered: int


class WipeData(Named):
    wipe: int


class LoadData(Named):
    level: float


class UnknownGuestData(Named):
    host: str


class ReviewData(Identified):
    cause: str
    reason: str


class PlanStatusData(Named):
    status: str
    reason: str | None


class PlanHostData(PlanStatusData):
    host: str
    host_id: UUID


class ProgressData(Named):
    progress: float


class StudyData(ProgressData):
    status: str


Data = TypeVar("Data", bound=Identified)


@dataclass(frozen=True)
class EventType(Generic[Data]):
    """Its events have the key NOUN/ID."""

    noun: str
    name: str
    data: type[Data]
    meaning: str


TYPES: dict[tuple[str, str], EventType] = {}


def _declare(noun: str, name: str, data: type[Data], meaning: str) -> EventType[Data]:
    TYPES[noun, name] = declared = EventType(noun, name, data, meaning)
    return declared


REQUEST_CREATED = _declare("request", "created", RequestData, "It entered the queue, or awaits approval")
REQUEST_UPDATED = _declare("request", "updated", RequestData, "It was edited")
REQUEST_STATUS = _declare("request", "status", RequestData, "Its status or its reason changed")
REQUEST_MOVE = _declare("request", "move", RequestData, "Its move took a step")
REQUEST_POWER = _declare("request", "power", RequestData, "Its host was asked to start, stop or reboot it")
REQUEST_GUEST = _declare("request", "guest", RequestData, "Its host reported an address, or a power action's end")
REQUEST_REBUILD = _declare("request", "rebuild", RequestData, "Its host was asked to rebuild it from an image")
REQUEST_REBUILT = _declare("request", "rebuilt", RequestData, "Its host has rebuilt it")
REQUEST_CONSOLE = _declare("request", "console", RequestData, "Someone opened its interactive console")
REQUEST_EXITED = _declare("request", "exited", ExitData, "Its guest ended by itself")
REQUEST_CRASHED = _declare("request", "crashed", CrashData, "Its `ha` guest went off unasked, and will be started")
REQUEST_HOLD = _declare("request", "hold", RequestData, "The room that is held for it changed")
REQUEST_PREEMPTING = _declare("request", "preempting", PreemptionData, "It will be stopped for a higher priority")
REQUEST_SPARED = _declare("request", "spared", RequestData, "It will not be preempted after all")
REQUEST_LEASE_ENDING = _declare("request", "lease_ending", RequestData, "Its lease ends soon")
REQUEST_EXPIRING = _declare("request", "expiring", ExpiryData, "It expires soon")

APPROVAL_ASKED = _declare("approval", "asked", ApprovalData, "Something waits for a manager or an admin")
APPROVAL_CLOSED = _declare("approval", "closed", ApprovalData, "It was approved, rejected or withdrawn")
PROJECT_MEMBER = _declare("project", "member", MemberData, "Someone joined or left it, or has another role")

MOVE_CREATED = _declare("move", "created", MoveData, "It began")
MOVE_STATUS = _declare("move", "status", MoveData, "It took a step")

LEASE_CREATED = _declare("lease", "created", LeaseData, "It was accepted, or awaits approval")
LEASE_UPDATED = _declare("lease", "updated", LeaseData, "It was edited")
LEASE_STARTED = _declare("lease", "started", LeaseData, "Its start came")
LEASE_ENDING = _declare("lease", "ending", LeaseData, "It ends soon")
LEASE_ENDED = _declare("lease", "ended", LeaseData, "Its end came")
LEASE_CANCELLED = _declare("lease", "cancelled", LeaseData, "It was cancelled")
LEASE_RELOCATED = _declare("lease", "relocated", LeaseData, "Some of its room is on other hosts")
LEASE_DEGRADED = _declare("lease", "degraded", LeaseData, "Some of its room cannot be given")
LEASE_RESTORED = _declare("lease", "restored", LeaseData, "All of its room can be given again")

HOST_ENROLLED = _declare("host", "enrolled", Named, "An agent took it on")
HOST_DOWN = _declare("host", "down", Named, "Its agent has fallen silent")
HOST_REVOKED = _declare("host", "revoked", Named, "Its agent's credential was revoked")
HOST_SYNC = _declare("host", "sync", Named, "Its agent has news from a review, or of an overlay's hosts")
HOST_HOT = _declare("host", "hot", LoadData, "Its measured load has passed its limit")
HOST_COOLED = _declare("host", "cooled", LoadData, "Its measured load is well under its limit again")
HOST_CLAIMED = _declare("host", "claimed", Named, "A Placement client's claims on it changed")
HOST_COVERAGE = _declare("host", "coverage", CoverageData, "One of its `ha` guests was found covered, or not")
HOST_CLEANING = _declare("host", "cleaning", WipeData, "The machine needs a wipe")
HOST_CLEAN_FAILED = _declare("host", "clean_failed", WipeData, "The wipe failed")
HOST_WITHHELD = _declare("host", "withheld", WipeData, "The provisioning tool does not offer the machine")
HOST_READY = _declare("host", "ready", WipeData, "The machine is on offer")
HOST_FENCING = _declare("host", "fencing", Named, "Its fencing method was set or removed, or is to be tested")
HOST_FENCING_TESTED = _declare("host", "fencing_tested", FencingTestData, "A test was asked for, or has a new result")
HOST_QUARANTINED = _declare("host", "quarantined", Named, "It kept going down, and was disabled")
POOL_CLAIMED = _declare("provider", "claimed", Named, "A Placement client's claims on a shared pool changed")

POOL_MOUNTS = _declare("pool", "mounts", Named, "A host has gained or lost its mount")
VOLUME_CREATED = _declare("volume", "created", VolumeData, "It was created, or found in its pool")
VOLUME_UPDATED = _declare("volume", "updated", VolumeData, "It was edited, or its status or reason changed")
VOLUME_DELETED = _declare("volume", "deleted", VolumeData, "Its room is free")

UNKNOWN_GUEST_FOUND = _declare("unknown_guest", "found", UnknownGuestData, "A host has it, and the ledger does not")
UNKNOWN_GUEST_UPDATED = _declare("unknown_guest", "updated", UnknownGuestData, "Its state or its size changed")
UNKNOWN_GUEST_REMOVING = _declare("unknown_guest", "removing", UnknownGuestData, "Its host was asked to delete it")
UNKNOWN_GUEST_GONE = _declare("unknown_guest", "gone", UnknownGuestData, "It was adopted, or its host has it no more")

REVIEW_OPENED = _declare("review", "opened", ReviewData, "A rollback or a jump of the clock was noticed")
REVIEW_UPDATED = _declare("review", "updated", ReviewData, "A held order was let through or dropped")
REVIEW_FINISHED = _declare("review", "finished", ReviewData, "An admin finished it")

FAILOVER_STATUS = _declare("failover", "status", FailoverData, "It opened, or took a step")

PLAN_STATUS = _declare("plan", "status", PlanStatusData, "Its status or one of its steps changed")
PLAN_HOST = _declare("plan", "host", PlanHostData, "A host took another step of a rolling maintenance")
PLAN_HANDED_OVER = _declare("plan", "handed_over", PlanHostData, "A host is empty, and may be worked on")
PLAN_PLANNING = _declare("plan", "planning", ProgressData, "A worker is working out its steps")
STUDY_STATUS = _declare("study", "status", StudyData, "Its status or progress changed")
STUDY_DELETED = _declare("study", "deleted", Named, "It was deleted")

USER_ACCESS = _declare("user", "access", Identified, "What the user may see may have changed")

# `Write.announce` picks among these.
for _noun in (
    *("host", "provider", "pool", "aggregate", "flavor", "image", "pci-alias"),
    *("project", "group", "network", "user", "ssh-key", "webhook"),
):
    for _verb in ("created", "updated", "deleted"):
        _declare(_noun, _verb, Named, f"It was {_verb}")
for _noun in ("token", "join_token"):
    _declare(_noun, "created", Named, "It was created")
    _declare(_noun, "deleted", Named, "It was revoked")


def data_types() -> list[type]:
    """Those with the most fields first, so that a client which takes the first that matches gets the right one."""
    return sorted({each.data for each in TYPES.values()}, key=lambda data: (-len(data.__annotations__), data.__name__))


def markdown_table() -> str:
    lines = ["| Key | Type | When | Data |", "|---|---|---|---|"]
    for each in sorted(TYPES.values(), key=lambda each: each.noun):
        fields = ", ".join(f"`{name}`" for name in each.data.__annotations__)
        lines.append(f"| `{each.noun}/ID` | `{each.name}` | {each.meaning} | {fields} |")
    return "\n".join(lines)
