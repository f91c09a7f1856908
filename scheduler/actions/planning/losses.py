"""Which losses of a host, a rack, a zone or any other place the fleet could absorb."""

from collections import defaultdict

import numpy as np
from typing_extensions import TypedDict

from scheduler.actions.planning import previews
from scheduler.actions.planning.previews import ChangedFleet
from scheduler.engine import columns
from scheduler.engine.planning import emptying, relocation
from scheduler.engine.planning.resumable import Resumable, stage
from scheduler.engine.rules import groups
from scheduler.engine.topology import Topology
from scheduler.errors import Invalid
from scheduler.inputs import Input, Name
from scheduler.models import Consumer
from scheduler.queries.fleet.impact import LeaseOutcome
from scheduler.queries.planning.occupancy import JUST_ARRIVED, Blocker, Occupancy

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
    """An evacuation would leave no request behind, and no lease would be degraded."""
    homeless_count: int
    homeless: list[Blocker]
    """The first requests that an evacuation would leave. A later one could take those that are `temporary`."""
    leases: list[LeaseOutcome]
    """The first of those with slots there, the degraded ones first."""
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
    losses.sort(key=lambda loss: (loss["absorbed"], -loss["homeless_count"], loss["place"]))
    room = MAX_LISTED
    for loss in losses:
        loss["homeless"], loss["leases"] = loss["homeless"][:room], loss["leases"][:room]
        room = max(room - len(loss["homeless"]) - len(loss["leases"]), 0)
    absorbed = sum(loss["absorbed"] for loss in losses)
    return Losses(
        key=question.key,
        absorbed=absorbed,
        not_absorbed=len(losses) - absorbed,
        places=losses,
        revision=occupancy.snapshot.revision,
    )


def without(today: Occupancy, host_ids: list[str]) -> Resumable[tuple[ChangedFleet, Occupancy]]:
    """The fleet in which the guests of these lost hosts look for room."""
    topology, leases_on = today.snapshot.topology, today.snapshot.calendar.leases_on
    if len(host_ids) > 1 or any(topology.at(slot).id in leases_on for slot in topology.tree(host_ids[0])):
        changed = yield from previews.with_hosts(today.snapshot, host_ids, relocation.down)
        return changed, Occupancy(changed.snapshot)
    # A move never stays on its own host, so for one host the fleet's cached masks can be kept.
    return ChangedFleet(today.snapshot, []), today


def _lose(today: Occupancy, place: str, host_ids: list[str]) -> Resumable[Loss]:
    changed, fleet = yield from stage(without(today, host_ids), 0, 0.1)
    occupants = yield from stage(fleet.of(host_ids, lost=True), 0.1, 0.2)
    evacuated = yield from stage(emptying.search(fleet.snapshot, occupants.guests), 0.2, 0.9)
    later = (yield from stage(emptying.in_stages(evacuated), 0.9, 1)).destinations if evacuated.stuck else {}
    unmovable = [each for each in occupants.blockers if each["kind"] == "request" and each["reason"] != JUST_ARRIVED]
    homeless = unmovable + [fleet.blocker(guest, why, temporary=guest.id in later) for guest, why in evacuated.stuck]
    return Loss(
        place=place,
        hosts=len(host_ids),
        requests=len(occupants.guests) + len(unmovable),
        absorbed=not homeless and not changed.degrades_leases,
        homeless_count=len(homeless),
        homeless=sorted(homeless, key=lambda each: each["temporary"])[:MAX_LISTED_PER_PLACE],
        leases=sorted(changed.leases, key=lambda each: each["outcome"] != "degraded")[:MAX_LISTED_PER_PLACE],
        outside_consumers=sum(each["kind"] == Consumer.Kind.EXTERNAL for each in occupants.blockers),
    )
