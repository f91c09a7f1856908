"""What a stored request asks of the engine."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from operator import attrgetter

import orjson
from django.utils import timezone

from scheduler import request_options
from scheduler.agent.protocol import ADOPT
from scheduler.engine import caches, nova_specs, specs
from scheduler.engine.demand import Demand, Need
from scheduler.engine.metadata import TRAIT_PREFIX
from scheduler.engine.specs import Specs
from scheduler.models import Flavor, Image, Project, Request
from scheduler.queries.accounting import records
from scheduler.queries.networks import wiring
from scheduler.queries.storage import disks
from scheduler.queries.workloads import firmware
from scheduler.queries.workloads.implied_specs import ALIASES, IMAGE, Aliases

_ADOPTED = frozenset([Need(ADOPT, "take an adopted guest")])
RELATED = ("project", "flavor", "image")
"""Select these with the requests that `demand` is given."""


# Every other column is part of a shape. One too many there costs only time, and one too few would strand requests.
_NOT_IN_SHAPE = {
    *("id", "name", "created_at", "sequence", "owner", "owner_id", "boot", "expires_at", "batch", "shape", "counted"),
    *("status", "status_at", "scheduled_at", "attempt", "failed_hosts", "last_report", "revision"),
    *("queued_at", "runs_until", "preempted_for", "preempt_at", "exited_at", "exit_code"),
    *("rebuild", "adopted", "delete_disks", "metadata", "compute_labels"),
    *("reason", "tenant_reason", *(option.name for option in request_options.ALL if not option.affects_placement)),
}
_shape_columns = attrgetter(*(each.attname for each in Request._meta.fields if each.attname not in _NOT_IN_SHAPE))
# A demand may read these, although they are not wholly in the shape.
_beyond_shape = attrgetter("batch", "adopted", "failed_hosts", "ends_at")


@caches.cached(16 * caches.MEGABYTE)
def _parsed(encoded: bytes) -> Specs:
    resources, own, extra_specs, literal = orjson.loads(encoded)
    if literal:
        return nova_specs.parse_literally(resources | own, extra_specs)
    return nova_specs.parse(resources, own, extra_specs)


def parse(
    resources: Mapping[str, int],
    extra_specs: Mapping[str, str],
    own: Mapping[str, int] | None = None,
    *,
    literal: bool = False,
) -> Specs:
    """A flavor's amounts and specs, and the amounts that a request lays over them."""
    return _parsed(orjson.dumps([resources, own or {}, extra_specs, literal], option=orjson.OPT_SORT_KEYS))


def image_traits(image: Image | None) -> dict[str, str]:
    properties = image.properties if image else {}
    return {key: value for key, value in properties.items() if key.startswith(TRAIT_PREFIX)}


def effective_specs(request: Request) -> dict[str, str]:
    return {**request.flavor_specs, **request.extra_specs}


def specs_of(request: Request) -> Specs:
    return _parse_as(request, _all_specs(request))


def inert_specs(request: Request) -> set[str]:
    """It parses no more than it must, since a bulk write describes its requests under the lock."""
    given = _all_specs(request)
    inert = set(filter(specs.is_inert, given))
    if doubtful := {key for key in inert if key.startswith(nova_specs.TRANSLATED_SCOPES)}:
        bearing = {key: value for key, value in given.items() if key in doubtful or specs.sized_class(key)}
        return inert - doubtful | set(_parse_as(request, bearing).inert)
    return inert


def _all_specs(request: Request) -> dict[str, str]:
    extra_specs = {**image_traits(request.image), **effective_specs(request)}
    for implied in request.implied_specs.values():
        extra_specs |= implied
    return extra_specs


def _parse_as(request: Request, extra_specs: Mapping[str, str]) -> Specs:
    return parse(request.flavor_resources, extra_specs, wiring.own_resources(request), literal=request.literal_specs)


def specs_of_flavor(flavor: Flavor, aliases: Aliases | None = None) -> Specs:
    return parse(flavor.resources, flavor.extra_specs | (aliases or Aliases()).specs_if_known(flavor.extra_specs))


