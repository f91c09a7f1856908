from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def chunked(items: Iterable[T], size: int = 5000) -> Iterator[list[T]]:
    """For `__in` filters: both databases limit the number of parameters in a query."""
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
