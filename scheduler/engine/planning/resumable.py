"""Long work is a generator that yields its progress, so that its caller can do other things in between."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Resumable = Generator[float, None, T]
"""Yields how far it is, from 0 to 1, and returns its result."""


def finished(work: Resumable[T]) -> T:
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value


def stage(work: Resumable[T], start: float, end: float) -> Resumable[T]:
    """The work as one part of a longer one."""
    while True:
        try:
            share = next(work)
        except StopIteration as stop:
            return stop.value
        yield start + (end - start) * share
