"""Statements whose answer can wait. On PostgreSQL a write sends them together, to keep its lock briefly."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.transaction import atomic, set_rollback

from scheduler.db.sqlite import page_cache

MAX_HELD = 20

T = TypeVar("T")
Rows = list[Any]


class Question(Generic[T]):
    """A query that can share a round trip with others. `read` makes the answer from its rows."""

    def __init__(self, sql: str, parameters: Sequence[Any], read: Callable[[Rows], T]) -> None:
        self._sql, self._parameters, self._read = sql, parameters, read
        self._rows: Rows | None = None

    def ask(self) -> None:
        """Where statements are held, it runs in its place among them. Elsewhere it runs when it is answered."""
        if held := _own.held:
            self._rows = None
            held.statements.append((self._sql, self._parameters))
            held.questions.append(self)

    def answer(self) -> T:
        if (held := _own.held) and self in held.questions:
            held.flush()
        if self._rows is not None:
            return self._read(self._rows)
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            cursor.execute(self._sql, self._parameters)
            return self._read(cursor.fetchall())


class _Held:
    """They go ahead of the next query, so a write always reads what it has written."""

    def __init__(self) -> None:
        self.statements: list[tuple[str, Sequence[Any]]] = []
        self.questions: list[Question] = []

    def __call__(self, execute: Callable[..., Any], sql: str, parameters: Any, many: bool, context: Any) -> Any:
        if not self.statements:
            return execute(sql, parameters, many, context)
        if many or not isinstance(parameters, list | tuple):
            self.flush()
            return execute(sql, parameters, many, context)
        self.statements.append((sql, parameters))
        return self._run(lambda *joined: execute(*joined, False, context), context["cursor"])

    def flush(self) -> None:
        if self.statements:
            with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
                self._run(cursor.execute, cursor)

    def _run(self, execute: Callable[[str, list[Any]], Any], cursor: Any) -> Any:
        """Leaves the cursor at the last statement's result."""
        (taken, self.statements), (questions, self.questions) = (self.statements, []), (self.questions, [])
        result = execute("; ".join(sql for sql, _ in taken), [value for _, parameters in taken for value in parameters])
        results = cursor.cursor
        while True:
            # What is only sent gives no rows.
            if questions and results.rownumber is not None:
                questions.pop(0)._rows = results.fetchall()
            if not results.nextset():
                return result


class _OfThread(threading.local):
    """Like the connection, and unlike a context, it stays with a thread that makes another caller's write."""

    held: _Held | None = None
    postponed: list[tuple[str, Sequence[Any]]] | None = None


_own = _OfThread()


def _execute(sql: str, parameters: Sequence[Any]) -> None:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, parameters)


def send(sql: str, parameters: Sequence[Any] = ()) -> None:
    """For one that gives no rows. Within `transaction`, its failure may be raised by a later query."""
    if held := _own.held:
        held.statements.append((sql, parameters))
        if len(held.statements) >= MAX_HELD:
            held.flush()
    elif _own.postponed is not None:
        _own.postponed.append((sql, parameters))
    else:
        _execute(sql, parameters)


@contextmanager
def transaction(*, keep: bool) -> Iterator[None]:
    """An atomic block that holds statements back. Without `keep`, all are run and then undone."""
    outermost = not connections[DEFAULT_DB_ALIAS].in_atomic_block
    with page_cache.may_grow(), atomic():
        with holding():
            yield
            if _own.held and keep and outermost:
                # The server then frees the lock without waiting for this process, and Django has nothing to commit.
                send("COMMIT")
        if not keep:
            set_rollback(True)


def checkpoint() -> None:
    """Within `transaction`: raises whatever is wrong with the statements so far, and then marks this point."""
    if held := _own.held:
        send("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED; SAVEPOINT checkpoint")
        held.flush()
    else:
        send("SAVEPOINT checkpoint")


def return_to_checkpoint() -> None:
    if _own.held:
        _own.held.statements.clear()
        _own.held.questions.clear()
    set_rollback(False)
    _execute("ROLLBACK TO SAVEPOINT checkpoint", ())


@contextmanager
def holding() -> Iterator[None]:
    """Holds statements back, except on SQLite, which has no round trips to save."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql":
        yield
        return
    outer, held = _own.held, _Held()
    _own.held = held
    try:
        with database.execute_wrapper(held):
            yield
            held.flush()
    finally:
        _own.held = outer


@contextmanager
def postponing() -> Iterator[None]:
    """Holds statements back on SQLite too, until the next query or the end of the block."""
    if _own.held:
        yield
        return
    waiting: list[tuple[str, Sequence[Any]]] = []

    def flush() -> None:
        taken, waiting[:] = waiting[:], []
        for statement in taken:
            _execute(*statement)

    def after_those_waiting(execute: Callable[..., Any], *arguments: Any) -> Any:
        flush()
        return execute(*arguments)

    _own.postponed = waiting
    try:
        with connections[DEFAULT_DB_ALIAS].execute_wrapper(after_those_waiting):
            yield
            flush()
    finally:
        _own.postponed = None
