"""The checks that every lease passes, whether it is created, edited or only asked about."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import Field

from scheduler.actions.workloads.admission import Admission, RequestChange, SizeInput
from scheduler.actors import Actor
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Amount, Name, Reference, Time
from scheduler.models import Lease, Request
from scheduler.queries.accounting import projects
from scheduler.queries.fleet import machines
from scheduler.queries.leases import leases
from scheduler.quota_names import LEASE_HOURS

MAX_COUNT = 1000
MAX_LENGTH = timedelta(days=3660)
# A start this little in the past is kept as given, since the caller meant now.
CLOCK_SKEW = timedelta(minutes=5)
SIZE_INPUTS = frozenset(SizeInput.model_fields)


class LeaseChange(SizeInput):
    name: Name = ""
    start: Time | None = None
    """Null, or a time that is past, means now."""
    end: Time | None = None
    count: Annotated[Amount, Field(ge=1, le=MAX_COUNT)] = 1
    whole_hosts: bool = False
    """Reserve hosts rather than instances. A flavor or resources then give the least that each must have."""
    kind: Literal["vm", "container", "baremetal"] = "vm"
    """By default `baremetal` where only machines have what it asks for, and otherwise `vm`."""
    image: Reference | None = None
    """Needed only to reach hosts that are kept for an image."""


class NewLease(LeaseChange):
    """With no name, one is made up."""

    end: Time
    project: Reference | None = None


def new(actor: Actor, snapshot: Snapshot, now: datetime, data: NewLease) -> Lease:
    lease = Lease(project=projects.chosen(actor, data.project), owner=actor.name, created_at=now, start=now)
    apply(actor, snapshot, now, lease, data)
    lease.name = lease.name or f"lease-{lease.id.hex[:8]}"
    return lease


def apply(actor: Actor, snapshot: Snapshot, now: datetime, lease: Lease, data: LeaseChange) -> None:
    data.copy_to(lease, "name", "count", "whole_hosts")
    _window(lease, data, now)
    if lease._state.adding or data.model_fields_set & {"whole_hosts", *SIZE_INPUTS}:
        _size(Admission(actor, snapshot, now, needs_size=not lease.whole_hosts), lease, data)


def length(lease: Lease) -> timedelta:
    return lease.end - max(lease.start, lease.created_at)


def check_length(lease: Lease) -> None:
    hours = lease.project.quota.get(LEASE_HOURS)
    if hours is not None and length(lease).total_seconds() > hours * 3600:
        message = f"Project {lease.project.name} would pass its quota. A lease may last at most {hours:,} hours."
        raise Conflict(message, code="quota_exceeded", field=f"quota.{LEASE_HOURS}")


def _window(lease: Lease, data: LeaseChange, now: datetime) -> None:
    if data.gives("end") and data.end is None:
        raise Invalid("A lease needs an end.", field="end")
    end = data.end or lease.end
    if end <= (data.start or (now if data.gives("start") else lease.start)) and end > now:
        raise Invalid("end must be after start.", field="end")
    if data.gives("end") and end <= now:
        raise Invalid("end is in the past.", field="end")
    if data.gives("start") and data.start != lease.start:
        if lease.status == Lease.Status.ACTIVE:
            raise Conflict(
                f"Lease {lease.name} has started, so its start is fixed.", code="lease_started", field="start"
            )
        lease.start = data.start if data.start and data.start >= now - CLOCK_SKEW else now
    lease.end = end
    if lease.end - lease.start > MAX_LENGTH:
        raise Invalid("A lease may last at most ten years.", field="end")


def _size(admission: Admission, lease: Lease, data: LeaseChange) -> None:
    instance, given = leases.instance(lease), data.model_dump(include=set(SIZE_INPUTS), exclude_unset=True)
    instance._state.adding = lease._state.adding
    admission.apply(instance, RequestChange.model_validate({"resources": lease.own_resources} | given))
    if (
        lease._state.adding
        and not data.gives("kind")
        and machines.only_machines_have(admission.snapshot, instance.resources)
    ):
        instance.kind = Request.Kind.BAREMETAL
    lease.copy_size_from(instance)


def size_of(lease: Lease) -> dict[str, Any]:
    return {
        "whole_hosts": lease.whole_hosts,
        "kind": str(lease.kind),
        "flavor": lease.flavor_name,
        "resources": lease.resources,
        "extra_specs": {**lease.flavor_specs, **lease.extra_specs},
        "zone": lease.zone,
        "image": lease.image.name if lease.image else None,
    }
