"""The checks that every request passes, whether it is created, edited, imported or only explained."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import uuid4

from django.utils import timezone
from pydantic import Field

from scheduler import request_options
from scheduler.actions.catalog import resource_names
from scheduler.actions.networks import admission as networks
from scheduler.actions.storage import request_disks
from scheduler.actions.workloads import boot, restrictions
from scheduler.actors import Actor
from scheduler.engine import columns, specs, units
from scheduler.engine.records import DISK
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict, Forbidden, Invalid, NotFound
from scheduler.inputs import Amounts, Input, Name, Pairs, Reference, Time, empty
from scheduler.models import Image, Lease, Provider, Request
from scheduler.models.leases import LIVE
from scheduler.queries import lookup
from scheduler.queries.accounting import projects
from scheduler.queries.catalog import flavors
from scheduler.queries.leases import leases
from scheduler.queries.teams import lifetimes
from scheduler.queries.workloads import demands, implied_specs


class SizeInput(Input):
    kind: Literal["vm", "container", "baremetal"] = "vm"
    flavor: Reference | None = None
    resources: Amounts = empty(dict)
    extra_specs: Pairs = empty(dict)
    zone: Name | None = None
    image: Reference | None = None
    """For a container, also any image reference, such as docker.io/library/nginx:1.27."""


class RequestChange(
    SizeInput, boot.BootInput, networks.NetworksInput, request_disks.DisksInput, request_options.RequestOptions
):
    name: Name = ""
    metadata: Pairs = empty(dict)
    """Your own keys and values. They bear on nothing, and replace those that it had."""
    group: Reference | None = None
    lease: Reference | None = None
    """With no size of its own, a new request takes the lease's."""
    expires_at: Time | None = None
    """The project's `max_lifetime`, if it has one, is the default and the ceiling."""
    candidate_hosts: Annotated[list[Reference], Field(min_length=1, max_length=10_000)] | None = None


class NewRequest(RequestChange):
    """With no name, one is made up."""

    project: Reference | None = None


MAX_PATTERNS = 100
SIZE_FIELDS = frozenset(["flavor", "resources", "extra_specs", "image", "networks"])


