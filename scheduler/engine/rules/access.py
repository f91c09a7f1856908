"""Metadata with which admins keep hosts for certain projects, flavors, images or traits."""

from collections.abc import Iterator

from scheduler.engine import columns
from scheduler.engine import metadata as keys
from scheduler.engine.demand import Demand
from scheduler.engine.records import Provider
from scheduler.engine.rules.registry import Check, fixed_rule
from scheduler.engine.topology import Mask, Topology


def _projects(topology: Topology, provider: Provider) -> frozenset[str]:
    in_force = topology.metadata(provider).items()
    return frozenset(value for key, values in in_force if key.startswith(keys.PROJECTS_PREFIX) for value in values)


def _gating_traits(topology: Topology, provider: Provider) -> frozenset[str]:
    gates = (key for key in topology.metadata(provider) if key.startswith(keys.TRAIT_PREFIX))
    return frozenset(key.removeprefix(keys.TRAIT_PREFIX) for key in gates)


def _listing(topology: Topology, key: str, names: frozenset[str]) -> Mask:
    return topology.where(lambda listed: not names.isdisjoint(listed), columns.metadata_values, key)


@fixed_rule(60)
def projects(topology: Topology, demand: Demand) -> Iterator[Check]:
    dedicated = topology.flags(_projects)
    if dedicated.any():
        ours = topology.where(lambda listed: listed & demand.project, _projects)
        yield Check("project", ours | ~dedicated, "kept for other projects")
    if demand.confined:
        yield Check("confined", dedicated, "not dedicated to this project, which is confined")


@fixed_rule(70)
def gating_traits(topology: Topology, demand: Demand) -> Iterator[Check]:
    if topology.flags(_gating_traits).any():
        yield Check(
            "required_traits",
            topology.where(lambda gates: gates <= demand.entitled_traits, _gating_traits),
            "kept for flavors and images that require a certain trait",
            lambda slot: ", ".join(sorted(_gating_traits(topology, topology.at(slot)) - demand.entitled_traits)),
        )


@fixed_rule(80)
def flavors(topology: Topology, demand: Demand) -> Iterator[Check]:
    restricted = topology.flags(columns.metadata_values, keys.FLAVORS)
    if restricted.any():
        yield Check("flavor", ~restricted | _listing(topology, keys.FLAVORS, demand.flavor), "kept for other flavors")


@fixed_rule(90)
def isolated_images(topology: Topology, demand: Demand) -> Iterator[Check]:
    # An aggregate isolates its images even while it has no hosts.
    lists = (keys.split(aggregate.metadata.get(keys.IMAGES, "")) for aggregate in topology.aggregates.values())
    if demand.image and any(demand.image.intersection(listed) for listed in lists):
        yield Check("image", _listing(topology, keys.IMAGES, demand.image), "not set aside for this image")
    elif (isolated := topology.flags(columns.metadata_values, keys.IMAGES)).any():
        yield Check("image", ~isolated, "kept for other images")
