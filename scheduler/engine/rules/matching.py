"""What the request's specs and image ask of a host's metadata, facts and traits."""

from collections.abc import Iterator

from scheduler.engine import columns
from scheduler.engine.demand import Demand
from scheduler.engine.operators import Match
from scheduler.engine.records import Provider
from scheduler.engine.rules.registry import Check, fixed_rule
from scheduler.engine.topology import Reader, Topology


def _fact(topology: Topology, provider: Provider, key: str) -> tuple[str, ...]:
    return (provider.facts[key],) if key in provider.facts else ()


def _matching(topology: Topology, rule: str, reader: Reader, key: str, match: Match) -> Check:
    def detail(slot: int) -> str:
        column = topology.column(reader, key)
        values = column.values[column.codes[slot]]
        return f"has {', '.join(values)}" if values else f"has no {key}"

    passes = topology.where(lambda values: any(map(match.accepts, values)), reader, key)
    return Check(f"{rule}:{key}", passes, f"{key} does not match '{match.text}'", detail)


@fixed_rule(100)
def metadata_and_facts(topology: Topology, demand: Demand) -> Iterator[Check]:
    for key, match in demand.specs.metadata:
        yield _matching(topology, "metadata", columns.metadata_values, key, match)
    for key, match in demand.specs.facts:
        yield _matching(topology, "fact", _fact, key, match)


@fixed_rule(110)
def image_properties(topology: Topology, demand: Demand) -> Iterator[Check]:
    for key, value in demand.image_properties:
        if (set_on_host := topology.flags(columns.metadata_values, key)).any():
            check = _matching(topology, "image_property", columns.metadata_values, key, Match(value, "", (value,)))
            yield Check(check.rule, check.passes | ~set_on_host, f"not for images with {key}={value}", check.detail)


@fixed_rule(120)
def traits(topology: Topology, demand: Demand) -> Iterator[Check]:
    """Exact for standalone hosts. In a tree, the layout search settles which provider must have the trait."""
    query = demand.specs.query
    for trait in sorted(demand.specs.required_traits):
        passes = columns.any_in_reach(topology, columns.with_trait(topology, trait))
        yield Check(f"trait:{trait}", passes, f"no trait {trait}")
    for trait in sorted(query.root_forbidden.union(*(part.forbidden for part in query.parts))):
        passes = ~(columns.with_trait(topology, trait) & columns.standalone(topology))
        yield Check(f"trait:{trait}", passes, f"has the forbidden trait {trait}")
