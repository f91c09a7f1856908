"""What is asked of a host's tree, in the terms of Placement's request groups."""

from dataclasses import dataclass

AnyOf = frozenset[str]
Amounts = tuple[tuple[str, int], ...]


@dataclass(frozen=True, slots=True)
class Part:
    """A request group. One with a suffix comes from a single provider; the plain one may take a class from each."""

    suffix: str = ""
    resources: Amounts = ()
    required: tuple[AnyOf, ...] = ()
    forbidden: frozenset[str] = frozenset()
    member_of: tuple[AnyOf, ...] = ()
    not_member_of: frozenset[str] = frozenset()
    in_tree: str | None = None


@dataclass(frozen=True, slots=True)
class Query:
    parts: tuple[Part, ...]
    isolate: bool = False
    root_required: tuple[AnyOf, ...] = ()
    root_forbidden: frozenset[str] = frozenset()
    same_subtree: tuple[frozenset[str], ...] = ()
    """Sets of suffixes. In each, one of the providers must be above all the others."""
    one_per_tree: bool = False
    """For clients from before nested providers, which can take only one provider of a tree."""

    def totals(self) -> dict[str, int]:
        totals: dict[str, int] = {}
        for part in self.parts:
            for name, amount in part.resources:
                totals[name] = totals.get(name, 0) + amount
        return totals
