"""OpenStack prints a hypervisor as cn1.example.org, and the same host in an aggregate as cn1."""

from collections import defaultdict
from collections.abc import Iterable


class HostNames:
    def __init__(self, names: Iterable[str]) -> None:
        self._whole: dict[str, list[str]] = defaultdict(list)
        self._shortened: dict[str, list[str]] = defaultdict(list)
        for name in sorted(names):
            self._whole[name.casefold()].append(name)
            for short in _short_forms(name):
                self._shortened[short].append(name)

    def like(self, name: str) -> list[str]:
        """The hosts whose name is this one with more or less of its domain, in any case."""
        same_or_shorter = [
            host for form in (name.casefold(), *_short_forms(name)) for host in self._whole.get(form, ())
        ]
        return same_or_shorter + self._shortened.get(name.casefold(), [])


def _short_forms(name: str) -> list[str]:
    labels = name[:255].casefold().split(".")
    # An IP address has no domain.
    return [] if labels[0].isdecimal() else [".".join(labels[:count]) for count in range(1, len(labels))]
