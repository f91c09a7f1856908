"""Where each metadata key and value is used, and which flavors depend on it."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine import columns
from scheduler.engine import metadata as keys
from scheduler.models import Flavor
from scheduler.queries.accounting import snapshots, usage
from scheduler.queries.workloads import demands


class MetadataUse(TypedDict):
    key: str
    value: str | None
    """Null where flavors test the key and no aggregate has a value that they accept."""
    aggregates: list[str]
    hosts: int
    flavors: list[str]
    """Those with a spec that this value satisfies, and those that it lets in by name or by a required trait."""


def _flavor_tests() -> dict[str, list[tuple[str, Callable[[str], bool], bool]]]:
    """Per key: a flavor, its test of a value, and whether it fits nowhere unless some value passes."""
    tests: dict[str, list[tuple[str, Callable[[str], bool], bool]]] = defaultdict(list)
    for flavor in Flavor.objects.order_by("name"):
        specs = demands.parse(flavor.resources, flavor.extra_specs)
        for key, match in specs.metadata:
            tests[key].append((flavor.name, match.accepts, True))
        for trait in specs.required_traits:
            tests[keys.TRAIT_PREFIX + trait].append((flavor.name, "required".__eq__, False))
        tests[keys.FLAVORS].append((flavor.name, {flavor.name, str(flavor.id)}.__contains__, False))
    return tests


def uses(actor: Actor, *, q: str = "", key: str = "") -> list[MetadataUse]:
    """By key and value. `q` searches keys, values, aggregates and flavors."""
    actor.require_fleet_view()
    topology, tests = snapshots.current().topology, _flavor_tests()
    members, is_host = usage.roots_by_aggregate(topology), columns.hosts(topology)
    holders = defaultdict(list)
    for aggregate in topology.aggregates.values():
        for name, text in aggregate.metadata.items():
            for value in set(keys.split(text)) or [""]:
                holders[name, value].append(aggregate)
    found = [
        MetadataUse(
            key=name,
            value=value,
            aggregates=sorted(each.name for each in aggregates),
            hosts=int(is_host[np.unique(np.concatenate([members[each.id] for each in aggregates]))].sum()),
            flavors=sorted({flavor for flavor, accepts, _ in tests.get(name, ()) if accepts(value)}),
        )
        for (name, value), aggregates in holders.items()
    ]
    satisfied = {(use["key"], flavor) for use in found for flavor in use["flavors"]}
    for name, of_key in tests.items():
        if lacking := sorted({flavor for flavor, _, needed in of_key if needed and (name, flavor) not in satisfied}):
            found.append(MetadataUse(key=name, value=None, aggregates=[], hosts=0, flavors=lacking))

    def wanted(use: MetadataUse) -> bool:
        texts = (use["key"], use["value"] or "", *use["aggregates"], *use["flavors"])
        return key in ("", use["key"]) and any(q.casefold() in text.casefold() for text in texts)

    return sorted(filter(wanted, found), key=lambda use: (use["key"], use["value"] or ""))
