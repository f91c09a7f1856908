"""What `moorage audit` checks of the claims on hosts' parts."""

from collections.abc import Iterator
from functools import cache

from django.db.models import Sum

from scheduler.engine.hardware import parts
from scheduler.engine.records import PART_TYPE
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Claim, Consumer, Request
from scheduler.queries.fleet import guest_hardware
from scheduler.queries.workloads import demands


def no_device_is_given_twice(snapshot: Snapshot) -> Iterator[str]:
    """Whatever its inventory has been edited to say. An unknown guest's claim is a finding, and was not given."""
    claims = Claim.objects.filter(provider__facts__part_type__in=parts.SINGLE_DEVICES)
    given = claims.exclude(consumer__kind=Consumer.Kind.UNKNOWN).values_list("provider__name")
    for name, times in given.annotate(times=Sum("amount")).filter(times__gt=1):
        yield f"The device {name} is given {times} times."


def claims_on_nodes_match_the_guests_cells(snapshot: Snapshot) -> Iterator[str]:
    on_nodes = Claim.objects.filter(**{f"provider__facts__{PART_TYPE}__in": [parts.NODE, parts.PAGES]})
    tied = Request.objects.filter(id__in=on_nodes.values("consumer_id")).select_related(*demands.RELATED)
    requests, parts_of = list(tied), cache(guest_hardware.HostParts.of)
    claims = guest_hardware.claims_on_parts([request.id for request in requests])
    for request in requests:
        specs = demands.specs_of(request)
        hardware = parts_of(request.host_id).hardware(request.kind, specs, claims[request.id])
        if specs.profile and specs.profile.cells and not (hardware and hardware.cells):
            yield f"Request {request.name} has claims on NUMA nodes that do not add up to its own nodes."


CHECKS = [no_device_is_given_twice, claims_on_nodes_match_the_guests_cells]