class Admission:
    """Builds and checks rows without storing them. One instance serves many, and looks each reference up once."""

    def __init__(
        self,
        actor: Actor,
        snapshot: Snapshot,
        now: datetime | None = None,
        *,
        needs_size: bool = True,
        as_found: bool = False,
    ) -> None:
        """A guest that is recorded `as_found` is given no end that nobody chose for it."""
        self.needs_size, self.as_found = needs_size, as_found
        self.actor, self.snapshot, self.now = actor, snapshot, now or timezone.now()
        self._found: dict[tuple, Any] = {}
        self._patterns: dict[str, Request] = {}
        self._aliases = implied_specs.Aliases()
        self.totals: dict[bytes, dict[str, int]] = {}
        """For each size that has passed, what it adds up to."""

    def new(self, data: NewRequest) -> Request:
        """Inputs that differ only in their names are checked once."""
        alike = data.model_dump_json(exclude_unset=True, exclude={"name"})
        if (pattern := self._patterns.get(alike)) is None:
            pattern = self._checked(data)
            # A volume that was free for one request is not for the next.
            if len(self._patterns) < MAX_PATTERNS and not data.volumes:
                self._patterns[alike] = pattern
        request = pattern.twin(id=uuid4())
        request.name = data.name or made_up_name(request)
        return request

    def _checked(self, data: NewRequest) -> Request:
        project = self._once(("project", data.project), lambda: projects.chosen(self.actor, data.project))
        actor, now = self.actor, self.now
        request = Request.new(owner=actor.name, owner_id=actor.user_id, created_at=now, status_at=now)
        request.project = project
        self.apply(request, data)
        _require_container_image(request, data)
        return request

    def apply(self, request: Request, data: RequestChange) -> None:
        if data.gives("lease"):
            request.lease = self._lease(request, data.lease)
        inherits = request._state.adding and _inherit_size(request, data)
        self._check_priority(request, data)
        published = request.ports
        data.copy_to(request, "name", "kind", "metadata", *request_options.BY_NAME)
        if request.ports:
            networks.check_ports(self.actor, request, published)
        if data.gives("networks"):
            networks.apply(request, data, self._once)
        self._expiry(request, data)
        if data.gives("zone"):
            request.zone = data.zone and self._zone(data.zone)
        if data.gives("group"):
            request.group = self._row(request.project.groups, data.group, "group", request.project_id)
        image_before = request.image_id
        self._image_and_boot(request, data)
        new_image = request.image_id != image_before
        if data.gives("candidate_hosts"):
            request.candidate_hosts = data.candidate_hosts and self._host_ids(data.candidate_hosts)
        if inherits and data.extra_specs:
            self._size(request, RequestChange(extra_specs=request.extra_specs | data.extra_specs), new_image)
        elif inherits:
            self._imply(request, new_size=False, new_image=new_image)
            self._total(request)
        elif request._state.adding or SIZE_FIELDS & data.model_fields_set:
            self._size(request, data, new_image)
        request_disks.admit(request, data)
        if (
            request.lease
            and not request.host_id
            and data.model_fields_set & {"lease", "kind", "root_pool", *SIZE_FIELDS}
        ):
            _require_within(request.lease, request)

    def _expiry(self, request: Request, data: RequestChange) -> None:
        before, is_new = request.expires_at, request._state.adding
        latest = None if self.as_found else lifetimes.ceiling(request, self.now)
        if data.gives("expires_at"):
            if data.expires_at and data.expires_at <= self.now:
                raise Invalid("expires_at is in the past.", field="expires_at")
            request.expires_at = data.expires_at
        if latest and (request.expires_at is None or request.expires_at > latest):
            if request.expires_at != before:
                message = f"In project {request.project.name}, expires_at may be {latest:%F %T} UTC at the latest."
                raise Invalid(message, code="lifetime_too_long", field="expires_at")
            if is_new or (data.gives("lease") and not request.host_id):
                request.expires_at = latest
        if request.expires_at != before:
            request.warn_at = lifetimes.first_warning(request.expires_at, self.now)

    def _check_priority(self, request: Request, data: RequestChange) -> None:
        most = request.project.max_priority
        if request._state.adding:
            request.priority = min(request.priority, most)
        if data.gives("priority") and data.priority > max(most, request.priority) and not self.actor.is_admin:
            message = f"Project {request.project.name} may use a priority of at most {most}."
            raise Forbidden(message, code="priority_too_high", field="priority")

    def _once(self, key: tuple, find: Callable[[], Any]) -> Any:
        if key not in self._found:
            self._found[key] = find()
        return self._found[key]

    def _row(self, rows: Any, reference: str | None, noun: str, scope: object = None) -> Any:
        if reference is None:
            return None
        return self._once((noun, reference, scope), lambda: lookup.resolve(rows.all(), reference, noun))

    def _image_and_boot(self, request: Request, data: RequestChange) -> None:
        if "image" in request.boot:
            _require_container_image(request, data)
        reference = data.image if data.gives("image") else request.boot.get("image")
        if data.gives("image") or (reference and data.gives("kind")):
            try:
                request.image = self._row(Image.objects, reference, "image")
            except Invalid:
                if request.kind != Request.Kind.CONTAINER:
                    raise
                request.image = None
        ran_before = request.boot.get("image")
        boot.apply(request, data, request.image.name if request.image else reference)
        if not request.image and not self.actor.is_admin and request.boot.get("image") not in (None, ran_before):
            restrictions.check_registry(request.boot["image"])

    def _lease(self, request: Request, reference: str | None) -> Lease | None:
        if reference is None:
            return None
        try:
            own = leases.rows().filter(project_id=request.project_id)
            lease = self._once(("lease", reference, request.project_id), lambda: leases.find_among(own, reference))
        except NotFound as missing:
            raise Invalid(missing.message, code="unknown_reference", field="lease") from None
        if lease.status == Lease.Status.PENDING_APPROVAL:
            raise Conflict(f"Lease {lease.name} has not been approved yet.", code="lease_not_approved", field="lease")
        if lease.id != request.lease_id and (lease.status not in LIVE or lease.end <= self.now):
            raise Conflict(f"Lease {lease.name} is over.", code="lease_ended", field="lease")
        return lease

    def _zone(self, zone: str) -> str:
        return lookup.known_zone(self._once(("zones",), lambda: columns.zone_names(self.snapshot.topology)), zone)

    def _host_ids(self, references: list[str]) -> list[str]:
        if not self.actor.is_admin:
            raise Forbidden("Only an admin may name hosts.", field="candidate_hosts")
        found = lookup.resolve_all(Provider.objects.filter(is_host=True), references, "host", "candidate_hosts")
        return sorted(str(host.id) for host in found)

    def _size(self, request: Request, data: RequestChange, new_image: bool) -> None:
        before = _size_asked(request)
        if data.gives("flavor"):
            usable = self._once(("flavors", request.project_id), lambda: flavors.usable(self.actor, request.project_id))
            request.flavor = flavor = self._row(usable, data.flavor, "flavor", request.project_id)
            request.flavor_name = flavor.name if flavor else None
            request.flavor_resources = dict(flavor.resources) if flavor else {}
            request.flavor_specs = dict(flavor.extra_specs) if flavor else {}
        if data.gives("resources"):
            request.own_resources = dict(data.resources)
        if data.gives("extra_specs") or request._state.adding:
            if not (self.actor.sees_fleet or self.actor.sizes_as_admin):
                restrictions.check_facts(data.extra_specs, request.flavor_specs, request.extra_specs)
            request.extra_specs, request.by_admin = dict(data.extra_specs), self.actor.sizes_as_admin
        if not request._state.adding and _size_asked(request) != before:
            request.literal_specs = False
        self._imply(request, new_size=_size_asked(request) != before, new_image=new_image)
        # A size that an admin gave it does not stop its owner from changing the image.
        is_kept = not request._state.adding and _size_asked(request) == before
        if not self.actor.sizes_as_admin and not (is_kept and self._totals_of(request) == request.resources):
            _require_flavor_intact(request)
            _require_amounts_intact(request, self._totals_of(request))
        self._total(request)

    def _imply(self, request: Request, *, new_size: bool, new_image: bool) -> None:
        """Only then, so that no later edit of an image or an alias changes a guest that exists."""
        if request.literal_specs or not (new_size or new_image):
            return
        given = demands.effective_specs(request)
        implied = request.implied_specs | {implied_specs.IMAGE: implied_specs.of_image(request.image, given)}
        if new_size:
            implied[implied_specs.ALIASES] = self._aliases.specs(given)
        request.implied_specs = {source: each for source, each in implied.items() if each}

    def _totals_of(self, request: Request) -> dict[str, int]:
        if (size := demands.size_key(request)) not in self.totals:
            parsed = demands.specs_of(request)
            resource_names.check_specs(request.own_resources, parsed)
            self.totals[size] = parsed.query.totals()
        return self.totals[size]

    def _total(self, request: Request) -> None:
        for key, wish in demands.image_traits(request.image).items():
            if demands.effective_specs(request).get(key, wish) != wish:
                raise Invalid(f"The image has {key}={wish}, and the specs say the opposite.", field="image")
        request.resources = dict(self._totals_of(request))
        _require_image_minimums(request)
        if not request.resources and self.needs_size:
            raise Invalid("Give a flavor, or resources with an amount above 0.", field="resources")


