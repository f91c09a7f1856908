"""Keeps long searches from holding the ledger's lock.

A write that is made through `retrying` gets a few milliseconds for each search. If one needs more, the write is rolled
back, the search runs with no lock held, and the write is made again. The search is then given its own earlier answer,
which it need only check.
"""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, TypeVar

from scheduler.engine.budget import CALL_STEPS, Budget
from scheduler.errors import Conflict

LOCKED_STEPS = 10_000
MAX_SEARCHES = 3
T = TypeVar("T")


class _Postponed(BaseException):
    """Not an `Exception`, so that it passes whatever handles failures on its way out of the write."""

    def __init__(self, question: Hashable, find: Callable[[Any], Any]) -> None:
        self.question, self.find = question, find


_answers: ContextVar[dict[Hashable, Any] | None] = ContextVar("answers", default=None)


def retrying(write: Callable[[], T]) -> T:
    """`write` opens the ledger's write itself, reads its rows inside it, and changes nothing else."""
    answers: dict[Hashable, Any] = {}
    token = _answers.set(answers)
    try:
        for searches_left in reversed(range(MAX_SEARCHES + 1)):
            try:
                return write()
            except _Postponed as postponed:
                if searches_left:
                    with Budget(CALL_STEPS):
                        answers[postponed.question] = postponed.find(answers.get(postponed.question))
    finally:
        _answers.reset(token)
    raise Conflict("Others kept taking the room that was found for this. Try again.", code="room_taken")


def ahead(question: Hashable, prepare: Callable[[], object]) -> None:
    """For long work that only saves the write time. `answer` gives the result, which the write must check."""
    if (answers := _answers.get()) is not None and question not in answers:
        raise _Postponed(question, lambda earlier: prepare())


def answer(question: Hashable) -> Any:
    return (_answers.get() or {}).get(question)


def search(question: Hashable, find: Callable[[T | None], T]) -> T:
    """`find` is given its earlier answer to an equal question, if it has one. It may outlive the write, so it works on
    a fork. A write that is not made through `retrying` searches under the lock.
    """
    answers = _answers.get()
    if answers is None:
        with Budget(CALL_STEPS):
            return find(None)
    found = Budget(LOCKED_STEPS).attempt(lambda: find(answers.get(question)))
    if found is None:
        raise _Postponed(question, find)
    return found