def granted_specs(request: Request) -> dict[str, str]:
    """Those that an admin chose: the flavor's, with what they and the image's properties imply."""
    implied, own_alias = request.implied_specs, nova_specs.PCI_ALIAS not in request.flavor_specs
    return request.flavor_specs | implied.get(IMAGE, {}) | ({} if own_alias else implied.get(ALIASES, {}))


def size_key(request: Request) -> bytes:
    """Equal for requests for which `specs_of` gives the same."""
    parts = [request.flavor_resources, wiring.own_resources(request), request.flavor_specs, request.extra_specs]
    parts.append(request.implied_specs)
    return hashlib.blake2b(orjson.dumps([*parts, image_traits(request.image), request.literal_specs])).digest()


def has_image(request: Request) -> bool:
    if request.kind == Request.Kind.CONTAINER:
        return "image" in request.boot
    return bool(request.image and request.image.url and request.image.sha256)


def end_if_placed(request: Request, now: datetime | None = None) -> datetime | None:
    if request.host_id or not request.max_runtime:
        return request.ends_at
    time_up = (now or timezone.now()) + timedelta(seconds=request.max_runtime)
    return min(time_up, request.expires_at or time_up)


def demand(request: Request, now: datetime | None = None) -> Demand:
    """`now` is when a pending request would be placed."""
    project, image, parsed = request.project, request.image, specs_of(request)
    granted = image_traits(image) | granted_specs(request)
    entitled = parsed if request.by_admin else parse(request.flavor_resources, granted, literal=request.literal_specs)
    flavor_name = request.flavor.name if request.flavor else request.flavor_name
    named_hosts = request.candidate_hosts if request.scheduled_at is None else None
    found = Demand(
        specs=parsed,
        kind=request.kind,
        zone=request.zone,
        group=str(request.group_id) if request.group_id else None,
        project=_names(project),
        flavor=frozenset([str(request.flavor_id), flavor_name] if flavor_name else []),
        image=frozenset([str(image.id), image.name] if image else []),
        image_properties=tuple(sorted(image.properties.items() - image_traits(image).items())) if image else (),
        has_image=has_image(request),
        needs=firmware.needs(request).union(wiring.needs(request), _ADOPTED if request.adopted else ()),
        wiring=wiring.of(request),
        confined=project.confined,
        entitled_traits=entitled.required_traits,
        candidate_hosts=None if named_hosts is None else frozenset(named_hosts),
        failed_hosts=frozenset(request.failed_hosts),
        until=records.moment(end) if (end := end_if_placed(request, now)) else None,
        lease=str(request.lease_id) if request.lease_id else None,
        placed=bool(request.lease_id and request.host_id),
    )
    return disks.with_pools(found, request) if request.root_pool_id or request.volume_pools else found


class ByShape:
    """`demand` for the many pending requests of one pass. It is worked out once for those that have only a shape."""

    def __init__(self, now: datetime) -> None:
        self._now, self._known = now, dict[str, Demand]()

    def of(self, request: Request) -> Demand:
        if any(_beyond_shape(request)):
            return demand(request, self._now)
        # Not the stored shape, since a preview may have changed its copy of the row.
        if (key := shape(request)) not in self._known:
            self._known[key] = demand(request, self._now)
        return self._known[key]


def of_flavor(flavor: Flavor, *, zone: str | None = None, project: Project | None = None) -> Demand:
    """A plain VM of the flavor; by default from a project that no host is kept for."""
    parsed = specs_of_flavor(flavor)
    names = frozenset([str(flavor.id), flavor.name])
    plain = Demand(parsed, zone=zone, flavor=names, entitled_traits=parsed.required_traits)
    return replace(plain, project=_names(project), confined=project.confined) if project else plain


def _names(project: Project) -> frozenset[str]:
    return frozenset([str(project.id), project.id.hex, project.name])


def shape(request: Request) -> str:
    """Equal for requests that would fit the same hosts. The members of an atomic batch share one.

    Of the expiry it says only whether there is one: the scheduler tries those that expire sooner apart.
    """
    if request.batch:
        return request.batch.hex
    in_part = "image" in request.boot, request.expires_at is None, request.scheduled_at is None
    encoded = orjson.dumps([in_part, _shape_columns(request)], option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(encoded, digest_size=16).hexdigest()
