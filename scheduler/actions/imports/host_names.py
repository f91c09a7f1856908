"""OpenStack prints a hypervisor as cn1.example.org, and the same host in an aggregate as cn1."""

from collections import defaultdict
from collections.abc import Iterable


class HostNames:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_first_label: dict[str, list[str]] = defaultdict(list)
        for name in sorted(names):
            self._by_first_label[name.casefold().partition(".")[0]].append(name)

    def like(self, name: str) -> list[str]:
        """The hosts whose name is this one with more or less of its domain, in any case."""
        given = name.casefold()
        first_label = given.partition(".")[0]
        # An IP address has no domain.
        candidates = () if first_label.isdecimal() and "." in given else self._by_first_label.get(first_label, ())
        return [each for each in candidates if _same_host(given + ".", each.casefold() + ".")]


def _same_host(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)
