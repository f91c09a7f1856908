"""Statements whose answer nobody reads. On PostgreSQL a write sends them together, to keep its lock briefly."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.transaction import atomic, set_rollback

MAX_HELD = 20


class _Held:
    """They go ahead of the next query, so a write always reads what it has written."""

    def __init__(self) -> None:
        self.statements: list[tuple[str, Sequence[Any]]] = []

    def __call__(self, execute: Callable[..., Any], sql: str, parameters: Any, many: bool, context: Any) -> Any:
        if not self.statements:
            return execute(sql, parameters, many, context)
        if many or not isinstance(parameters, list | tuple):
            execute(*self._joined(), False, context)
            return execute(sql, parameters, many, context)
        self.statements.append((sql, parameters))
        result = execute(*self._joined(), False, context)
        while context["cursor"].cursor.nextset():
            pass
        return result

    def _joined(self) -> tuple[str, list[Any]]:
        taken, self.statements = self.statements, []
        return "; ".join(sql for sql, _ in taken), [value for _, parameters in taken for value in parameters]

    def flush(self) -> None:
        if self.statements:
            _execute(*self._joined())


class _OfThread(threading.local):
    """Like the connection, and unlike a context, it stays with a thread that makes another caller's write."""

    held: _Held | None = None


_own = _OfThread()


def _execute(sql: str, parameters: Sequence[Any]) -> None:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, parameters)


def send(sql: str, parameters: Sequence[Any] = ()) -> None:
    """Within `transaction`, its failure may be raised by a later query."""
    if (held := _own.held) is None:
        _execute(sql, parameters)
        return
    held.statements.append((sql, parameters))
    if len(held.statements) >= MAX_HELD:
        held.flush()


@contextmanager
def transaction(*, keep: bool) -> Iterator[None]:
    """An atomic block that holds statements back. Without `keep`, all are run and then undone."""
    database = connections[DEFAULT_DB_ALIAS]
    outermost = not database.in_atomic_block
    with atomic():
        if database.vendor == "postgresql":
            with _holding(database):
                yield
                if keep and outermost:
                    # The server then frees the lock without waiting for this process, and Django has nothing to commit.
                    send("COMMIT")
        else:
            yield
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
    set_rollback(False)
    _execute("ROLLBACK TO SAVEPOINT checkpoint", ())


@contextmanager
def _holding(database: Any) -> Iterator[None]:
    outer, held = _own.held, _Held()
    _own.held = held
    try:
        with database.execute_wrapper(held):
            yield
            held.flush()
    finally:
        _own.held = outer
