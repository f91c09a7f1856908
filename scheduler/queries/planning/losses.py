"""Which losses of a host, a rack, a zone or any other place the fleet could absorb."""

from collections import defaultdict

import numpy as np
from typing_extensions import TypedDict

from scheduler.engine import columns
from scheduler.engine.planning import relocation
from scheduler.engine.planning.resumable import Resumable, stage
from scheduler.engine.rules import groups
from scheduler.engine.topology import Topology
from scheduler.errors import Invalid
from scheduler.inputs import Input, Name
from scheduler.models import Consumer
from scheduler.queries.planning.occupancy import Blocker, Occupancy

MAX_LISTED_PER_PLACE = 100
MAX_LISTED = 5000


class LossQuestion(Input):
    key: Name = groups.HOST_SCOPE
    """`host`, or a metadata key such as `rack` or `availability_zone`."""
    value: Name | None = None
    """Only this host, or this value of the key."""


class Loss(TypedDict):
    place: str
    hosts: int
    requests: int
    absorbed: bool
    homeless_count: int
    homeless: list[Blocker]
    """The first requests that would have nowhere to go."""
    outside_consumers: int
    """Lost too, but their own services must place them again."""


class Losses(TypedDict):
    key: str
    absorbed: int
    not_absorbed: int
    places: list[Loss]
    """The worst first."""
    revision: int


def keys_in_use(topology: Topology) -> list[str]:
    used = {key for aggregate in topology.aggregates.values() for key in aggregate.metadata}
    return list(dict.fromkeys([groups.HOST_SCOPE, "availability_zone", *sorted(used)]))


def places(topology: Topology, question: LossQuestion) -> dict[str, list[str]]:
    found = defaultdict(list)
    for host in map(topology.at, np.flatnonzero(columns.hosts(topology)).tolist()):
        for place in [host.name] if question.key == groups.HOST_SCOPE else groups.places(topology, host, question.key):
            found[place].append(host.id)
    if not found:
        message = (
            "There are no hosts." if question.key == groups.HOST_SCOPE else f"No host has the key '{question.key}'."
        )
        raise Invalid(message, code="unknown_reference", field="key")
    if question.value and question.value not in found:
        raise Invalid(f"There is no {question.key} '{question.value}'.", code="unknown_reference", field="value")
    return {question.value: found[question.value]} if question.value else found


def study(question: LossQuestion) -> Resumable[Losses]:
    """Each place is lost alone, from the fleet as it is now."""
    occupancy, losses = Occupancy(), []
    found = places(occupancy.snapshot.topology, question)
    for index, (place, host_ids) in enumerate(found.items()):
        losses.append(
            (yield from stage(_lose(occupancy, place, host_ids), index / len(found), (index + 1) / len(found)))
        )
    losses.sort(key=lambda loss: (-loss["homeless_count"], loss["place"]))
    room = MAX_LISTED
    for loss in losses:
        loss["homeless"] = loss["homeless"][:room]
        room -= len(loss["homeless"])
    absorbed = sum(loss["absorbed"] for loss in losses)
    return Losses(
        key=question.key,
        absorbed=absorbed,
        not_absorbed=len(losses) - absorbed,
        places=losses,
        revision=occupancy.snapshot.revision,
    )


def _lose(occupancy: Occupancy, place: str, host_ids: list[str]) -> Resumable[Loss]:
    occupants = yield from stage(occupancy.of(host_ids, lost=True), 0, 0.2)
    # A move never stays on its own host, so for one host the fleet's cached masks can be kept.
    left = relocation.altered(occupancy.snapshot, host_ids if len(host_ids) > 1 else [], relocation.down)
    stuck = (yield from stage(relocation.relocate(left, occupants.guests), 0.2, 1)).stuck
    return Loss(
        place=place,
        hosts=len(host_ids),
        requests=len(occupants.guests),
        absorbed=not stuck,
        homeless_count=len(stuck),
        homeless=[occupancy.blocker(guest, reason) for guest, reason in stuck[:MAX_LISTED_PER_PLACE]],
        outside_consumers=sum(each["kind"] == Consumer.Kind.EXTERNAL for each in occupants.blockers),
    )
