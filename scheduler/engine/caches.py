"""Caches whose keys tenants choose. They are bounded in bytes, since one entry can be a thousand times another."""

import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import cachetools

MEGABYTE = 2**20
Function = TypeVar("Function", bound=Callable[..., Any])


def weight(value: Any) -> int:
    """Bytes, roughly. A part that is shared counts each time, and what a function refers to does not count."""
    total, parts = 0, [value]
    for part in parts:
        kind = type(part)
        if kind is str:
            total += 50 + len(part) * (1 if part.isascii() else 4)
        elif kind is tuple or kind is list or kind is frozenset:
            total += part.__sizeof__()
            parts += part
        elif kind is dict:
            total += part.__sizeof__()
            parts += part.values()
        elif part is None or kind is bool or kind is int:
            total += 16
        elif fields := getattr(kind, "__dataclass_fields__", None):
            total += 64
            parts += [getattr(part, name) for name in fields]
        else:
            total += sys.getsizeof(part) + 200
    return total


def cached(most_bytes: int) -> Callable[[Function], Function]:
    """Like `lru_cache`, for a function of one argument."""

    def decorate(function: Function) -> Function:
        # The argument is stored with the result, so that it is weighed too.
        @cachetools.cached(cachetools.LRUCache(most_bytes, weight), lambda key: key, threading.Lock())
        def entry(argument: Hashable) -> tuple[Hashable, Any]:
            return argument, function(argument)

        return cast(Function, lambda argument: entry(argument)[1])

    return decorate


class Memo(dict[Hashable, Any]):
    """Emptied when it is full. A decision reads dozens of entries, so a read is a plain dict's and takes no lock."""

    held_bytes = 0

    def keep(self, key: Hashable, value: Any, size: int, most_bytes: int) -> None:
        """An entry that replaces another is taken to be of the same size."""
        if key not in self:
            if self.held_bytes + size > most_bytes:
                self.clear()
                self.held_bytes = 0
            self.held_bytes += size
        self[key] = value

    def copy(self) -> "Memo":
        copied = Memo(self)
        copied.held_bytes = self.held_bytes
        return copied
