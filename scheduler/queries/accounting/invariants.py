"""Checks the stored data against the ledger's invariants, from the tables alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, Sum

from scheduler.engine import metadata as keys
from scheduler.engine.records import BUSY, GUESTS, NODE_CLASSES, PART_TYPE
from scheduler.engine.snapshot import Snapshot
from scheduler.models import (
    Claim,
    Consumer,
    Event,
    Hold,
    Inventory,
    Move,
    Project,
    Provider,
    Request,
    Status,
    UnknownGuest,
    Volume,
)
from scheduler.models.moves import OPEN
from scheduler.models.requests import TO_BE_PLACED
from scheduler.queries.accounting import quotas, snapshots
from scheduler.queries.fleet import hardware_invariants
from scheduler.queries.leases import lease_invariants
from scheduler.queries.moves import movability, moves
from scheduler.queries.networks import network_invariants
from scheduler.queries.storage import storage_invariants
from scheduler.queries.teams import approval_invariants
from scheduler.queries.usage import usage_invariants

Check = Callable[[Snapshot], Iterator[str]]
CHECKS: list[Check] = []
_TOPICS = (
    *(lease_invariants, network_invariants, storage_invariants, hardware_invariants),
    *(approval_invariants, usage_invariants),
)


def check(function: Check) -> Check:
    CHECKS.append(function)
    return function


def breaches() -> list[str]:
    with snapshots.one_state():
        snapshot = snapshots.load()
        return [
            breach
            for checks in (CHECKS, *(topic.CHECKS for topic in _TOPICS))
            for each in checks
            for breach in each(snapshot)
        ]


@check
def claims_stay_within_capacity(snapshot: Snapshot) -> Iterator[str]:
    shrunk = Inventory.objects.filter(used_when_shrunk__gt=0).values_list(
        "provider_id", "resource_class", "used_when_shrunk"
    )
    tolerated = {(str(provider_id), name): used for provider_id, name, used in shrunk}
    for name in sorted(set(snapshot.counters()) - {GUESTS, BUSY}):
        for slot in (snapshot.unclaimed(name) < 0).nonzero()[0].tolist():
            provider, used = snapshot.topology.at(slot), int(snapshot.used(name)[slot])
            inventory = snapshot.topology.inventory(provider, name)
            if inventory is None:
                yield f"{provider.name} has claims on {name}, of which it has no inventory."
            elif used > tolerated.get((provider.id, name), 0):
                yield f"{provider.name} is over-allocated: {used} {name} claimed, capacity {inventory.capacity}."


@check
def hosts_have_one_zone(snapshot: Snapshot) -> Iterator[str]:
    topology = snapshot.topology
    for host in topology.providers:
        if host and host.is_host and len(zones := topology.zones(host)) > 1:
            yield f"Host {host.name} is in zones {' and '.join(zones)}."
    pinned = Request.objects.exclude(host=None).exclude(zone=None)
    for name, zone, host_id in pinned.values_list("name", "zone", "host_id").iterator():
        if zone not in topology.zones(topology.provider(str(host_id))):
            yield f"Request {name} asked for {keys.ZONE} {zone}, and its host is not there."


@check
def trees_are_sound(snapshot: Snapshot) -> Iterator[str]:
    wrong_root = Q(parent=None) & ~Q(root_id=F("id")) | Q(parent__isnull=False) & ~Q(root_id=F("parent__root_id"))
    for name in Provider.objects.filter(wrong_root).values_list("name", flat=True):
        yield f"Provider {name} names the wrong root."


@check
def claims_follow_their_owners(snapshot: Snapshot) -> Iterator[str]:
    for consumer in Consumer.objects.exclude(Exists(Claim.objects.filter(consumer=OuterRef("pk")))):
        yield f"Consumer {consumer.id} holds no claim."
    owner = Request.objects.filter(id=OuterRef("pk"), host_id=OuterRef("host_id"))
    for consumer in Consumer.objects.filter(kind=Consumer.Kind.REQUEST).exclude(Exists(owner)):
        yield f"Consumer {consumer.id} holds claims for a request that is not on that host."
    unknown = Consumer.objects.filter(kind=Consumer.Kind.UNKNOWN).exclude(id__in=UnknownGuest.objects.values("id"))
    for consumer in unknown:
        yield f"Consumer {consumer.id} holds claims for an unknown guest that is not listed."
    empty = Request.objects.filter(host=None).exclude(status__in=[*TO_BE_PLACED, Status.ERROR, Status.DELETED])
    holding = Request.objects.exclude(host=None)
    for request in empty.union(holding.exclude(Exists(Consumer.objects.filter(id=OuterRef("pk"))))):
        yield f"Request {request.name} is {request.status} and holds no claim."
    for request in holding.filter(status__in=[*TO_BE_PLACED, Status.DELETED]):
        yield f"Request {request.name} is {request.status} and still has a host."


@check
def requests_hold_what_they_asked_for(snapshot: Snapshot) -> Iterator[str]:
    held: dict[UUID, dict[str, int]] = defaultdict(dict)
    counted_again = Q(resource_class__in=NODE_CLASSES, provider__facts__has_key=PART_TYPE)
    claims = Claim.objects.filter(consumer__kind=Consumer.Kind.REQUEST).exclude(counted_again)
    ours = claims.values_list("consumer_id", "resource_class")
    for consumer_id, name, amount in ours.annotate(Sum("amount")).iterator():
        held[consumer_id][name] = amount
    for id, name, wanted in Request.objects.exclude(host=None).values_list("id", "name", "resources").iterator():
        if id in held and held[id] != wanted:
            yield f"Request {name} holds {held[id]} and asked for {wanted}."


@check
def moves_hold_both_ends(snapshot: Snapshot) -> Iterator[str]:
    under_way = Move.objects.filter(status__in=OPEN)
    for consumer in Consumer.objects.filter(kind=Consumer.Kind.MOVE).exclude(id__in=under_way.values("id")):
        yield f"Consumer {consumer.id} holds claims for a move that is not open."
    for request in Request.objects.exclude(move_id=None).exclude(move_id__in=under_way.values("id")):
        yield f"Request {request.name} waits for a move that is not open."
    held = movability.allocations([id for ids in under_way.values_list("id", "request_id") for id in ids])
    for move in under_way.select_related("request"):
        request = move.request
        if (request.move_id, request.host_id, held[request.id]) != (move.id, move.here_id, move.here["allocation"]):
            yield f"Request {request.name} is not at the end of its move that the move records."
        if held[move.id] != moves.allocation_of(move):
            yield f"The move of {request.name} does not hold what it should on {move.there['host']}."
        if request.zone and request.zone not in snapshot.topology.zones(snapshot.topology.provider(str(move.there_id))):
            yield f"Request {request.name} asked for {keys.ZONE} {request.zone}, and an end of its move is not there."


@check
def projects_stay_within_quota(snapshot: Snapshot) -> Iterator[str]:
    use: dict[UUID, quotas.Use] = defaultdict(dict)
    counted = ("project_id", "status", "host_id", "resources", "lease_id", "off_leased_hosts")
    for request in Request.objects.exclude(status=Status.DELETED).only(*counted).iterator():
        use[request.project_id] = quotas.added(use[request.project_id], quotas.of_request(request))
    for move in Move.objects.filter(status__in=OPEN).select_related("request"):
        use[move.request.project_id] = quotas.added(use[move.request.project_id], quotas.of_move(move))
    for volume in Volume.objects.iterator():
        if volume.project_id:
            use[volume.project_id] = quotas.added(use[volume.project_id], quotas.of_volume(volume))
    for project in Project.objects.all():
        parts = quotas.added(use[project.id], {quotas.BOOKED: quotas.booked(project.id)})
        held = quotas.total(parts, project)
        if (project.used, project.use) != (held, parts):
            yield f"Project {project.name} records {project.used} as used, but holds {held}."
        for name, limit in project.quota.items():
            if held.get(name, 0) > max(limit, project.used_when_lowered.get(name, 0)):
                yield f"Project {project.name} is past its quota: it holds {held[name]} {name}, and may hold {limit}."


@check
def holds_are_for_waiting_requests(snapshot: Snapshot) -> Iterator[str]:
    for hold in Hold.objects.exclude(request__status=Status.WAITING).select_related("request"):
        yield f"Room is held for request {hold.request.name}, which is {hold.request.status}."
    awaited = Hold.objects.filter(preempting=True).values("request_id")
    for victim in Request.objects.exclude(preempted_for=None).exclude(preempted_for__in=awaited):
        yield f"Request {victim.name} is being preempted for a request that is not waiting for its room."


@check
def no_event_is_ahead_of_the_ledger(snapshot: Snapshot) -> Iterator[str]:
    revision = snapshots.head().revision
    if ahead := Event.objects.filter(revision__gt=revision).count():
        yield f"{ahead} events are ahead of the ledger's revision, {revision}."
