from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import F, QuerySet
from typing_extensions import TypedDict

from scheduler import redaction, request_options
from scheduler.actors import Actor
from scheduler.db import loading, prepared
from scheduler.engine.explanation import Explanation
from scheduler.engine.hardware import profiles
from scheduler.engine.rules import drivers
from scheduler.errors import NotFound
from scheduler.models import Claim, Decision, Guest, Provider, Request, Status
from scheduler.queries import lookup
from scheduler.queries.filters import (
    HoldsAllFilter,
    NamedFilters,
    ReferenceFilter,
    StrictBooleanFilter,
    WholeNumberFilter,
    referring,
)
from scheduler.queries.fleet.guest_hardware import DeviceView, device_view
from scheduler.queries.networks import interfaces, wiring
from scheduler.queries.networks.interfaces import AskedNetwork, InterfaceView
from scheduler.queries.scheduling import outlook
from scheduler.queries.scheduling.outlook import QueueView
from scheduler.queries.storage import disks
from scheduler.queries.workloads import demands, guests
from scheduler.redaction import Private, redacted

_RELATED = (*demands.RELATED, "group", "lease", "host")
_CLAIM = ("id", "consumer_id", "provider__name", "provider__facts", "resource_class", "amount")
_CLAIMS_OF = loading.Lookup(lambda: Claim.objects.values_list(*_CLAIM), "consumer_id")


class HeldAmount(TypedDict):
    provider: Private[str]
    resource_class: str
    amount: int


OptionsView = TypedDict("OptionsView", request_options.DESCRIBED_TYPES)  # type: ignore[misc]


class RequestView(OptionsView):
    id: UUID
    name: str
    project: str
    owner: str
    metadata: dict[str, str]
    kind: str
    flavor: str | None
    resources: dict[str, int]
    extra_specs: dict[str, str]
    effective_specs: dict[str, str]
    """The flavor's specs with the request's laid over them."""
    specs_without_effect: list[str]
    """Those that neither placement nor its driver heeds."""
    zone: str | None
    group: str | None
    image: str | None
    ssh_keys: list[str]
    user_data: str | None
    """With `command` and `environment`, null for readers and operators, since they often hold secrets."""
    command: list[str] | None
    environment: dict[str, str] | None
    networks: list[str | AskedNetwork]
    interfaces: list[InterfaceView]
    """One for each of its networks, from its placement until its guest is gone."""
    address: str | None
    """That of its first interface, or else the one that its host has seen."""
    power_action: str | None
    """What the host has been asked to do, until it has done it."""
    rebuilding: bool
    """It is DEPLOYING in place of the guest that it had."""
    adopted: bool
    """Moorage did not make its guest."""
    root_pool: str | None
    volumes: list[str]
    lease: str | None
    expires_at: datetime | None
    candidate_hosts: Private[list[str]]
    status: str
    host: Private[str]
    host_down: bool
    """Its status is then only the last that the host reported."""
    notice: str | None
    """Why its status may be out of date, or will not move on by itself."""
    attempt: int
    claims: list[HeldAmount]
    """During a move, those at both ends."""
    devices: list[DeviceView]
    """Those that its host hands to the guest. During a move, those where the guest is."""
    move: UUID | None
    """Its open move."""
    reason: Private[str]
    queue: QueueView | None
    """Null unless it is WAITING."""
    runs_until: datetime | None
    """When its `max_runtime` is up."""
    preempt_at: datetime | None
    """When it is stopped for a request of higher priority."""
    exited_at: datetime | None
    """When its host reported that the guest had ended by itself. `console/` has its last output."""
    exit_code: int | None
    """Null while it runs, after a stop that was asked for, and when unknown, as for a VM."""
    revision: int
    created_at: datetime
    status_at: datetime


class Filters(NamedFilters):
    status = django_filters.MultipleChoiceFilter(choices=Status.choices, distinct=False)
    kind = django_filters.ChoiceFilter(choices=Request.Kind.choices)
    project = ReferenceFilter()
    flavor = ReferenceFilter()
    group = ReferenceFilter()
    image = ReferenceFilter()
    lease = ReferenceFilter()
    network = wiring.NetworkFilter(label="Network")
    root_pool = ReferenceFilter()
    zone = django_filters.CharFilter()
    owner = django_filters.CharFilter()
    attempt = WholeNumberFilter()
    created_at = django_filters.IsoDateTimeFilter(label="Created at, which those of one call share")

    @classmethod
    def get_filters(cls) -> dict[str, django_filters.Filter]:
        kinds = {
            bool: StrictBooleanFilter,
            int: WholeNumberFilter,
            str: django_filters.CharFilter,
            list: HoldsAllFilter,
        }
        options = {each.name: kinds[each.kind](each.name, label=each.label) for each in request_options.ALL}
        return super().get_filters() | options


class FleetFilters(Filters):
    host = ReferenceFilter()


def filters_for(actor: Actor) -> type[Filters]:
    """Filtering by host would let a tenant test guesses at host names."""
    return FleetFilters if actor.sees_hosts else Filters


def visible(actor: Actor) -> QuerySet[Request]:
    requests = Request.objects.select_related(*_RELATED)
    if actor.host_id:
        return requests.filter(host_id=actor.host_id)
    return requests if actor.sees_fleet else requests.filter(project_id__in=list(actor.projects))


def with_related(requests: Sequence[Request]) -> list[Request]:
    """For rows that were read without the joins that make `visible` slow."""
    return loading.with_related(requests, _RELATED)


def live(requests: QuerySet[Request]) -> QuerySet[Request]:
    return requests.exclude(status=Status.DELETED)


