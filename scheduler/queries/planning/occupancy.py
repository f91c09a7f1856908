"""Who is on which host: the guests that a plan may move, and the consumers that stand in its way."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from typing_extensions import TypedDict

from scheduler.db.chunks import chunked
from scheduler.engine.planning.relocation import Guest
from scheduler.engine.planning.resumable import Resumable
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Claim, Consumer, Move, Project, Provider, Request, Status
from scheduler.models.requests import STARTING
from scheduler.queries import lookup
from scheduler.queries.accounting import snapshots
from scheduler.queries.moves import movability
from scheduler.queries.scheduling import forks
from scheduler.queries.workloads import demands

HOSTS_AT_ONCE = 20
JUST_ARRIVED = "It arrived just now."


class Blocker(TypedDict):
    id: str
    name: str
    project: str
    host: str
    kind: str
    """`request`, `external` or `move`."""
    reason: str
    temporary: bool
    """It should pass by itself, so a drain waits for it."""


@dataclass
class Occupants:
    guests: list[Guest] = field(default_factory=list)
    blockers: list[Blocker] = field(default_factory=list)


class Occupancy:
    """Reads hosts when asked, so rows may be newer than its snapshot. It leaves out what would not add up there."""

    def __init__(self, snapshot: Snapshot | None = None) -> None:
        self.snapshot = forks.for_weighing(snapshot or snapshots.current())
        self._movable: dict[str, list[Guest]] = {}

    def movable_on(self, host_id: str) -> list[Guest]:
        if host_id not in self._movable:
            self._movable[host_id] = self._read([host_id], lost=False).guests
        return self._movable[host_id]

    def of(self, host_ids: Sequence[str], *, lost: bool = False) -> Resumable[Occupants]:
        """With `lost` the hosts count as off, and their guests are to be evacuated."""
        found = Occupants()
        for index, some in enumerate(chunked(host_ids, HOSTS_AT_ONCE)):
            more = self._read(some, lost)
            found.guests += more.guests
            found.blockers += more.blockers
            yield min((index + 1) * HOSTS_AT_ONCE / len(host_ids), 1)
        return found

    def blocker(self, guest: Guest, reason: str, *, temporary: bool = False) -> Blocker:
        host = self.snapshot.topology.provider(guest.move_spec.host).name
        named = {"id": guest.id, "name": guest.name, "project": guest.project}
        return Blocker(**named, host=host, kind="request", reason=reason, temporary=temporary)  # type: ignore[typeddict-item]

    def _read(self, host_ids: Sequence[str], lost: bool) -> Occupants:
        with snapshots.one_state():
            rows = Request.objects.filter(host_id__in=host_ids).select_related(*demands.RELATED).order_by("sequence")
            rows = rows.exclude(status=Status.REQUESTED_DELETE) if lost else rows
            requests = list(rows.prefetch_related("host"))
            moving, found = movability.move_specs(requests, evacuate=lost), Occupants(blockers=self._others(host_ids))
            reasons = [_why_no_evacuation(each) if lost else movability.why_not(each) for each in requests]
        members: Counter[tuple[str, str]] = Counter()
        for request, move_spec, reason in zip(requests, moving, reasons, strict=True):
            guest, group = Guest(str(request.id), request.name, request.project.name, move_spec), move_spec.demand.group
            known = self.snapshot.topology.slots.keys() >= move_spec.allocation.keys()
            if group:
                members[group, move_spec.host] += 1
                known &= members[group, move_spec.host] <= self.snapshot.members.get(group, {}).get(move_spec.host, 0)
            if reason or not known:
                passing = not reason or (bool(request.move_id) if lost else is_in_transit(request))
                found.blockers.append(self.blocker(guest, reason or JUST_ARRIVED, temporary=passing))
            else:
                found.guests.append(guest)
        return found

    def _others(self, host_ids: Sequence[str]) -> list[Blocker]:
        held = Claim.objects.filter(provider__root_id__in=host_ids).exclude(consumer__kind=Consumer.Kind.REQUEST)
        rows = held.values_list("consumer_id", "consumer__kind", "consumer__project", "provider__root__name")
        found = list(rows.order_by("consumer_id").distinct())
        ids = list({lookup.as_uuid(project) for _, _, project, _ in found} - {None})
        ours = {id: row.name for id, row in Project.objects.only("name").in_bulk(ids).items()}
        moves = (id for id, kind, _, _ in found if kind == Consumer.Kind.MOVE)
        moving = {id: name for some in chunked(moves) for id, name in _requests_of(some)}
        return [
            Blocker(
                id=str(id),
                name=moving.get(id, str(id)),
                project=ours.get(lookup.as_uuid(project), project),
                host=host,
                kind=kind,
                reason="A move that is not finished holds room here."
                if kind == Consumer.Kind.MOVE
                else "It is an unknown guest, which an admin must adopt or remove."
                if kind == Consumer.Kind.UNKNOWN
                else "It belongs to another service, which must move it.",
                temporary=kind == Consumer.Kind.MOVE,
            )
            for id, kind, project, host in found
        ]


def _requests_of(move_ids: Sequence[UUID]) -> list[tuple[UUID, str]]:
    return list(Move.objects.filter(id__in=move_ids).values_list("id", "request__name"))


def called(blocker: Blocker) -> str:
    """A Placement client's consumer has an id and no name."""
    return f"Placement consumer {blocker['id'][:8]}" if blocker["kind"] == Consumer.Kind.EXTERNAL else blocker["name"]


def _why_no_evacuation(request: Request) -> str | None:
    reason = movability.why_not(request, "evacuate")
    return None if reason == movability.STILL_UP else reason


def is_in_transit(request: Request) -> bool:
    """Whether it cannot move just now for a cause that passes by itself."""
    if request.move_id or request.status == Status.REQUESTED_DELETE:
        return True
    return request.status in STARTING and request.host is not None and request.host.state == Provider.State.UP


def consumers_on(host_ids: Collection[str]) -> set[str]:
    found: set[str] = set()
    for some in chunked(host_ids):
        found.update(map(str, Claim.objects.filter(provider__root_id__in=some).values_list("consumer_id", flat=True)))
        found.update(map(str, Consumer.objects.filter(host_id__in=some).values_list("id", flat=True)))
    return found


def digest(host_ids: Collection[str]) -> str:
    """Changes when a consumer comes to or leaves these hosts, or a request on them changes."""
    revisions = (
        Request.objects.filter(host_id__in=some).values_list("revision", flat=True) for some in chunked(host_ids)
    )
    state = sorted(consumers_on(host_ids)), sorted(each for some in revisions for each in some)
    return hashlib.blake2b(repr(state).encode(), digest_size=16).hexdigest()