def made_up_name(request: Request, digits: int = 8) -> str:
    return f"{(request.flavor_name or request.kind)[:200]}-{request.id.hex[:digits]}"


def _size_asked(request: Request) -> tuple:
    return request.flavor_resources, request.flavor_specs, request.own_resources, request.extra_specs


def _inherit_size(request: Request, data: RequestChange) -> bool:
    """A request that asks for its lease's flavor, or for no size, gets the size and specs as they were reserved."""
    lease = request.lease
    if lease is None:
        return False
    request.kind = lease.kind
    if data.resources or data.flavor not in (None, lease.flavor_name, str(lease.flavor_id)):
        return False
    request.copy_size_from(lease)
    return True


def _require_container_image(request: Request, data: RequestChange) -> None:
    """Leaving the field out is allowed, since a host's own automation may know what to run."""
    if request.kind == Request.Kind.CONTAINER and data.gives("image") and not data.image:
        raise Invalid("A container needs an image, such as docker.io/library/nginx:1.27.", field="image")


def _require_image_minimums(request: Request) -> None:
    """A disk with no size of its own gets that of the image, so it is never too small."""
    for key, name in (("min_ram", "MEMORY_MB"), ("min_disk", "DISK_GB")):
        least = request.image.properties.get(key, "") if request.image else ""
        if least.isdecimal() and 0 < (amount := request.resources.get(name, 0)) < int(least):
            amounts = f"{key}={least}, and the request has {units.amount(name, amount)} of {units.noun(name)}"
            raise Invalid(f"The image has {amounts}.", code="below_image_minimum", field="image")


