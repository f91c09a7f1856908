"""Can the host's agent run this at all? A host with no agent is its automation's business, and takes anything."""

from collections.abc import Iterable, Iterator, Mapping

from scheduler.engine.demand import Demand, Need
from scheduler.engine.records import Provider
from scheduler.engine.rules.registry import Check, fixed_rule
from scheduler.engine.topology import Topology

_NOUNS = {"vm": "VMs", "container": "containers"}
_IMAGES = {"vm": "an image that has a URL and a SHA-256", "container": "an image reference"}


def driver_fact(kind: str) -> str:
    return f"{kind}_driver"


def image_fact(kind: str) -> str:
    return f"{kind}_needs_image"


def features_fact(kind: str) -> str:
    return f"{kind}_features"


AGENT_FACTS = frozenset(fact(kind) for fact in (driver_fact, image_fact, features_fact) for kind in _NOUNS)


def _lacks_driver(topology: Topology, provider: Provider, kind: str) -> bool:
    return driver_fact(kind) not in provider.facts and not AGENT_FACTS.isdisjoint(provider.facts)


def _needs_image(topology: Topology, provider: Provider, kind: str) -> bool:
    return image_fact(kind) in provider.facts


def lacks_feature(facts: Mapping[str, str], kind: str, feature: str) -> bool:
    """Whether the host has a driver for this kind of guest, and that does not list the feature."""
    return driver_fact(kind) in facts and feature not in facts.get(features_fact(kind), "").split()


def _lacks_feature(topology: Topology, provider: Provider, kind: str, feature: str) -> bool:
    return lacks_feature(provider.facts, kind, feature)


@fixed_rule(25)
def driver(topology: Topology, demand: Demand) -> Iterator[Check]:
    if demand.kind not in _NOUNS:
        return
    if (lacking := topology.flags(_lacks_driver, demand.kind)).any():
        yield Check("driver", ~lacking, f"unable to run {_NOUNS[demand.kind]}")
    if (real := topology.flags(_needs_image, demand.kind)).any():
        if not demand.has_image:
            yield Check("needs_image", ~real, f"unable to start it without {_IMAGES[demand.kind]}")
        totals = demand.specs.query.totals()
        if "MEMORY_MB" not in totals or not totals.keys() & {"VCPU", "PCPU"}:
            yield Check("needs_size", ~real, "unable to start it without both VCPU and MEMORY_MB")
    yield from features(topology, demand.kind, demand.needs)


def features(topology: Topology, kind: str, needs: Iterable[Need]) -> Iterator[Check]:
    for need in sorted(needs):
        if (lacking := topology.flags(_lacks_feature, kind, need.feature)).any():
            yield Check(f"feature:{need.feature}", ~lacking, f"unable to {need.words}")
