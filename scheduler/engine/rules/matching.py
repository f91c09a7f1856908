"""What the request's specs and image ask of a host's metadata, facts and traits."""

from collections.abc import Iterator

from scheduler.engine import columns
from scheduler.engine.demand import Demand
from scheduler.engine.hardware import parts
from scheduler.engine.operators import Match
from scheduler.engine.records import Provider
from scheduler.engine.rules.registry import Check, fixed_rule
from scheduler.engine.topology import Reader, Topology

# One key or trait that no host has settles the matter. A few more are named, and the rest cost nothing.
MISSING_SHOWN = 5


def _fact(topology: Topology, provider: Provider, key: str) -> tuple[str, ...]:
    return (provider.facts[key],) if key in provider.facts else ()


def _matching(topology: Topology, rule: str, reader: Reader, key: str, match: Match) -> Check:
    def detail(slot: int) -> str:
        column = topology.column(reader, key)
        values = column.values[column.codes[slot]]
        return f"has {', '.join(values)}" if values else _lacks(key)

    passes = topology.where(lambda values: any(map(match.accepts, values)), reader, key)
    return Check(f"{rule}:{key}", passes, _mismatch(key, match), detail)


def _all_matching(
    topology: Topology, rule: str, reader: Reader, tests: tuple[tuple[str, Match], ...], known: frozenset[str]
) -> Iterator[Check]:
    missing = 0
    for key, match in tests:
        if key in known:
            yield _matching(topology, rule, reader, key, match)
        elif (missing := missing + 1) <= MISSING_SHOWN:
            yield _missing(topology, rule, key, match)


def _lacks(key: str) -> str:
    return f"has no value for {key}"


def _missing(topology: Topology, rule: str, key: str, match: Match) -> Check:
    return Check(f"{rule}:{key}", columns.nowhere(topology), _mismatch(key, match), lambda slot: _lacks(key))


def _mismatch(key: str, match: Match) -> str:
    return f"{key} does not match '{match.text}'"


@fixed_rule(100)
def metadata_and_facts(topology: Topology, demand: Demand) -> Iterator[Check]:
    if tests := demand.specs.metadata:
        yield from _all_matching(topology, "metadata", columns.metadata_values, tests, columns.metadata_keys(topology))
    if tests := demand.specs.facts:
        yield from _all_matching(topology, "fact", _fact, tests, columns.fact_keys(topology))


@fixed_rule(110)
def image_properties(topology: Topology, demand: Demand) -> Iterator[Check]:
    for key, value in demand.image_properties:
        if (set_on_host := topology.flags(columns.metadata_values, key)).any():
            check = _matching(topology, "image_property", columns.metadata_values, key, Match(value, "", (value,)))
            yield Check(check.rule, check.passes | ~set_on_host, f"not for images with {key}={value}", check.detail)


@fixed_rule(120)
def traits(topology: Topology, demand: Demand) -> Iterator[Check]:
    """Exact for standalone hosts. In a tree, the layout search settles which provider must have the trait."""
    query, required, known = demand.specs.query, demand.specs.required_traits, columns.traits(topology)
    for trait in sorted([*required & known, *sorted(required - known)[:MISSING_SHOWN]]):
        passes = columns.any_in_reach(topology, columns.with_trait(topology, trait))
        yield Check(f"trait:{trait}", passes, f"no trait {trait}")
    for trait in sorted(query.root_forbidden.union(*(part.forbidden for part in query.parts)) & known):
        settled = parts.on_host_alone(topology, demand)
        if any(trait in part.forbidden and not part.suffix for part in query.parts):
            settled = settled | parts.hosts_with_parts(topology)
        passes = ~(columns.with_trait(topology, trait) & settled)
        yield Check(f"trait:{trait}", passes, f"has the forbidden trait {trait}")
