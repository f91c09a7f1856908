"""Can the host's agent run this at all? A host with no agent is its automation's business, and takes anything."""

from collections.abc import Iterator

from scheduler.engine.demand import Demand
from scheduler.engine.records import Provider
from scheduler.engine.rules.registry import Check, fixed_rule
from scheduler.engine.topology import Topology

_NOUNS = {"vm": "VMs", "container": "containers"}
_IMAGES = {"vm": "an image that has a URL and a SHA-256", "container": "an image reference"}


def driver_fact(kind: str) -> str:
    return f"{kind}_driver"


def image_fact(kind: str) -> str:
    return f"{kind}_needs_image"


AGENT_FACTS = frozenset(fact(kind) for fact in (driver_fact, image_fact) for kind in _NOUNS)


def _lacks_driver(topology: Topology, provider: Provider, kind: str) -> bool:
    return driver_fact(kind) not in provider.facts and not AGENT_FACTS.isdisjoint(provider.facts)


def _needs_image(topology: Topology, provider: Provider, kind: str) -> bool:
    return image_fact(kind) in provider.facts


@fixed_rule(25)
def driver(topology: Topology, demand: Demand) -> Iterator[Check]:
    if demand.kind not in _NOUNS:
        return
    if (lacking := topology.flags(_lacks_driver, demand.kind)).any():
        yield Check("driver", ~lacking, f"unable to run {_NOUNS[demand.kind]}")
    if (real := topology.flags(_needs_image, demand.kind)).any():
        if not demand.has_image:
            yield Check("needs_image", ~real, f"unable to start it without {_IMAGES[demand.kind]}")
        if not {"VCPU", "MEMORY_MB"} <= demand.specs.query.totals().keys():
            yield Check("needs_size", ~real, "unable to start it without both VCPU and MEMORY_MB")