def _require_within(lease: Lease, request: Request) -> None:
    """What the lease could never give is refused now, rather than left to wait."""
    if (lease.kind == Request.Kind.BAREMETAL) != (request.kind == Request.Kind.BAREMETAL):
        has = "machines" if lease.kind == Request.Kind.BAREMETAL else "room for VMs and containers"
        raise Conflict(f"Lease {lease.name} reserves {has}.", code="outside_lease", field="kind")
    for name, amount in () if lease.whole_hosts else request.resources.items():
        if amount > (reserved := lease.charge.get(name, 0)) and not (request.root_pool_id and name == DISK):
            amounts = f"{units.amount(name, amount)} wanted, {units.amount(name, reserved)} reserved in all"
            message = f"Lease {lease.name} has too little {units.noun(name)}: {amounts}."
            raise Conflict(message, code="outside_lease", field="lease")


def _require_flavor_intact(request: Request) -> None:
    flavor, flavor_specs = request.flavor_name, request.flavor_specs
    sized = {*request.flavor_resources, *filter(None, map(specs.sized_class, flavor_specs))}
    for name in sized.intersection(request.own_resources):
        raise Invalid(f"Flavor {flavor} sets the amount of {name}.", code="flavor_fixed", field=f"resources.{name}")
    for key, value in request.extra_specs.items():
        if flavor_specs.get(key) == value:
            continue
        if key in flavor_specs:
            message = f"Flavor {flavor} sets {key} to '{flavor_specs[key]}'. You may add specs, but not change its own."
        elif specs.sized_class(key) in sized:
            message = f"Flavor {flavor} sets the amount of {specs.sized_class(key)}."
        else:
            continue
        raise Invalid(message, code="flavor_fixed", field=f"extra_specs.{key}")


def _require_amounts_intact(request: Request, totals: dict[str, int]) -> None:
    """One class can stand in for another, as PCPU does for VCPU."""
    flavor, flavor_specs = request.flavor_name, demands.granted_specs(request)
    granted = demands.parse(request.flavor_resources, flavor_specs, literal=request.literal_specs).query.totals()
    for name, _ in sorted(granted.items() - totals.items()):
        message = f"Flavor {flavor} sets the amount of {name}, and your specs or resources would change it."
        raise Invalid(message, code="flavor_fixed", field="extra_specs" if request.extra_specs else "resources")