def live_by_id(actor: Actor, ids: Sequence[UUID]) -> list[Request]:
    """For a few rows."""
    found = [request for id in ids if (request := prepared.with_id(Request, id)) and request.status != Status.DELETED]
    return with_related([request for request in found if actor.sees_fleet or request.project_id in actor.projects])


def find(actor: Actor, reference: str, project: str | None = None, *, or_deleted: bool = False) -> Request:
    """A name means the request that has not ended, or with `or_deleted` the last that had it."""
    requests = visible(actor).filter(referring("project", project)) if project else visible(actor)
    try:
        return lookup.find(requests, reference, "request", named=live(requests))
    except NotFound:
        if (
            or_deleted
            and "\x00" not in reference
            and (last := requests.filter(name=reference).order_by("sequence").last())
        ):
            return last
        raise


def _claims(requests: Sequence[Request]) -> tuple[dict[UUID, list[HeldAmount]], dict[UUID, list[DeviceView]]]:
    owners = {id: request.id for request in requests if request.host_id for id in (request.id, request.move_id) if id}
    amounts: Counter[tuple[UUID, str, str]] = Counter()
    devices = defaultdict(list)
    unmanaged = {each.id for each in requests if each.host and each.host.state == Provider.State.UNMANAGED}
    for _, consumer_id, provider, facts, name, amount in sorted(_CLAIMS_OF(owners)):
        if device := device_view(provider, facts, name, amount, unmanaged=consumer_id in unmanaged):
            devices[consumer_id].append(device)
        amounts[owners[consumer_id], provider, name] += amount
    claims = defaultdict(list)
    for (owner, provider, name), amount in amounts.items():
        claims[owner].append(HeldAmount(provider=provider, resource_class=name, amount=amount))
    return claims, devices


def specs_without_effect(request: Request) -> list[str]:
    if not (given := demands.effective_specs(request)):
        return []
    unheeded = demands.inert_specs(request)
    if request.kind != Request.Kind.VM:
        unheeded |= profiles.TOPOLOGY_KEYS
    if request.host and request.host.facts.get(drivers.driver_fact(request.kind)) == "simulated":
        unheeded -= {"simulated:exit_after", "simulated:exit_code", "simulated:cpu_percent", "simulated:memory_percent"}
    return sorted(unheeded.intersection(given))


@redacted
def describe(actor: Actor, requests: Sequence[Request]) -> list[RequestView]:
    (claims, devices), places = _claims(requests), outlook.describe(requests)
    named = {host_id for request in requests for host_id in request.candidate_hosts or ()}
    names = {str(id): host.name for id, host in Provider.objects.only("name").in_bulk(named).items()} if named else {}
    asked, given = interfaces.asked(requests), interfaces.describe(requests)
    doubts = disks.notices(requests) | guests.doubts(requests)
    root_pools, volumes = disks.root_pool_names(requests), disks.volume_names(requests)
    reported = {guest.pk: guest for guest in loading.with_ids(Guest, (each.id for each in requests if each.host_id))}
    return [
        RequestView(
            **request_options.values_of(request),  # type: ignore[typeddict-item]
            id=request.id,
            name=request.name,
            project=request.project.name,
            owner=request.owner,
            metadata=request.metadata,
            kind=request.kind,
            flavor=request.flavor_name,
            resources=request.resources,
            extra_specs=request.extra_specs,
            effective_specs=demands.effective_specs(request),
            specs_without_effect=specs_without_effect(request),
            zone=request.zone,
            group=request.group.name if request.group else None,
            image=request.image.name if request.image else request.boot.get("image"),
            ssh_keys=request.boot.get("ssh_keys", []),
            user_data=guests.secret(actor, request, "user_data", ""),
            command=guests.secret(actor, request, "command", []),
            environment=guests.secret(actor, request, "environment", {}),
            networks=asked.get(request.id, []),
            interfaces=given.get(request.id, []),
            address=guests.address(given.get(request.id), reported.get(request.id)),
            power_action=guests.pending_action(request, reported.get(request.id)),
            root_pool=root_pools.get(request.root_pool_id),
            volumes=volumes[request.id],
            lease=request.lease.name if request.lease else None,
            rebuilding=bool(request.rebuild),
            adopted=request.adopted,
            expires_at=request.expires_at,
            candidate_hosts=[names.get(id, id) for id in request.candidate_hosts] if request.candidate_hosts else None,
            status=request.status,
            host=request.host.name if request.host else None,
            host_down=guests.is_on_a_down_host(request),
            notice=doubts.get(request.id) or guests.notice(request),
            attempt=request.attempt,
            claims=claims[request.id],
            devices=devices[request.id],
            move=request.move_id,
            reason=redaction.reason(request.reason, request.tenant_reason),
            queue=places.get(request.id),
            runs_until=request.runs_until,
            preempt_at=request.preempt_at,
            exited_at=request.exited_at,
            exit_code=request.exit_code,
            revision=request.revision,
            created_at=request.created_at,
            status_at=request.status_at,
        )
        for request in requests
    ]


@redacted
def explanation(actor: Actor, request: Request) -> Explanation:
    arrived = request.moves.filter(arrived=True).exclude(source=F("destination"))
    unconfirmed = arrived.filter(id=request.move_id).first() if request.move_id else None
    decision = unconfirmed or Decision.objects.filter(request=request).first()
    if decision is None:
        advice = " yet. Ask again in a moment" if request.status == Status.REQUESTED_NEW else ""
        advice = ", which was adopted where it ran" if request.adopted else advice
        raise NotFound(f"The scheduler has made no decision on {request.name}{advice}.", code="not_decided")
    return redaction.with_reason(decision.explanation, request.tenant_reason)
