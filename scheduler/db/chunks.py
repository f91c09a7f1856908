from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def chunked(items: Iterable[T], size: int = 5000) -> Iterator[list[T]]:
    """Keeps one statement, and what it returns, to a moderate size."""
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
