"""What a stored request asks of the engine."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import orjson

from scheduler.engine import specs
from scheduler.engine.demand import Demand
from scheduler.engine.metadata import TRAIT_PREFIX
from scheduler.engine.specs import Specs
from scheduler.models import Flavor, Image, Project, Request
from scheduler.queries.accounting import records

RELATED = ("project", "flavor", "image")
"""Select these with the requests that `demand` is given."""


@lru_cache(maxsize=4096)
def _parsed(encoded: bytes) -> Specs:
    return specs.parse(*orjson.loads(encoded))


def parse(resources: Mapping[str, int], extra_specs: Mapping[str, str]) -> Specs:
    return _parsed(orjson.dumps([resources, extra_specs], option=orjson.OPT_SORT_KEYS))


def image_traits(image: Image | None) -> dict[str, str]:
    properties = image.properties if image else {}
    return {key: value for key, value in properties.items() if key.startswith(TRAIT_PREFIX)}


def effective_specs(request: Request) -> dict[str, str]:
    return {**request.flavor_specs, **request.extra_specs}


def specs_of(request: Request) -> Specs:
    resources = {**request.flavor_resources, **request.own_resources}
    return parse(resources, {**image_traits(request.image), **effective_specs(request)})


def has_image(request: Request) -> bool:
    if request.kind == Request.Kind.CONTAINER:
        return "image" in request.boot
    return bool(request.image and request.image.url and request.image.sha256)


def demand(request: Request) -> Demand:
    project, image, parsed = request.project, request.image, specs_of(request)
    entitled = (
        parsed if request.by_admin else parse(request.flavor_resources, image_traits(image) | request.flavor_specs)
    )
    flavor_name = request.flavor.name if request.flavor else request.flavor_name
    named_hosts = request.candidate_hosts if request.scheduled_at is None else None
    return Demand(
        specs=parsed,
        kind=request.kind,
        zone=request.zone,
        group=str(request.group_id) if request.group_id else None,
        project=_names(project),
        flavor=frozenset([str(request.flavor_id), flavor_name] if flavor_name else []),
        image=frozenset([str(image.id), image.name] if image else []),
        image_properties=tuple(sorted(image.properties.items() - image_traits(image).items())) if image else (),
        has_image=has_image(request),
        confined=project.confined,
        entitled_traits=entitled.required_traits,
        candidate_hosts=None if named_hosts is None else frozenset(named_hosts),
        failed_hosts=frozenset(request.failed_hosts),
        until=records.moment(request.expires_at) if request.expires_at else None,
        lease=str(request.lease_id) if request.lease_id else None,
        placed=bool(request.lease_id and request.host_id),
    )


def of_flavor(flavor: Flavor, *, zone: str | None = None, project: Project | None = None) -> Demand:
    """A plain VM of the flavor; by default from a project that no host is kept for."""
    parsed = parse(flavor.resources, flavor.extra_specs)
    names = frozenset([str(flavor.id), flavor.name])
    plain = Demand(parsed, zone=zone, flavor=names, entitled_traits=parsed.required_traits)
    return replace(plain, project=_names(project), confined=project.confined) if project else plain


def _names(project: Project) -> frozenset[str]:
    return frozenset([str(project.id), project.id.hex, project.name])


def shape(request: Request) -> str:
    """Must cover every field that `demand` reads for a hard rule. The members of an atomic batch share one.

    Of the expiry it says only whether there is one: the scheduler tries those that expire sooner apart.
    """
    if request.batch:
        return request.batch.hex
    fields = [
        *("image" in request.boot, request.lease_id, request.expires_at is None),
        *(request.project_id, request.kind, request.zone, request.group_id, request.image_id, request.by_admin),
        *(request.flavor_id, request.flavor_name, request.flavor_resources, request.flavor_specs),
        *(request.own_resources, request.extra_specs, request.scheduled_at is None and request.candidate_hosts),
    ]
    return hashlib.blake2b(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS), digest_size=16).hexdigest()
